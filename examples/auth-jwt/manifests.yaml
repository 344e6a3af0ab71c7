apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: api}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  jwt:
    providers:
    - issuer: https://id.example
      audiences: [shop]
      jwks: {url: "https://id.example/jwks"}
      requiredClaims: [{name: scope, values: [orders]}]
      claimToHeaders: [{claim: sub, header: x-user}]
