apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata:
  name: databases
spec:
  resource:
    apiGroup: db.example.com
    kind: Database
  naming:
    # One namespace for each tenant. Both names start with a letter, as many operators require.
    namespace: "tenant-{{ .ClusterName }}"
    name: 'db-{{ sha3short (print .Object.metadata.namespace "/" .Object.metadata.name) }}'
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
