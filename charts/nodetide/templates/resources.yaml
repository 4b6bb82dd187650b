{{- if .Values.config.create }}
apiVersion: nodetide.io/v1alpha1
kind: AutoscalerConfig
metadata:
  name: default
  labels:
    {{- include "nodetide.labels" . | nindent 4 }}
spec:
  {{- toYaml .Values.config.spec | nindent 2 }}
{{- end }}
{{- range $name, $spec := .Values.policies }}
---
apiVersion: nodetide.io/v1alpha1
kind: NodeGroupPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "nodetide.labels" $ | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
