apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: partners}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  apiKey:
    secretRef: {name: keys}
    header: x-api-key
    clientHeader: x-client
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData:
  acme: example-key-1
  globex: example-key-2
