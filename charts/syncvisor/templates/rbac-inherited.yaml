{{- /*
An upgrade deletes the roles of api-syncagent's chart. What they granted on the kinds of related objects is kept here,
each until rbac.related lists it. Once this role exists, it inherits only from itself.
*/}}
{{- if and .Values.rbac.create (eq (include "syncvisor.defaults" .) "api-syncagent") }}
{{- $subject := dict "kind" "ServiceAccount" "name" (include "syncvisor.serviceAccount" .) "namespace" (include "syncvisor.namespace" .) }}
{{- $name := printf "%s:%s:inherited" $subject.namespace (include "syncvisor.fullname" .) }}
{{- $granted := (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name).rules | default list }}
{{- if not $granted }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "").items }}
{{- $bindsAgent := false }}
{{- range .subjects }}
{{- $bindsAgent = or $bindsAgent (deepEqual (pick . "kind" "name" "namespace") $subject) }}
{{- end }}
{{- if and $bindsAgent (include "syncvisor.owns" (list $ .)) (not (hasSuffix ":syncvisor" .metadata.name)) }}
{{- $granted = concat $granted ((lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" .roleRef.name).rules | default list) }}
{{- end }}
{{- end }}
{{- end }}
{{- $kinds := list "secrets" "configmaps" "namespaces" }}
{{- range .Values.rbac.related }}
{{- $kinds = without $kinds .resource }}
{{- end }}
{{- $rules := list }}
{{- range $rule := $granted }}
{{- range $kinds }}
{{- if and (or (has "" $rule.apiGroups) (has "*" $rule.apiGroups)) (or (has . $rule.resources) (has "*" $rule.resources)) }}
{{- $rules = append $rules (merge (dict "apiGroups" (list "") "resources" (list .)) $rule) }}
{{- end }}
{{- end }}
{{- end }}
{{- if $rules }}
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
