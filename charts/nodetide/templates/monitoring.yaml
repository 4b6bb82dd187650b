{{- define "nodetide.monitoringMetadata" -}}
{{ include "nodetide.metadata" . }}
{{- with .Values.monitoring.labels }}
{{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodetide.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodetide.labels" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodetide.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodetide.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  nodetide.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
