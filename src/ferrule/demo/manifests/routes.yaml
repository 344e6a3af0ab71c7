# Three routes to one Service. They differ in who may pass, and in the TLS of the hop.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs: [{name: demo}]
  rules:
  # The auth server decides on every request that nothing more specific matches.
  - name: guarded
    filters:
    - type: ExternalAuth
      externalAuth:
        protocol: GRPC
        backendRef: {name: auth, port: 9001}
        grpc: {allowedHeaders: [authorization]}
    backendRefs: [{name: shop, port: 443}]
  # An exempt path is a more specific rule without that filter. The backend believes
  # x-user, so wherever the auth server does not set it, a client must not either.
  - name: exempt
    matches: [{path: {type: PathPrefix, value: /public}}]
    filters:
    - {type: RequestHeaderModifier, requestHeaderModifier: {remove: [x-user]}}
    backendRefs: [{name: shop, port: 443}]
---
# overrides.yaml gives this route a client certificate of its own.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: partner
spec:
  parentRefs: [{name: demo}]
  rules:
  - matches: [{path: {type: PathPrefix, value: /partner}}]
    filters:
    - {type: RequestHeaderModifier, requestHeaderModifier: {remove: [x-user]}}
    backendRefs: [{name: shop, port: 443}]
---
# overrides.yaml makes this route trust the wrong CA.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: legacy
spec:
  parentRefs: [{name: demo}]
  rules:
  - matches: [{path: {type: PathPrefix, value: /legacy}}]
    filters:
    - {type: RequestHeaderModifier, requestHeaderModifier: {remove: [x-user]}}
    backendRefs: [{name: shop, port: 443}]
