# The consumer's say. An override replaces the Service's BackendTLSPolicy, whole, for the
# route named in `from`. Other routes to that Service are not affected.
apiVersion: ferrule.dev/v1alpha1
kind: BackendTLSOverride
metadata:
  name: partner
spec:
  targetRefs:
  - {kind: Service, name: shop, from: {kind: HTTPRoute, name: partner}}
  validation:
    hostname: shop.demo.test
    caCertificateRefs: [{kind: ConfigMap, name: demo-ca}]
  clientCertificateRef: {name: partner-identity}
---
# Wrong on purpose: this CA did not sign the backend's certificate. The route closes, and
# does not fall back to the Service's own policy. Name demo-ca instead, and it opens.
apiVersion: ferrule.dev/v1alpha1
kind: BackendTLSOverride
metadata:
  name: legacy
spec:
  targetRefs:
  - {kind: Service, name: shop, from: {kind: HTTPRoute, name: legacy}}
  validation:
    hostname: shop.demo.test
    caCertificateRefs: [{kind: ConfigMap, name: wrong-ca}]
