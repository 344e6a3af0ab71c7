# Needs the Service site, the TLS Secret site, and the ConfigMaps clients and revoked.
apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: partners}
spec:
  targetRefs: [{kind: Gateway, name: edge, sectionName: api}]
  clientCertificate:
    caCertificateRefs: [{kind: ConfigMap, name: clients}]
    crlRef: {kind: ConfigMap, name: revoked}
    subjectAltNames:
    - {type: Hostname, hostname: "*.partners.example.com"}
    forward: true
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: ferrule
  listeners:
  - {name: http, port: 80, protocol: HTTP}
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
