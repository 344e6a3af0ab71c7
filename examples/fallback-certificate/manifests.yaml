# Needs the Service site, and the TLS Secrets site and fallback.
apiVersion: ferrule.dev/v1alpha1
kind: GatewayConfig
metadata: {name: edge}
spec:
  fallbackCertificateRef: {name: fallback}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: ferrule
  infrastructure:
    parametersRef: {group: ferrule.dev, kind: GatewayConfig, name: edge}
  listeners:
  - name: www
    port: 443
    protocol: HTTPS
    hostname: www.example.com
    tls: {certificateRefs: [{name: site}]}
  - name: api
    port: 443
    protocol: HTTPS
    hostname: api.example.com
    tls: {certificateRefs: [{name: site}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: edge}]
  rules:
  - backendRefs: [{name: site, port: 80}]
