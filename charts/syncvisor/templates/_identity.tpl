{{/*
This chart and api-syncagent's give different names to the Deployment, the account and the agent, and different
selectors. A release must keep all of those, so it keeps the defaults of the chart that it was first installed from.
*/}}

{{/* From a list of the context and of a chart: the names by that chart's defaults. An alias replaces .Chart.Name. */}}
{{- define "syncvisor.namesBy" -}}
{{- $ := first . }}
{{- $theirs := eq (last .) "api-syncagent" }}
{{- $name := $.Values.nameOverride | default (eq $.Chart.Name "syncvisor" | ternary (last .) $.Chart.Name) | trunc 63 | trimSuffix "-" }}
{{- $joined := contains $name $.Release.Name | ternary $.Release.Name (printf "%s-%s" $.Release.Name $name) }}
{{- $agent := $.Values.agentName | default ($theirs | ternary $.Release.Name "") -}}
defaults: {{ last . }}
fullname: {{ $.Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" | quote }}
agent: {{ quote $agent }}
selector:
  app.kubernetes.io/name: {{ $theirs | ternary "kcp-api-syncagent" $name | quote }}
  app.kubernetes.io/instance: {{ $theirs | ternary $agent $.Release.Name | quote }}
{{- end }}

{{/* From a list of the context and of an object: not empty if the object belongs to this release. */}}
{{- define "syncvisor.owns" -}}
{{- $marks := (last .).metadata.annotations | default dict }}
{{- $release := (first .).Release }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") $release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $release.Namespace) -}}
true
{{- end }}
{{- end }}

{{/* The charts whose defaults this release's installed Deployment has, joined by commas. */}}
{{- define "syncvisor.installedDefaults" -}}
{{- $found := list }}
{{- $deployments := (lookup "apps/v1" "Deployment" (include "syncvisor.namespace" .) "").items }}
{{- range $chart := list "syncvisor" "api-syncagent" }}
{{- $names := include "syncvisor.namesBy" (list $ $chart) | fromYaml }}
{{- range $deployments }}
{{- $sameSelector := deepEqual .spec.selector.matchLabels $names.selector }}
{{- if and (include "syncvisor.owns" (list $ .)) (or $sameSelector (eq .metadata.name $names.fullname)) }}
{{- /* The first release of this chart wrote no annotation, and is known by where it mounts the kubeconfig. */}}
{{- $unmarked := contains "/etc/syncvisor/kcp" (toJson .spec.template) | ternary "syncvisor" "api-syncagent" }}
{{- $found = append $found (dig "annotations" "syncagent.kcp.io/chart-defaults" $unmarked .metadata) }}
{{- end }}
{{- end }}
{{- end }}
{{- uniq $found | join "," }}
{{- end }}

{{/* Which chart's defaults the release has, if the values do not say. docs/migration.md lists these rules. */}}
{{- define "syncvisor.inferDefaults" -}}
{{- $cure := "Set defaults to api-syncagent or syncvisor, whichever chart the release was first installed from." }}
{{- $installed := include "syncvisor.installedDefaults" . }}
{{- $theirName := contains "api-syncagent" (cat .Release.Name .Chart.Name .Values.nameOverride) }}
{{- /* This chart's first release refused all three keys. */}}
{{- $theirValues := or (hasKey .Values "apiExportName") (and $theirName (pick .Values "enabled" "annotations")) }}
{{- if contains "," $installed }}
{{- fail (print "The release has Deployments of both charts. " $cure) }}
{{- else if $installed }}
{{- $installed }}
{{- else if $theirValues -}}
api-syncagent
{{- else if or .Release.IsUpgrade $theirName }}
{{- fail (print "No Deployment of the release is in sight, and its names and selector depend on that. " $cure) }}
{{- else -}}
syncvisor
{{- end }}
{{- end }}

{{/* The names for this release, as YAML. They are kept in the values, so that the cluster is asked once. */}}
{{- define "syncvisor.names" -}}
{{- if not .Values.chosenNames }}
{{- $defaults := or .Values.defaults (include "syncvisor.inferDefaults" .) }}
{{- $_ := set .Values "chosenNames" (include "syncvisor.namesBy" (list . $defaults)) }}
{{- end }}
{{- .Values.chosenNames }}
{{- end }}

{{- define "syncvisor.defaults" -}}
{{ (include "syncvisor.names" . | fromYaml).defaults }}
{{- end }}

{{- define "syncvisor.fullname" -}}
{{ (include "syncvisor.names" . | fromYaml).fullname }}
{{- end }}

{{- define "syncvisor.selector" -}}
{{ (include "syncvisor.names" . | fromYaml).selector | toYaml }}
{{- end }}

{{/* Empty if the agent is left to name itself. */}}
{{- define "syncvisor.agentName" -}}
{{ (include "syncvisor.names" . | fromYaml).agent }}
{{- end }}
