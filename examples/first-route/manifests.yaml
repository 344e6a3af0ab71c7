apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: ferrule
  listeners:
  - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: site
spec:
  parentRefs: [{name: edge}]
  rules:
  - backendRefs: [{name: site, port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: site
spec:
  ports: [{name: web, port: 80}]
---
# A cluster writes these itself. The label names the Service, and the port's name must be its port's.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: site
  labels: {kubernetes.io/service-name: site}
addressType: IPv4
endpoints: [{addresses: [127.0.0.1]}]
ports: [{name: web, port: 3000}]
