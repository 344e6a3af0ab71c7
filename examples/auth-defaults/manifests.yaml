apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: office-only}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  mandatory: true
  addresses: {allow: [10.0.0.0/8, 127.0.0.1]}
---
apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: default}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  jwt:
    providers:
    - {issuer: "https://id.example", audiences: [shop], jwks: {url: "https://id.example/jwks"}}
---
apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: open-site}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  disabled: true
