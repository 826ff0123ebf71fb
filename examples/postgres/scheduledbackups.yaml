apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata:
  name: scheduledbackups
spec:
  resource: {apiGroup: postgresql.cnpg.io, kind: ScheduledBackup}
  projection:
    group: postgres.example.com
    fields:
      include: [spec.cluster.name, spec.schedule, spec.suspend, status.lastScheduleTime, status.nextScheduleTime]
    schema:
      spec.cluster.name: {minLength: 1}
      spec.schedule:
        maxLength: 40
        x-kubernetes-validations:
          - rule: self.matches("^0 [0-9]{1,2} [0-9]{1,2} [^ ]+ [^ ]+ [^ ]+$")
            message: a backup runs at most daily, as "0 30 2 * * *" does at 02:30
  naming:
    namespace: "tenant-{{ .ClusterName }}"
    name: 'schedule-{{ sha3short (print .Object.metadata.namespace "/" .Object.metadata.name) }}'
  propagation:
    labels: {allow: [example.com/]}
    annotations: {allow: [example.com/], deny: [syncagent.kcp.io/deletion-propagation-policy]}
  mutation:
    spec:
      - regex: {path: spec.method, replacement: volumeSnapshot}
      # The backups that it makes go when their database does.
      - regex: {path: spec.backupOwnerReference, replacement: cluster}
  references:
    - {path: spec.cluster.name, definition: clusters}
  quotas:
    - {name: schedules, max: 3}
  feedback: {condition: Synced, events: {types: [Warning]}}
