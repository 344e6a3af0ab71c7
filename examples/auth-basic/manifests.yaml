apiVersion: ferrule.dev/v1alpha1
kind: AuthPolicy
metadata: {name: staff}
spec:
  targetRefs: [{kind: HTTPRoute, name: site}]
  exceptPaths: [{type: PathPrefix, value: /public}]
  addresses: {allow: [10.0.0.0/8, 127.0.0.0/8], deny: [10.9.0.0/16]}
  basic:
    secretRef: {name: users}
    userHeader: x-user
---
apiVersion: v1
kind: Secret
metadata: {name: users}
stringData:
  # htpasswd -nbs ada example
  .htpasswd: "ada:{SHA}w0mcJylzCn+AfvuGdqkty2+KP48="
