{{- if and (eq .Values.mode "controller") .Values.gatewayClass.create }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ quote .Values.gatewayClass.name }}
  labels: {{- include "ferrule.labels" . | nindent 4 }}
spec:
  controllerName: {{ quote .Values.controllerName }}
{{- with .Values.gatewayClass.config }}
  parametersRef:
    group: ferrule.dev
    kind: GatewayConfig
    name: {{ quote $.Release.Name }}
    namespace: {{ quote $.Release.Namespace }}
---
apiVersion: ferrule.dev/v1alpha1
kind: GatewayConfig
metadata: {{- include "ferrule.metadata" $ | nindent 2 }}
spec: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
