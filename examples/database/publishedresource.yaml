apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata:
  name: databases
spec:
  resource:
    apiGroup: db.example.com
    kind: Database
  projection:
    fields:
      # Tenants neither see nor set these.
      exclude: [spec.storageClass, status.node]
  # An operator upgrade that could break tenants waits for approval.
  schemaUpdates: HoldBreaking
  synchronization:
    enabled: true
    # A tenant's slip does not destroy the data. Ordering the same name again gets it back.
    deletion: Retain
  propagation:
    annotations:
      # The operator obeys these.
      deny: [db.example.com/]
  naming:
    # One namespace for each tenant. Both names start with a letter, as many operators require.
    namespace: "tenant-{{ .ClusterName }}"
    name: 'db-{{ sha3short (print .Object.metadata.namespace "/" .Object.metadata.name) }}'
    namespaceLabels:
      pod-security.kubernetes.io/enforce: restricted
      db.example.com/tenant: "{{ .ClusterName }}"
  mutation:
    spec:
      - regex: {path: spec.storageClass, replacement: standard}
  related:
    # The operator writes <name>-credentials beside each database. The tenant gets it beside theirs.
    - identifier: credentials
      origin: service
      version: v1
      resource: secrets
      cleanupPolicy: MatchOrigin
      object:
        template:
          template: "{{ .Object.metadata.name }}-credentials"
