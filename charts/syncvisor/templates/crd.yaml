{{- /* Helm never upgrades what is in crds/, so the CRD is a template. A release leaves alone one that is not its own. */}}
{{- if and .Values.crds.enabled (not (include "syncvisor.foreignCRD" .)) }}
{{- $crd := .Files.Get "files/syncagent.kcp.io_publishedresources.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- toYaml $crd }}
{{- end }}
