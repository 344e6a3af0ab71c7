# Needs the Services site and otel, and the ConfigMap roots.
apiVersion: ferrule.dev/v1alpha1
kind: GatewayConfig
metadata: {name: edge}
spec:
  tracing:
    backendRef: {name: otel, port: 80}
    percent: 100
    serviceName: shop-gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: otel}
spec:
  targetRefs: [{group: "", kind: Service, name: otel}]
  validation:
    hostname: otel.default.svc
    caCertificateRefs: [{group: "", kind: ConfigMap, name: roots}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: ferrule
  infrastructure:
    parametersRef: {group: ferrule.dev, kind: GatewayConfig, name: edge}
  listeners:
  - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
  - backendRefs: [{name: site, port: 80}]
