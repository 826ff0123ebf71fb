# Apply this in the provider's workspace, root:provider. The agent fills in the export's schemas and claims.
apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: services
  annotations:
    # A recent kcp would otherwise make the slice itself, in a race with this file.
    apiexports.apis.kcp.io/skip-endpointslice: "true"
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIExportEndpointSlice
metadata:
  name: services
spec:
  export:
    # Without the path, kcp 0.32 does not notice the first tenant, and lists no endpoint.
    path: root:provider
    name: services
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: syncvisor
rules:
  - nonResourceURLs: ["/"]
    verbs: [access]
  - apiGroups: [apis.kcp.io]
    resources: [apiexports]
    resourceNames: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/content]
    resourceNames: [services]
    verbs: ["*"]
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    resourceNames: [services]
    verbs: [get, list, watch]
  - apiGroups: [apis.kcp.io]
    resources: [apiresourceschemas]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: syncvisor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: syncvisor
subjects:
  # The user in the agent's kcp kubeconfig.
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: syncvisor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bind-services
rules:
  - apiGroups: [apis.kcp.io]
    resources: [apiexports]
    resourceNames: [services]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bind-services
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bind-services
subjects:
  # Who may become a tenant.
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
