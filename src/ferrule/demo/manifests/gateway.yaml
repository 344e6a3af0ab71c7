# The way in. Ferrule starts one Envoy for this Gateway.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: demo
spec:
  gatewayClassName: ferrule
  listeners:
  - name: http
    protocol: HTTP
    port: $gateway_port
  tls:
    backend:
      # What Envoy presents to servers, unless an override names another certificate.
      clientCertificateRef: {name: gateway-identity}
