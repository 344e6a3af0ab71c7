# Made afresh for each demo. The same certificates are in certs/ as PEM files.
#
# The CA that signed both servers and both clients.
apiVersion: v1
kind: ConfigMap
metadata:
  name: demo-ca
data:
  ca.crt: $demo_ca
---
# A CA that signed none of them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: wrong-ca
data:
  ca.crt: $wrong_ca
---
apiVersion: v1
kind: Secret
metadata:
  name: gateway-identity
type: kubernetes.io/tls
stringData:
  tls.crt: $gateway_certificate
  tls.key: $gateway_key
---
apiVersion: v1
kind: Secret
metadata:
  name: partner-identity
type: kubernetes.io/tls
stringData:
  tls.crt: $partner_certificate
  tls.key: $partner_key
