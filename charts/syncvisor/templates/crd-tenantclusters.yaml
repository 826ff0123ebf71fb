{{- if and .Values.tenantClusters .Values.crds.enabled }}
{{- if ne (include "syncvisor.installedCRD" (list . "tenantclusters")) "foreign" }}
{{- .Files.Get "files/syncagent.kcp.io_tenantclusters.yaml" | fromYaml | toYaml }}
{{- end }}
{{- end }}
