apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata:
  name: backups
spec:
  resource: {apiGroup: postgresql.cnpg.io, kind: Backup}
  projection:
    group: postgres.example.com
    fields:
      include: [spec.cluster.name, status.phase, status.startedAt, status.stoppedAt]
    schema:
      spec.cluster.name: {minLength: 1}
  naming:
    namespace: "tenant-{{ .ClusterName }}"
    name: 'backup-{{ sha3short (print .Object.metadata.namespace "/" .Object.metadata.name) }}'
  propagation:
    labels: {allow: [example.com/]}
    annotations: {allow: [example.com/], deny: [syncagent.kcp.io/deletion-propagation-policy]}
  # A backup that has vanished is not replaced by one of today's data.
  synchronization: {enabled: true, missingCopy: Hold}
  mutation:
    spec:
      - regex: {path: spec.method, replacement: volumeSnapshot}
  references:
    - {path: spec.cluster.name, definition: clusters}
  quotas:
    - {name: backups, max: 20}
  feedback: {condition: Synced, events: {types: [Warning]}}
