apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: saml}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  external:
    protocol: ForwardAuth
    url: https://sp.example/verify
    signInURL: https://sp.example/login
    headersToAuth: [cookie]
    headersToBackend: [x-user]
