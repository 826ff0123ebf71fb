{{- $name := contains "api-syncagent" .Release.Name | ternary .Release.Name (print .Release.Name "-api-syncagent") }}
{{- $name = .Values.fullnameOverride | default $name }}
{{- $agent := .Values.agentName | default .Release.Name }}
{{- $labels := dict "app.kubernetes.io/name" "kcp-api-syncagent" "app.kubernetes.io/instance" $agent | toJson }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: stand-in
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          args:
            - --namespace={{ .Release.Namespace }}
            - --agent-name={{ $agent }}
            - --apiexportendpointslice-ref={{ .Values.apiExportEndpointSliceName }}
            - --kcp-kubeconfig=/kcp/kubeconfig
            - --enable-leader-election={{ .Values.enableLeaderElection }}
            {{- with .Values.disabledControllers }}
            - --disabled-controllers={{ join "," . }}
            {{- end }}
          volumeMounts: [{name: kcp, mountPath: /kcp}]
      volumes: [{name: kcp, secret: {secretName: {{ .Values.kcpKubeconfig }}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
  - {apiGroups: [syncagent.kcp.io], resources: [publishedresources], verbs: [get, list, watch]}
  - {apiGroups: [syncagent.kcp.io], resources: [publishedresources/status], verbs: [update, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, namespaces, secrets], verbs: [get, list, watch, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}-lease}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects: {{ $subjects }}
