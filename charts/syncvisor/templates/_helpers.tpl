{{- define "syncvisor.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "syncvisor.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "syncvisor.fullname" .) "default") }}
{{- end }}

{{/* From a list of the context, a flag and its default: the flag's value, which extraFlags can override. */}}
{{- define "syncvisor.flag" -}}
{{- $flags := (first .).Values.extraFlags | default list | join " " }}
{{- $given := regexFindAll (printf "--%s[= ][^ ]*" (index . 1)) $flags -1 | last | default "" }}
{{- regexReplaceAll "^[^= ]*." $given "" | default (last .) }}
{{- end }}

{{/* From the same: the port on which other hosts reach an address flag, if they can. */}}
{{- define "syncvisor.port" -}}
{{- $address := include "syncvisor.flag" . }}
{{- if not (regexMatch "^(127\\.|localhost|\\[::1\\])" $address) }}
{{- regexFind ":[0-9]+$" $address | trimPrefix ":" }}
{{- end }}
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

{{/*
From a list of the context and a CRD's plural: "" if that is not installed, "foreign" if it is not this release's, and
otherwise "kept" or "unprotected".
*/}}
{{- define "syncvisor.installedCRD" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print (last .) ".syncagent.kcp.io") }}
{{- if include "syncvisor.owns" (list (first $) .) }}
{{- eq (get .metadata.annotations "helm.sh/resource-policy") "keep" | ternary "kept" "unprotected" }}
{{- else -}}
foreign
{{- end }}
{{- end }}
{{- end }}
