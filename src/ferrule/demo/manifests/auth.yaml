# The auth server. It speaks Envoy's gRPC protocol, and demands a client certificate.
apiVersion: v1
kind: Service
metadata:
  name: auth
spec:
  ports: [{name: grpc, port: 9001}]
---
# Without a cluster, an EndpointSlice says where the server listens.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: auth
  labels: {kubernetes.io/service-name: auth}
addressType: IPv4
endpoints: [{addresses: [127.0.0.1]}]
ports:
- name: grpc
  port: $auth_port
---
# The same kind of policy as a backend's. Delete it and the guarded rule closes: Ferrule
# does not send credentials to an auth server in plaintext unless it is told to.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  name: auth
spec:
  targetRefs: [{group: "", kind: Service, name: auth}]
  validation:
    hostname: auth.demo.test
    caCertificateRefs: [{group: "", kind: ConfigMap, name: demo-ca}]
