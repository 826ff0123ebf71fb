{{- /*
An upgrade deletes the roles of api-syncagent's chart. What they granted on the kinds of related objects is kept here,
until rbac.related says what is needed. Later upgrades find this role in the same way.
*/}}
{{- if and .Values.rbac.create (not .Values.rbac.related) (eq (include "syncvisor.defaults" .) "api-syncagent") }}
{{- $subject := dict "kind" "ServiceAccount" "name" (include "syncvisor.serviceAccount" .) "namespace" (include "syncvisor.namespace" .) }}
{{- $rules := list }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "").items }}
{{- $bindsAgent := false }}
{{- range .subjects }}
{{- $bindsAgent = or $bindsAgent (deepEqual (pick . "kind" "name" "namespace") $subject) }}
{{- end }}
{{- if and $bindsAgent (include "syncvisor.owns" (list $ .)) (not (hasSuffix ":syncvisor" .metadata.name)) }}
{{- range $rule := (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" .roleRef.name).rules }}
{{- range $resource := list "secrets" "configmaps" "namespaces" }}
{{- if and (has "" ($rule.apiGroups | default list)) (has $resource $rule.resources) }}
{{- $rules = append $rules (merge (dict "apiGroups" (list "") "resources" (list $resource)) $rule) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $rules }}
{{- $name := printf "%s:%s:inherited" $subject.namespace (include "syncvisor.fullname" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- include "syncvisor.labels" . | nindent 4 }}
rules: {{- uniq $rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "syncvisor.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: {{- list $subject | toYaml | nindent 2 }}
{{- end }}
{{- end }}
