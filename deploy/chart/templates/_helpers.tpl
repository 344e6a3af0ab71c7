{{- define "ferrule.selector" -}}
app.kubernetes.io/name: ferrule
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ferrule.labels" -}}
{{ include "ferrule.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of the release's main objects. */}}
{{- define "ferrule.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "ferrule.labels" . | nindent 2 }}
{{- end }}

{{/* A JSON list, empty for all. The chart's own GatewayConfig and Gateway must be seen too. */}}
{{- define "ferrule.watched" -}}
{{- $watched := .Values.watchNamespaces }}
{{- $ownGateway := and .Values.ingress.enabled (not .Values.ingress.gateway) }}
{{- if and $watched (eq .Values.mode "controller") (or .Values.gatewayClass.config $ownGateway) }}
{{- $watched = append $watched .Release.Namespace }}
{{- end }}
{{- $watched | uniq | toJson }}
{{- end }}
