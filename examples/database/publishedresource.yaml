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
    # A database that has vanished is not replaced by an empty one until someone asks for that.
    missingCopy: Hold
  propagation:
    annotations:
      deny:
        # The operator obeys these.
        - db.example.com/
        # A tenant cannot have a database deleted and its volumes left behind.
        - syncagent.kcp.io/deletion-propagation-policy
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
