# Needs the Service site, and the TLS Secret site.
apiVersion: ferrule.dev/v1alpha1
kind: GatewayConfig
metadata: {name: edge}
spec:
  clientAddress:
    proxyProtocol:
      senders: [10.0.0.0/8, 127.0.0.2]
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
  - {name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: site}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
  - backendRefs: [{name: site, port: 80}]
