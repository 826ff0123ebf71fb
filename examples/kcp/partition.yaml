# Apply one of these for each agent in the provider's workspace, root:provider, after provider.yaml.
apiVersion: topology.kcp.io/v1alpha1
kind: Partition
metadata:
  name: beta
spec:
  # The labels of the shards. No shard may be in two partitions.
  selector:
    matchLabels:
      name: beta
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIExportEndpointSlice
metadata:
  name: services-beta
spec:
  partition: beta
  export:
    path: root:provider
    name: services
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: syncvisor-beta
rules:
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    resourceNames: [services-beta]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: syncvisor-beta
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: syncvisor-beta
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: syncvisor
