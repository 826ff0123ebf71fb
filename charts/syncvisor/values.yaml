# docs/reference.md describes every value.

# Serve the plain clusters that have a TenantCluster in the release's namespace.
tenantClusters: false
# Leaves those that it does not match to other releases.
tenantClusterSelector: ""

# To serve a kcp: the APIExportEndpointSlice, and a Secret whose key "kubeconfig" reaches its workspace.
apiExportEndpointSliceName: ""
kcpKubeconfig: ""
# Other addresses for the shards than the slice lists, as {from: URL prefix, to: URL prefix}.
endpointRemaps: []

# syncvisor or api-syncagent: the chart whose default names the release has. Helm looks that up; Argo CD cannot.
defaults: ""

agentName: ""
publishedResourceSelector: ""
disabledControllers: []
drainTimeoutSeconds: 20
extraFlags: []

# Only for a service cluster other than the one that the agent runs in.
kubeconfig: ""
kubeconfigHostOverride: ""
kubeconfigCAFileOverride: ""

rbac:
  create: true
  # - {group: db.example.com, resource: databases}
  published: []
  # - {group: "", resource: secrets, origin: service}
  related: []
  # Needed by definitions with naming.namespaceLabels.
  labelNamespaces: false
  # The kinds in namespaces.seed.
  # - {group: "", resource: resourcequotas}
  seeds: []
  # Needed by namespaces.removeEmpty. It lets the agent delete namespaces, and list every kind, Secrets too.
  removeNamespaces: false
  # Needed by feedback.events.
  relayEvents: false

crds:
  enabled: true

image:
  repository: syncvisor
  tag: ""
  pullPolicy: IfNotPresent

global:
  imagePullSecrets: []

replicas: 2
enableLeaderElection: true
podDisruptionBudget:
  enabled: true

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

metrics:
  serviceMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar, which finds it by its label.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

serviceAccount:
  create: true
  automount: true
  annotations: {}
  name: ""

securityContext:
  pod:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    seccompProfile:
      type: RuntimeDefault
  agent:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
extraLabels: {}
extraAnnotations: {}
extraVolumes: []
extraVolumeMounts: []
initContainers: []
hostAliases:
  enabled: false
  values: []
nodeSelector: {}
tolerations: []
affinity: {}
