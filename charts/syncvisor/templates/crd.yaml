{{- /*
Helm never upgrades what is in crds/, so the CRD is a template. A release leaves alone one that is not its own.
One of its own that lacks the mark to keep it stays in the release, or Helm would delete it with every definition.
*/}}
{{- $installed := include "syncvisor.installedCRD" (list . "publishedresources") }}
{{- if or (eq $installed "unprotected") (and .Values.crds.enabled (ne $installed "foreign")) }}
{{- .Files.Get "files/syncagent.kcp.io_publishedresources.yaml" | fromYaml | toYaml }}
{{- end }}
