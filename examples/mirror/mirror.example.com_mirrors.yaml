---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: mirrors.mirror.example.com
spec:
  group: mirror.example.com
  names:
    kind: Mirror
    listKind: MirrorList
    plural: mirrors
    singular: mirror
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Mirror keeps copies of labelled objects in other namespaces.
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
            description: MirrorSpec says what is copied, and where to.
            properties:
              apiVersion:
                description: APIVersion is that of the objects, such as v1.
                pattern: ^([a-z0-9.-]+/)?[a-z0-9]+$
                type: string
              from:
                description: From is the namespace of the originals.
                pattern: ^[a-z0-9-]{1,63}$
                type: string
              kind:
                description: Kind is any namespaced kind, such as ConfigMap.
                pattern: ^[A-Z][A-Za-z0-9]*$
                type: string
              label:
                description: Label picks the originals. It is a label selector, such
                  as shared=true.
                pattern: \S
                type: string
              suspend:
                description: Suspend leaves the copies as they are until it is unset.
                type: boolean
              to:
                description: To lists the namespaces that get copies.
                items:
                  pattern: ^[a-z0-9-]{1,63}$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: set
            required:
            - apiVersion
            - from
            - kind
            - label
            - to
            type: object
            x-kubernetes-validations:
            - message: apiVersion and kind cannot change, since the copies would be
                left behind
              rule: self.apiVersion == oldSelf.apiVersion && self.kind == oldSelf.kind
            - message: to must not contain from
              rule: '!(self.from in self.to)'
          status:
            description: MirrorStatus says whether the mirror's controller runs.
            properties:
              conditions:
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
