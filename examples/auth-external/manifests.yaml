apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: authz}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  external:
    protocol: GRPC
    backendRef: {name: authz, port: 443}
    headersToBackend: [x-user]
    context: {tier: gold}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: authz}
spec:
  targetRefs: [{group: "", kind: Service, name: authz}]
  validation:
    hostname: authz.default.svc
    caCertificateRefs: [{group: "", kind: ConfigMap, name: roots}]
