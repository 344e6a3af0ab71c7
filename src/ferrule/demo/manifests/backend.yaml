# The backend. It demands a client certificate, and answers with what it saw.
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  ports: [{name: https, port: 443}]
---
# Without a cluster, an EndpointSlice says where the server listens.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop
  labels: {kubernetes.io/service-name: shop}
addressType: IPv4
endpoints: [{addresses: [127.0.0.1]}]
ports:
- name: https
  port: $backend_port
---
# The producer's say: the name and the CA by which to verify this server.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  name: shop
spec:
  targetRefs: [{group: "", kind: Service, name: shop}]
  validation:
    hostname: shop.demo.test
    caCertificateRefs: [{group: "", kind: ConfigMap, name: demo-ca}]
