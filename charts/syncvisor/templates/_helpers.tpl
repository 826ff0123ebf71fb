{{- define "syncvisor.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "syncvisor.fullname" -}}
{{- $name := include "syncvisor.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "syncvisor.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "syncvisor.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "syncvisor.fullname" .) "default") }}
{{- end }}

{{- define "syncvisor.selector" -}}
app.kubernetes.io/name: {{ include "syncvisor.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "syncvisor.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge (include "syncvisor.selector" . | fromYaml) $own (.Values.extraLabels | default dict) | toYaml }}
{{- end }}

{{/* The metadata of a namespaced object. */}}
{{- define "syncvisor.metadata" -}}
name: {{ include "syncvisor.fullname" . | quote }}
namespace: {{ include "syncvisor.namespace" . | quote }}
labels:
  {{- include "syncvisor.labels" . | nindent 2 }}
{{- end }}

{{/* The same, from a list of the context and of labels that take precedence. */}}
{{- define "syncvisor.metadataWith" -}}
{{- $metadata := include "syncvisor.metadata" (first .) | fromYaml }}
{{- mergeOverwrite $metadata (dict "labels" (last . | default dict)) | toYaml }}
{{- end }}

{{/* Go's soft limit is 90% of the container's, which leaves room for what the runtime does not count. */}}
{{- define "syncvisor.memoryLimit" -}}
{{- $limit := dig "limits" "memory" "" (.Values.resources | default dict) | toString }}
{{- if regexMatch "^[0-9]+[MG]i$" $limit }}
{{- $mebibytes := mul (regexFind "^[0-9]+" $limit) (hasSuffix "Gi" $limit | ternary 1024 1) -}}
value: {{ div (mul $mebibytes 9) 10 }}MiB
{{- else -}}
valueFrom:
  resourceFieldRef: {resource: limits.memory, divisor: "1"}
{{- end }}
{{- end }}

{{/* Not empty if the CRD is installed and does not belong to this release. */}}
{{- define "syncvisor.foreignCRD" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "publishedresources.syncagent.kcp.io" }}
{{- $marks := .metadata.annotations | default dict }}
{{- if or (ne (get $marks "meta.helm.sh/release-name") $.Release.Name) (ne (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) -}}
true
{{- end }}
{{- end }}
{{- end }}
