---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: tenantclusters.syncagent.kcp.io
spec:
  group: syncagent.kcp.io
  names:
    kind: TenantCluster
    listKind: TenantClusterList
    plural: tenantclusters
    singular: tenantcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.definitions
      name: Definitions
      type: integer
    - jsonPath: .status.objects.synced
      name: Synced
      type: integer
    - jsonPath: .status.objects.failing
      name: Failing
      type: integer
    - jsonPath: .status.objects.waiting
      name: Waiting
      priority: 1
      type: integer
    - jsonPath: .status.objects.orphans
      name: Orphans
      priority: 1
      type: integer
    - jsonPath: .spec.clusterID
      name: Cluster ID
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TenantCluster makes a plain Kubernetes cluster a tenant, under the name cluster-<name>. It lives in the agent's
          namespace. Deleting it stops the tenant's sync, and deletes nothing.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: TenantClusterSpec says how a cluster is reached, and what
              it is offered.
            properties:
              clusterID:
                description: ClusterID is the UID of the cluster's namespace kube-system.
                  No cluster with another is served.
                maxLength: 128
                minLength: 1
                type: string
              definitionSelector:
                description: DefinitionSelector picks the PublishedResources that
                  the cluster gets. Absent means all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              kubeconfigSecretRef:
                description: KubeconfigSecretRef is a Secret in the same namespace.
                  The agent follows its changes.
                properties:
                  key:
                    default: kubeconfig
                    description: Key defaults to kubeconfig.
                    type: string
                  name:
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              namespaces:
                description: Namespaces confines the agent to these, so that Roles
                  there suffice. Empty means all.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
            required:
            - clusterID
            - kubeconfigSecretRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: TenantClusterStatus is the agent's report on one cluster.
            properties:
              agent:
                description: Agent is the namespace and name of the agent that wrote
                  this status.
                type: string
              conditions:
                description: Conditions are Connected, Published, Syncing and Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              definitions:
                description: Definitions counts those that run and that the cluster
                  selects.
                format: int32
                type: integer
              objects:
                description: Objects counts the tenant's objects in all of them.
                properties:
                  failing:
                    description: Failing sources are being retried.
                    format: int32
                    type: integer
                  missing:
                    description: Missing copies have vanished, and missingCopy keeps
                      them from being made again.
                    format: int32
                    type: integer
                  orphans:
                    description: Orphans are copies whose source is gone. The agent
                      never deletes them.
                    format: int32
                    type: integer
                  paused:
                    description: Paused copies are not being written.
                    format: int32
                    type: integer
                  retained:
                    description: Retained copies were kept on purpose when their source
                      was deleted.
                    format: int32
                    type: integer
                  suspended:
                    description: Suspended sources are those of a suspended tenant.
                    format: int32
                    type: integer
                  synced:
                    description: Synced sources have an up-to-date copy.
                    format: int32
                    type: integer
                  waiting:
                    description: |-
                      Waiting sources and related originals are held up by a deletion, a reference, a quota or a filter.
                      They are not synced.
                    format: int32
                    type: integer
                required:
                - failing
                - orphans
                - synced
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that the conditions
                  describe.
                format: int64
                type: integer
              resources:
                description: Resources lists all that have ever been synced for the
                  tenant, so that what is left of them can be found.
                properties:
                  service:
                    description: Service holds those in the service cluster that can
                      have copies.
                    items:
                      type: string
                    type: array
                  tenant:
                    description: Tenant holds those in the tenant's cluster that can
                      have the agent's finalizer.
                    items:
                      type: string
                    type: array
                type: object
              warnings:
                description: Warnings are partial outages that do not stop the tenant.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name takes up to 55 lower-case letters, digits and hyphens,
            since cluster-<name> must be able to name a namespace
          rule: self.metadata.name.matches('^[a-z0-9-]{1,55}$')
    served: true
    storage: true
    subresources:
      status: {}
