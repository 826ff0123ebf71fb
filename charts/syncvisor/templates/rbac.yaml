{{- if .Values.rbac.create }}
{{- $namespace := include "syncvisor.namespace" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "syncvisor.serviceAccount" .) "namespace" $namespace) }}
{{- $verbs := .Files.Get "files/rights.yaml" | fromYaml }}
{{- /* A binding cannot change its role, so these must not have the names of api-syncagent's. */}}
{{- $theirs := eq (include "syncvisor.defaults" .) "api-syncagent" }}
{{- $name := print (include "syncvisor.fullname" .) ($theirs | ternary ":syncvisor" "") }}
{{- $metadata := set (include "syncvisor.metadata" . | fromYaml) "name" $name }}
{{- /* The namespace keeps two releases with one name apart. */}}
{{- $clusterName := printf "%s:%s" $namespace $name }}
{{- $slice := .Values.apiExportEndpointSliceName }}
{{- $agent := include "syncvisor.agentName" . | default (empty $slice | ternary "syncvisor" (print $slice "-syncagent")) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $clusterName }}
  labels: {{- include "syncvisor.labels" . | nindent 4 }}
rules:
  - {apiGroups: [syncagent.kcp.io], resources: [publishedresources], verbs: [get, list, watch]}
  - {apiGroups: [syncagent.kcp.io], resources: [publishedresources/status], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, namespaces], verbs: [create]}
  {{- if .Values.tenantClusters }}
  # Its UID keeps the service cluster from becoming its own tenant.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  {{- end }}
  {{- if or .Values.rbac.labelNamespaces .Values.rbac.seeds .Values.rbac.removeNamespaces }}
  - {apiGroups: [""], resources: [namespaces], verbs: {{ toJson $verbs.labelledNamespaces }} }
  {{- end }}
  {{- range .Values.rbac.seeds }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: {{ toJson $verbs.seeds }} }
  {{- end }}
  {{- if .Values.rbac.removeNamespaces }}
  - {apiGroups: [""], resources: [namespaces], verbs: {{ toJson $verbs.removedNamespaces }} }
  # A namespace is deleted only after a look at everything in it.
  - {apiGroups: ["*"], resources: ["*"], verbs: {{ toJson $verbs.contentsOfNamespaces }} }
  {{- end }}
  {{- if .Values.rbac.relayEvents }}
  - {apiGroups: [""], resources: [events], verbs: {{ toJson $verbs.relayedEvents }} }
  {{- end }}
  {{- range .Values.rbac.published }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: {{ toJson $verbs.copies }} }
  {{- end }}
  {{- range .Values.rbac.related }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: {{ ne .origin "service" | ternary $verbs.copies $verbs.originals | toJson }} }
  {{- if and .syncStatus (ne .origin "service") }}
  - {apiGroups: [{{ quote .group }}], resources: ["{{ .resource }}/status"], verbs: {{ toJson $verbs.statusOfCopies }} }
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $clusterName }}
  labels: {{- include "syncvisor.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $clusterName }}}
subjects: {{- toYaml $subjects | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  # A copy without a record is merged by api-syncagent's state Secret, if it has one.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- if .Values.tenantClusters }}
  - {apiGroups: [syncagent.kcp.io], resources: [tenantclusters], verbs: [get, list, watch, patch]}
  - {apiGroups: [syncagent.kcp.io], resources: [tenantclusters/status], verbs: [patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  # They keep the schemas that have been published.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}
  {{- end }}
  {{- if .Values.enableLeaderElection }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["syncagent.{{ include "syncvisor.flag" (list . "agent-name" $agent) }}"]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
