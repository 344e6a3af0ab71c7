{{- if eq .Values.mode "controller" }}
{{- $labels := include "ferrule.labels" . | fromYaml }}
{{- if .Values.metrics.alerts.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge dict $labels .Values.metrics.alerts.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.create }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge dict $labels .Values.metrics.dashboard.labels | toYaml | nindent 4 }}
data: {{- (.Files.Glob "monitoring/ferrule.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
