# Offers CloudNativePG's Cluster as a product with two plans. docs/postgres.md builds it up step by step.
apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata:
  name: clusters
spec:
  resource: {apiGroup: postgresql.cnpg.io, kind: Cluster}
  projection:
    group: postgres.example.com
    fields:
      include: [spec.storage.size, spec.bootstrap.recovery.backup.name, status.phase, status.conditions]
    schema:
      spec:
        required: [storage]
        x-kubernetes-validations:
          - rule: has(self.bootstrap) == has(oldSelf.bootstrap) && (!has(self.bootstrap) || self.bootstrap == oldSelf.bootstrap)
            message: a database is restored only when it is ordered
      spec.plan: {type: string, enum: [small, large], default: small, description: "small has one instance, and large three."}
      spec.storage: {required: [size]}
      spec.storage.size: {pattern: "^[1-9][0-9]?Gi$"}
      spec.bootstrap: {required: [recovery]}
      spec.bootstrap.recovery: {required: [backup]}
      spec.bootstrap.recovery.backup.name: {minLength: 1}
      status.host: {type: string, description: Where the database listens.}
    printerColumns:
      - {name: Plan, type: string, jsonPath: .spec.plan}
      - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].status'}
      - {name: Status, type: string, jsonPath: .status.phase}
      - {name: Host, type: string, jsonPath: .status.host}
  naming:
    namespace: "tenant-{{ .ClusterName }}"
    name: 'pg-{{ sha3short (print .Object.metadata.namespace "/" .Object.metadata.name) }}'
  propagation:
    # The operator obeys labels and annotations, one of which rewrites its pods.
    labels: {allow: [example.com/]}
    annotations: {allow: [example.com/], deny: [syncagent.kcp.io/deletion-propagation-policy]}
  synchronization: {enabled: true, missingCopy: Hold}
  mutation:
    spec:
      - cel: {path: spec.instances, expression: '{"small": 1, "large": 3}[self.spec.plan]'}
      - cel: {path: spec.resources.limits, expression: '{"cpu": "1", "memory": self.spec.plan == "large" ? "4Gi" : "1Gi"}'}
      - regex: {path: spec.backup.volumeSnapshot.className, replacement: standard}
      - cel:
          path: spec.managed.services.additional
          expression: |
            [{"selectorType": "rw",
              "serviceTemplate": {"metadata": {"name": other.metadata.name + "-lb"}, "spec": {"type": "LoadBalancer"}}}]
    status:
      - cel: {path: status.host, expression: "related.?balancer.?status.?loadBalancer.?ingress[?0].?ip"}
  references:
    - {path: spec.bootstrap.recovery.backup.name, definition: backups}
  quotas:
    - {name: clusters, max: 3}
    - {name: storage, max: 100Gi, amount: "quantity(self.spec.storage.size).asInteger() * self.spec.instances"}
  feedback: {condition: Synced, events: {types: [Warning]}, admissionMessages: true}
  namespaces:
    seed:
      - apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: postgres-only}
        spec:
          podSelector: {}
          ingress:
            - ports: [{port: 5432}]
            - from: [podSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: cnpg-system}}]
  related:
    - identifier: credentials
      origin: service
      version: v1
      resource: secrets
      cleanupPolicy: MatchOrigin
      object: {template: {template: "{{ .Object.metadata.name }}-app"}}
    - identifier: balancer
      origin: service
      version: v1
      resource: services
      statusOnly: true
      object: {template: {template: "{{ .Object.metadata.name }}-lb"}}
