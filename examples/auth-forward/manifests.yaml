apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: sso}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  external:
    protocol: ForwardAuth
    backendRef: {name: sso, port: 443}
    path: /oauth2/auth
    signInURL: /oauth2/start
    headersToBackend: [x-auth-request-user, x-auth-request-email]
---
# The server's own pages, which the policy does not cover.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: sso}
spec:
  parentRefs: [{name: edge}]
  rules:
  - matches: [{path: {value: /oauth2}}]
    backendRefs: [{name: sso, port: 443}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: sso}
spec:
  targetRefs: [{group: "", kind: Service, name: sso}]
  validation:
    hostname: sso.default.svc
    caCertificateRefs: [{group: "", kind: ConfigMap, name: roots}]
