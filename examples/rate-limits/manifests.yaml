apiVersion: ferrule.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: site}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  limits:
  - {requests: 5, unit: Hour, per: [{clientAddress: true}]}
  - {requests: 1000, unit: Second}
