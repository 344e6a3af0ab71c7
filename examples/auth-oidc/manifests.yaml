apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: login}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  oidc:
    issuer: https://id.example
    clientID: shop
    clientSecretRef: {name: oidc}
    scopes: [email]
    claimToHeaders: [{claim: email, header: x-user}]
---
apiVersion: v1
kind: Secret
metadata: {name: oidc}
stringData: {client-secret: example}
