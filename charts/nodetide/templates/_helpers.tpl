{{/* A cluster has one autoscaler, so its objects have fixed names and a second release cannot be installed by mistake. */}}
{{- define "nodetide.labels" -}}
app.kubernetes.io/name: nodetide
{{- end }}

{{- define "nodetide.metadata" -}}
name: nodetide
namespace: {{ .Release.Namespace }}
labels:
  {{- include "nodetide.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty if this release may upgrade the CRDs. */}}
{{- define "nodetide.ownsCrds" -}}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "autoscalerconfigs.nodetide.io" }}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $crd }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $crd }}
{{- if or .Values.crds.adopt (and (eq $name .Release.Name) (eq $namespace .Release.Namespace)) }}true{{ end }}
{{- end }}
