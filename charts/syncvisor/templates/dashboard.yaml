{{- /* helm upgrade --reuse-values brings no value that the former chart lacked. */}}
{{- if dig "dashboard" "enabled" false .Values.metrics }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "syncvisor.metadataWith" (list . .Values.metrics.dashboard.labels) | nindent 2 }}
data:
  syncvisor.json: {{ .Files.Get "dashboards/syncvisor.json" | toJson }}
{{- end }}
