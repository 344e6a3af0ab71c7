{{- if eq .Values.mode "controller" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-xds
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ferrule.labels" . | nindent 4 }}
spec:
  selector: {{- include "ferrule.selector" . | nindent 4 }}
  ports:
  - {name: xds, port: 9910, targetPort: xds}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "ferrule.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "ferrule.selector" . | nindent 6 }}
{{- end }}
