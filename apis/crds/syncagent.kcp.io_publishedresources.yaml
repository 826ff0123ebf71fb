---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: publishedresources.syncagent.kcp.io
spec:
  group: syncagent.kcp.io
  names:
    kind: PublishedResource
    listKind: PublishedResourceList
    plural: publishedresources
    singular: publishedresource
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.resource.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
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
    - jsonPath: .status.runningGeneration
      name: Running
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PublishedResource offers one kind of the service cluster to the
          tenants of a kcp.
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
            description: PublishedResourceSpec says what is offered and how it is
              copied.
            properties:
              approvedSchema:
                description: ApprovedSchema is the name of a held schema that may
                  be published.
                type: string
              enableWorkspacePaths:
                description: EnableWorkspacePaths gives templates .ClusterPath and
                  notes the path on each copy.
                type: boolean
              feedback:
                description: Feedback tells tenants more of what becomes of their
                  objects.
                properties:
                  admissionMessages:
                    description: AdmissionMessages passes on the words with which
                      the service cluster refuses a copy.
                    type: boolean
                  condition:
                    description: Condition is the type of a condition that is true
                      while an object's latest generation is on its copy.
                    type: string
                  events:
                    description: Events relays the events of each copy to its source.
                    properties:
                      types:
                        description: Types are the types to relay. The default is
                          Warning.
                        items:
                          enum:
                          - Normal
                          - Warning
                          type: string
                        type: array
                    type: object
                type: object
              filter:
                description: Filter limits which of the tenants' objects are copied.
                properties:
                  namespace:
                    description: Namespace matches the labels of the source's namespace.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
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
                  resource:
                    description: Resource matches the source's labels.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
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
                type: object
              mutation:
                description: Mutation rewrites content on its way down and status
                  on its way back.
                properties:
                  spec:
                    description: Spec steps rewrite an object before it is copied.
                    items:
                      description: MutationStep is one change. Of delete, regex, template
                        and cel, the first that is set applies.
                      properties:
                        cel:
                          description: CELMutation sets a field to the value of a
                            CEL expression.
                          properties:
                            expression:
                              description: |-
                                Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                In a status step it also sees related.
                              type: string
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                          required:
                          - expression
                          - path
                          type: object
                        delete:
                          description: DeleteMutation removes a field.
                          properties:
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                          required:
                          - path
                          type: object
                        regex:
                          description: RegexMutation replaces every match in a field,
                            read as a string.
                          properties:
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                            pattern:
                              description: Pattern is a Go regular expression. If
                                it is empty, the replacement is taken literally.
                              type: string
                            replacement:
                              description: Replacement may name groups, as in ${1}.
                              type: string
                          required:
                          - path
                          type: object
                        template:
                          description: TemplateMutation sets a field to the output
                            of a Go template.
                          properties:
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                            template:
                              description: |-
                                Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                .ClusterName and .ClusterPath. In a status step it also sees .Related.
                              type: string
                          required:
                          - path
                          - template
                          type: object
                        when:
                          description: When is a CEL condition on what an expression
                            sees. The step is skipped unless it is true.
                          type: string
                      type: object
                    type: array
                  status:
                    description: Status steps rewrite a status before it is carried
                      over. Their paths start with "status".
                    items:
                      description: MutationStep is one change. Of delete, regex, template
                        and cel, the first that is set applies.
                      properties:
                        cel:
                          description: CELMutation sets a field to the value of a
                            CEL expression.
                          properties:
                            expression:
                              description: |-
                                Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                In a status step it also sees related.
                              type: string
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                          required:
                          - expression
                          - path
                          type: object
                        delete:
                          description: DeleteMutation removes a field.
                          properties:
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                          required:
                          - path
                          type: object
                        regex:
                          description: RegexMutation replaces every match in a field,
                            read as a string.
                          properties:
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                            pattern:
                              description: Pattern is a Go regular expression. If
                                it is empty, the replacement is taken literally.
                              type: string
                            replacement:
                              description: Replacement may name groups, as in ${1}.
                              type: string
                          required:
                          - path
                          type: object
                        template:
                          description: TemplateMutation sets a field to the output
                            of a Go template.
                          properties:
                            path:
                              description: Path is dotted, as in spec.items.0.name.
                              type: string
                            template:
                              description: |-
                                Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                .ClusterName and .ClusterPath. In a status step it also sees .Related.
                              type: string
                          required:
                          - path
                          - template
                          type: object
                        when:
                          description: When is a CEL condition on what an expression
                            sees. The step is skipped unless it is true.
                          type: string
                      type: object
                    type: array
                type: object
              namespaces:
                description: Namespaces seeds and removes the namespaces that the
                  agent makes for copies.
                properties:
                  removeEmpty:
                    description: RemoveEmpty deletes each once it holds no copy, volume
                      claim, pod or custom resource.
                    type: boolean
                  seed:
                    description: Seed lists objects that are created in each before
                      its first copy. Their strings are templates.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              naming:
                description: Naming places new copies. Existing copies never move.
                properties:
                  name:
                    description: Name defaults to digests of the source's namespace
                      and name.
                    type: string
                  namespace:
                    description: Namespace defaults to the name of the tenant's logical
                      cluster.
                    type: string
                  namespaceLabels:
                    additionalProperties:
                      type: string
                    description: NamespaceLabels are put on a namespace before its
                      first copy. The values are templates.
                    type: object
                type: object
              projection:
                description: Projection changes how the kind appears to tenants.
                properties:
                  categories:
                    description: Categories replaces the categories. An empty list
                      clears them.
                    items:
                      type: string
                    type: array
                  fields:
                    description: Fields hides parts of the kind from tenants.
                    properties:
                      exclude:
                        description: Exclude hides these, even if they are included.
                        items:
                          type: string
                        type: array
                      include:
                        description: Include hides all but these. If it names nothing
                          under spec, or under status, that stays whole.
                        items:
                          type: string
                        type: array
                    type: object
                  group:
                    description: Group replaces the API group.
                    type: string
                  kind:
                    description: Kind replaces the kind, and with it the singular,
                      plural and list kind.
                    type: string
                  plural:
                    description: Plural replaces the resource name.
                    type: string
                  printerColumns:
                    description: PrinterColumns replaces the columns that kubectl
                      get shows. An empty list clears them.
                    items:
                      description: CustomResourceColumnDefinition specifies a column
                        for server side printing.
                      properties:
                        description:
                          description: description is a human readable description
                            of this column.
                          type: string
                        format:
                          description: |-
                            format is an optional OpenAPI type definition for this column. The 'name' format is applied
                            to the primary identifier column to assist in clients identifying column is the resource name.
                            See https://github.com/OAI/OpenAPI-Specification/blob/master/versions/2.0.md#data-types for details.
                          type: string
                        jsonPath:
                          description: |-
                            jsonPath is a simple JSON path (i.e. with array notation) which is evaluated against
                            each custom resource to produce the value for this column.
                          type: string
                        name:
                          description: name is a human readable name for the column.
                          type: string
                        priority:
                          description: |-
                            priority is an integer defining the relative importance of this column compared to others. Lower
                            numbers are considered higher priority. Columns that may be omitted in limited space scenarios
                            should be given a priority greater than 0.
                          format: int32
                          type: integer
                        type:
                          description: |-
                            type is an OpenAPI type definition for this column.
                            See https://github.com/OAI/OpenAPI-Specification/blob/master/versions/2.0.md#data-types for details.
                          type: string
                      required:
                      - jsonPath
                      - name
                      - type
                      type: object
                    type: array
                  schema:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: Schema maps a dotted path, or "." for the whole object,
                      to an OpenAPI fragment that adds or tightens a field.
                    type: object
                  scope:
                    description: Scope replaces the scope.
                    enum:
                    - Cluster
                    - Namespaced
                    type: string
                  shortNames:
                    description: ShortNames replaces the short names. An empty list
                      clears them.
                    items:
                      type: string
                    type: array
                  version:
                    description: Version is the older way to rename the only version.
                    type: string
                  versions:
                    additionalProperties:
                      type: string
                    description: Versions maps the service cluster's version names
                      to the published ones.
                    type: object
                type: object
              propagation:
                description: Propagation limits the labels and annotations that are
                  copied, in either direction.
                properties:
                  annotations:
                    description: KeyFilter selects keys by prefix.
                    properties:
                      allow:
                        description: Allow, unless it is empty, lists the only prefixes
                          that are copied.
                        items:
                          type: string
                        type: array
                      deny:
                        description: Deny lists prefixes that are never copied.
                        items:
                          type: string
                        type: array
                    type: object
                  labels:
                    description: KeyFilter selects keys by prefix.
                    properties:
                      allow:
                        description: Allow, unless it is empty, lists the only prefixes
                          that are copied.
                        items:
                          type: string
                        type: array
                      deny:
                        description: Deny lists prefixes that are never copied.
                        items:
                          type: string
                        type: array
                    type: object
                  requests:
                    description: Requests are the keys of annotations that the operator
                      consumes. Each is moved from a source to its copy.
                    items:
                      type: string
                    type: array
                type: object
              quotas:
                description: Quotas limit how much each tenant can order.
                items:
                  description: Quota limits what each tenant has of the definition's
                    kind, across their namespaces.
                  properties:
                    amount:
                      description: Amount is a CEL expression on self and tenant that
                        yields what one object takes. The default is 1.
                      type: string
                    max:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Max is a number, a quantity, or a CEL expression
                        on tenant that yields one.
                      x-kubernetes-int-or-string: true
                    name:
                      description: Name is what tenants are told.
                      type: string
                  required:
                  - max
                  - name
                  type: object
                type: array
              references:
                description: References turn the names of a tenant's other objects
                  into the names of their copies.
                items:
                  description: ObjectReference is a field in which a tenant names
                    another of their objects.
                  properties:
                    definition:
                      description: Definition is the PublishedResource that offers
                        the kind which is named.
                      type: string
                    path:
                      description: Path is dotted, and passes through lists without
                        an index. Under status, names are turned back.
                      type: string
                  required:
                  - definition
                  - path
                  type: object
                type: array
              related:
                description: Related lists further objects, such as credentials, that
                  travel with each source.
                items:
                  description: RelatedResource describes objects that are copied along
                    with each source.
                  properties:
                    allowForeign:
                      description: |-
                        AllowForeign lets a primary name, through an entry of kcp origin, an object in the
                        service cluster that is not its tenant's own, such as one that the provider shares.
                      type: boolean
                    cleanup:
                      description: 'Cleanup is the older spelling of cleanupPolicy:
                        OnPrimaryDeletion.'
                      type: boolean
                    cleanupPolicy:
                      description: CleanupPolicy says when a copy of service origin
                        is deleted. The default is Orphan.
                      enum:
                      - Orphan
                      - OnPrimaryDeletion
                      - MatchOrigin
                      type: string
                    group:
                      description: Group is the original's API group.
                      type: string
                    identifier:
                      description: Identifier names the entry in annotations and messages.
                      type: string
                    identityHash:
                      description: IdentityHash is that of the APIExport which provides
                        the resource in kcp, if it is another one.
                      type: string
                    kind:
                      description: Kind is the older way to name ConfigMaps or Secrets.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    mutation:
                      description: Mutation rewrites the original on its way to the
                        copy.
                      properties:
                        spec:
                          description: Spec steps rewrite an object before it is copied.
                          items:
                            description: MutationStep is one change. Of delete, regex,
                              template and cel, the first that is set applies.
                            properties:
                              cel:
                                description: CELMutation sets a field to the value
                                  of a CEL expression.
                                properties:
                                  expression:
                                    description: |-
                                      Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                      In a status step it also sees related.
                                    type: string
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                required:
                                - expression
                                - path
                                type: object
                              delete:
                                description: DeleteMutation removes a field.
                                properties:
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                required:
                                - path
                                type: object
                              regex:
                                description: RegexMutation replaces every match in
                                  a field, read as a string.
                                properties:
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                  pattern:
                                    description: Pattern is a Go regular expression.
                                      If it is empty, the replacement is taken literally.
                                    type: string
                                  replacement:
                                    description: Replacement may name groups, as in
                                      ${1}.
                                    type: string
                                required:
                                - path
                                type: object
                              template:
                                description: TemplateMutation sets a field to the
                                  output of a Go template.
                                properties:
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                  template:
                                    description: |-
                                      Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                      .ClusterName and .ClusterPath. In a status step it also sees .Related.
                                    type: string
                                required:
                                - path
                                - template
                                type: object
                              when:
                                description: When is a CEL condition on what an expression
                                  sees. The step is skipped unless it is true.
                                type: string
                            type: object
                          type: array
                        status:
                          description: Status steps rewrite a status before it is
                            carried over. Their paths start with "status".
                          items:
                            description: MutationStep is one change. Of delete, regex,
                              template and cel, the first that is set applies.
                            properties:
                              cel:
                                description: CELMutation sets a field to the value
                                  of a CEL expression.
                                properties:
                                  expression:
                                    description: |-
                                      Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                      In a status step it also sees related.
                                    type: string
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                required:
                                - expression
                                - path
                                type: object
                              delete:
                                description: DeleteMutation removes a field.
                                properties:
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                required:
                                - path
                                type: object
                              regex:
                                description: RegexMutation replaces every match in
                                  a field, read as a string.
                                properties:
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                  pattern:
                                    description: Pattern is a Go regular expression.
                                      If it is empty, the replacement is taken literally.
                                    type: string
                                  replacement:
                                    description: Replacement may name groups, as in
                                      ${1}.
                                    type: string
                                required:
                                - path
                                type: object
                              template:
                                description: TemplateMutation sets a field to the
                                  output of a Go template.
                                properties:
                                  path:
                                    description: Path is dotted, as in spec.items.0.name.
                                    type: string
                                  template:
                                    description: |-
                                      Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                      .ClusterName and .ClusterPath. In a status step it also sees .Related.
                                    type: string
                                required:
                                - path
                                - template
                                type: object
                              when:
                                description: When is a CEL condition on what an expression
                                  sees. The step is skipped unless it is true.
                                type: string
                            type: object
                          type: array
                      type: object
                    object:
                      description: Object finds the originals and names their copies.
                      properties:
                        namespace:
                          description: Namespace defaults to the namespaces of the
                            source and its copy.
                          properties:
                            reference:
                              description: ReferenceLocator reads names from the primary
                                object on each side.
                              properties:
                                path:
                                  description: Path is dotted. spec.items.#.name yields
                                    several names.
                                  type: string
                                regex:
                                  description: Regex rewrites each name.
                                  properties:
                                    pattern:
                                      description: Pattern is a Go regular expression.
                                        If it is empty, the replacement is taken literally.
                                      type: string
                                    replacement:
                                      description: Replacement may name groups, as
                                        in ${1}.
                                      type: string
                                  type: object
                              required:
                              - path
                              type: object
                            selector:
                              description: SelectorLocator finds originals by label.
                                Keys and values of matchLabels may be templates.
                              properties:
                                matchExpressions:
                                  description: matchExpressions is a list of label
                                    selector requirements. The requirements are ANDed.
                                  items:
                                    description: |-
                                      A label selector requirement is a selector that contains values, a key, and an operator that
                                      relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the
                                          selector applies to.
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
                                rewrite:
                                  description: Rewrite turns an original's name into
                                    its copy's.
                                  properties:
                                    regex:
                                      description: Regex replaces every match in a
                                        name.
                                      properties:
                                        pattern:
                                          description: Pattern is a Go regular expression.
                                            If it is empty, the replacement is taken
                                            literally.
                                          type: string
                                        replacement:
                                          description: Replacement may name groups,
                                            as in ${1}.
                                          type: string
                                      type: object
                                    template:
                                      description: Template yields a name.
                                      properties:
                                        template:
                                          description: Template is a Go template.
                                          type: string
                                      type: object
                                  type: object
                              required:
                              - rewrite
                              type: object
                              x-kubernetes-map-type: atomic
                            template:
                              description: Template yields a name.
                              properties:
                                template:
                                  description: Template is a Go template.
                                  type: string
                              type: object
                          type: object
                        reference:
                          description: ReferenceLocator reads names from the primary
                            object on each side.
                          properties:
                            path:
                              description: Path is dotted. spec.items.#.name yields
                                several names.
                              type: string
                            regex:
                              description: Regex rewrites each name.
                              properties:
                                pattern:
                                  description: Pattern is a Go regular expression.
                                    If it is empty, the replacement is taken literally.
                                  type: string
                                replacement:
                                  description: Replacement may name groups, as in
                                    ${1}.
                                  type: string
                              type: object
                          required:
                          - path
                          type: object
                        selector:
                          description: SelectorLocator finds originals by label. Keys
                            and values of matchLabels may be templates.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                            rewrite:
                              description: Rewrite turns an original's name into its
                                copy's.
                              properties:
                                regex:
                                  description: Regex replaces every match in a name.
                                  properties:
                                    pattern:
                                      description: Pattern is a Go regular expression.
                                        If it is empty, the replacement is taken literally.
                                      type: string
                                    replacement:
                                      description: Replacement may name groups, as
                                        in ${1}.
                                      type: string
                                  type: object
                                template:
                                  description: Template yields a name.
                                  properties:
                                    template:
                                      description: Template is a Go template.
                                      type: string
                                  type: object
                              type: object
                          required:
                          - rewrite
                          type: object
                          x-kubernetes-map-type: atomic
                        template:
                          description: Template yields a name.
                          properties:
                            template:
                              description: Template is a Go template.
                              type: string
                          type: object
                      type: object
                    origin:
                      description: Origin is the side that holds the original.
                      enum:
                      - service
                      - tenant
                      - kcp
                      type: string
                    projection:
                      description: Projection gives the copy another resource than
                        the original's.
                      properties:
                        group:
                          type: string
                        resource:
                          type: string
                        version:
                          type: string
                      type: object
                    required:
                      description: Required makes a primary wait until the original
                        that it names exists in kcp and has been copied.
                      type: boolean
                    resource:
                      description: Resource is the original's plural name.
                      type: string
                    statusOnly:
                      description: StatusOnly makes no copy of an object of service
                        origin. It is only there for status mutations to read.
                      type: boolean
                    syncStatus:
                      description: SyncStatus writes the original's status to the
                        copy.
                      type: boolean
                    version:
                      description: Version is the original's API version.
                      type: string
                    watch:
                      description: 'Watch has no effect: related objects are always
                        watched.'
                      properties:
                        byOwner:
                          description: WatchByOwner has no settings.
                          type: object
                        bySelector:
                          description: |-
                            A label selector is a label query over a set of resources. The result of matchLabels and
                            matchExpressions are ANDed. An empty label selector matches all objects. A null
                            label selector matches no objects.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of byOwner and bySelector
                        rule: has(self.byOwner) != has(self.bySelector)
                  required:
                  - identifier
                  - object
                  - origin
                  type: object
                  x-kubernetes-validations:
                  - message: set either kind, or version and resource
                    rule: has(self.kind) != (has(self.version) || has(self.resource))
                  - message: version and resource must be set together
                    rule: has(self.version) == has(self.resource)
                  - message: group needs version and resource
                    rule: '!has(self.group) || (has(self.version) && has(self.resource))'
                  - message: identityHash needs group, version and resource
                    rule: '!has(self.identityHash) || (has(self.group) && has(self.version)
                      && has(self.resource))'
                  - message: syncStatus with origin service needs watch
                    rule: '!(self.origin == ''service'' && has(self.syncStatus) &&
                      self.syncStatus) || has(self.watch)'
                  - message: 'cleanup: true contradicts cleanupPolicy: Orphan'
                    rule: '!(has(self.cleanup) && self.cleanup && has(self.cleanupPolicy)
                      && self.cleanupPolicy == ''Orphan'')'
                type: array
              resource:
                description: Resource is the kind in the service cluster.
                properties:
                  apiGroup:
                    description: APIGroup is empty for the core group.
                    type: string
                  kind:
                    description: Kind is the kind's name, such as Database.
                    type: string
                  version:
                    description: Version is the older spelling of a single entry in
                      versions.
                    type: string
                  versions:
                    description: Versions are the versions to publish. Empty means
                      all.
                    items:
                      type: string
                    type: array
                required:
                - apiGroup
                - kind
                type: object
              rollout:
                description: Rollout bounds how fast changed rules reach the copies
                  that exist.
                properties:
                  firstTenants:
                    description: FirstTenants go before all others. Each is a workspace's
                      logical cluster, or the name of a TenantCluster.
                    items:
                      type: string
                    type: array
                  halt:
                    description: Halt stops the rollout for as long as it is set.
                    enum:
                    - Now
                    - AfterFirst
                    type: string
                  interval:
                    description: Interval is the least time between two copies, such
                      as 30s. The default is none.
                    type: string
                type: object
              schemaUpdates:
                description: SchemaUpdates decides when a changed schema reaches tenants.
                  The default is Always.
                enum:
                - Always
                - HoldBreaking
                - HoldNewFields
                type: string
              synchronization:
                description: Synchronization tunes or stops the copying. Absent means
                  on.
                properties:
                  deletion:
                    description: Deletion decides the fate of a copy whose source
                      is deleted. The default is Delete.
                    enum:
                    - Delete
                    - Retain
                    type: string
                  drift:
                    description: Drift decides the fate of a copied field that is
                      edited on the copy. The default is Keep.
                    enum:
                    - Keep
                    - Correct
                    type: string
                  enabled:
                    description: Enabled set to false publishes the API and copies
                      nothing.
                    type: boolean
                  listKeys:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: |-
                      ListKeys names, by the dotted path of a list, the fields that tell its items apart.
                      It is for lists to which the CRD gives no keys.
                    type: object
                  missingCopy:
                    description: MissingCopy decides what follows when a copy vanishes
                      and its source stays. The default is Recreate.
                    enum:
                    - Recreate
                    - Hold
                    type: string
                required:
                - enabled
                type: object
            required:
            - resource
            type: object
          status:
            default:
              observedGeneration: -1
            description: The default keeps kstatus from calling a definition current
              before an agent has seen it.
            properties:
              agent:
                description: Agent is the namespace and name of the agent that wrote
                  this status, or of the first of Agents.
                type: string
              agents:
                description: Agents has a report from each agent, if they split the
                  tenants. The other fields then sum these up.
                items:
                  description: |-
                    AgentStatus is the report of one of the agents that split a definition's tenants.
                    Its fields are those of the whole status, for this agent's tenants alone.
                  properties:
                    bindings:
                      description: Bindings counts the tenants' APIBindings.
                      properties:
                        lagging:
                          description: Lagging bindings have an old schema of the
                            kind, or none.
                          format: int32
                          type: integer
                        missingClaims:
                          description: MissingClaims is the number of those that have
                            not accepted a claim which the definition needs.
                          format: int32
                          type: integer
                        problems:
                          description: Problems names the first five of either sort.
                          items:
                            description: BindingProblem says how one APIBinding falls
                              short.
                            properties:
                              cluster:
                                description: Cluster is the tenant's logical cluster.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                            required:
                            - cluster
                            - message
                            - name
                            type: object
                          type: array
                        total:
                          format: int32
                          type: integer
                      required:
                      - lagging
                      - missingClaims
                      - total
                      type: object
                    conditions:
                      items:
                        description: Condition contains details for one aspect of
                          the current state of this API Resource.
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
                            description: status of the condition, one of True, False,
                              Unknown.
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
                    endpoints:
                      description: Endpoints are the URLs in its slice.
                      items:
                        type: string
                      type: array
                    failures:
                      items:
                        description: ObjectFailure says why one source does not sync.
                        properties:
                          cluster:
                            description: Cluster is the tenant's logical cluster.
                            type: string
                          message:
                            type: string
                          name:
                            type: string
                          namespace:
                            type: string
                          since:
                            format: date-time
                            type: string
                        required:
                        - cluster
                        - message
                        - name
                        - since
                        type: object
                      type: array
                    firstTenantsDone:
                      description: FirstTenantsDone is set once those of the rollout's
                        first tenants that are this agent's hold up nobody.
                      type: boolean
                    name:
                      description: Name is the agent's namespace and name.
                      type: string
                    objects:
                      description: ObjectCounts counts a definition's objects by state.
                      properties:
                        failing:
                          description: Failing sources are being retried.
                          format: int32
                          type: integer
                        missing:
                          description: Missing copies have vanished, and missingCopy
                            keeps them from being made again.
                          format: int32
                          type: integer
                        orphans:
                          description: Orphans are copies whose source is gone. The
                            agent never deletes them.
                          format: int32
                          type: integer
                        paused:
                          description: Paused copies are not being written.
                          format: int32
                          type: integer
                        retained:
                          description: Retained copies were kept on purpose when their
                            source was deleted.
                          format: int32
                          type: integer
                        suspended:
                          description: Suspended sources are those of a suspended
                            tenant.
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
                      format: int64
                      type: integer
                    resourceSchemaName:
                      type: string
                    rollout:
                      description: RolloutStatus says how far the rules have got.
                      properties:
                        pending:
                          description: Pending copies wait for their turn.
                          format: int32
                          type: integer
                        updated:
                          description: Updated copies are as the rules would have
                            them.
                          format: int32
                          type: integer
                      required:
                      - pending
                      - updated
                      type: object
                    runningGeneration:
                      format: int64
                      type: integer
                    serves:
                      description: Serves says which tenants are the agent's.
                      properties:
                        definitionSelector:
                          description: DefinitionSelector is its --published-resource-selector.
                          type: string
                        partition:
                          description: Partition is that of its APIExportEndpointSlice.
                            Without one it serves every shard.
                          type: string
                        tenantClusterSelector:
                          description: TenantClusterSelector is its --tenant-cluster-selector.
                            Without one it serves them all.
                          type: string
                        tenantClusters:
                          description: TenantClusters is set if it serves the plain
                            clusters that are registered in its namespace.
                          type: boolean
                        workspaces:
                          description: Workspaces is set if it serves a kcp.
                          type: boolean
                      type: object
                    suspendedTenants:
                      items:
                        type: string
                      type: array
                    waiting:
                      items:
                        description: WaitingObject says what one of a tenant's objects
                          waits for.
                        properties:
                          cluster:
                            description: Cluster is the tenant's logical cluster.
                            type: string
                          message:
                            type: string
                          name:
                            type: string
                          namespace:
                            type: string
                          resource:
                            description: Resource is set for a related original, and
                              empty for a source.
                            type: string
                          since:
                            format: date-time
                            type: string
                        required:
                        - cluster
                        - message
                        - name
                        - since
                        type: object
                      type: array
                    warnings:
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  - serves
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              bindings:
                description: Bindings says how many tenants have bound the kind, and
                  which of them fall short.
                properties:
                  lagging:
                    description: Lagging bindings have an old schema of the kind,
                      or none.
                    format: int32
                    type: integer
                  missingClaims:
                    description: MissingClaims is the number of those that have not
                      accepted a claim which the definition needs.
                    format: int32
                    type: integer
                  problems:
                    description: Problems names the first five of either sort.
                    items:
                      description: BindingProblem says how one APIBinding falls short.
                      properties:
                        cluster:
                          description: Cluster is the tenant's logical cluster.
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                      required:
                      - cluster
                      - message
                      - name
                      type: object
                    type: array
                  total:
                    format: int32
                    type: integer
                required:
                - lagging
                - missingClaims
                - total
                type: object
              conditions:
                description: |-
                  Conditions are Valid, Published, Syncing, Ready and ObjectsSynced, and Stalled while only an edit can help.
                  With spec.rollout there is also RolledOut.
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
              exportIdentity:
                description: |-
                  ExportIdentity is the identity hash of the APIExport for which the copies were made.
                  Clear it to accept another.
                type: string
              failures:
                description: Failures are the ten objects that have been failing longest.
                items:
                  description: ObjectFailure says why one source does not sync.
                  properties:
                    cluster:
                      description: Cluster is the tenant's logical cluster.
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    since:
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - message
                  - name
                  - since
                  type: object
                type: array
              lastValid:
                description: LastValid is what an agent resumes if it starts during
                  an invalid edit.
                properties:
                  generation:
                    format: int64
                    type: integer
                  spec:
                    description: PublishedResourceSpec says what is offered and how
                      it is copied.
                    properties:
                      approvedSchema:
                        description: ApprovedSchema is the name of a held schema that
                          may be published.
                        type: string
                      enableWorkspacePaths:
                        description: EnableWorkspacePaths gives templates .ClusterPath
                          and notes the path on each copy.
                        type: boolean
                      feedback:
                        description: Feedback tells tenants more of what becomes of
                          their objects.
                        properties:
                          admissionMessages:
                            description: AdmissionMessages passes on the words with
                              which the service cluster refuses a copy.
                            type: boolean
                          condition:
                            description: Condition is the type of a condition that
                              is true while an object's latest generation is on its
                              copy.
                            type: string
                          events:
                            description: Events relays the events of each copy to
                              its source.
                            properties:
                              types:
                                description: Types are the types to relay. The default
                                  is Warning.
                                items:
                                  enum:
                                  - Normal
                                  - Warning
                                  type: string
                                type: array
                            type: object
                        type: object
                      filter:
                        description: Filter limits which of the tenants' objects are
                          copied.
                        properties:
                          namespace:
                            description: Namespace matches the labels of the source's
                              namespace.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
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
                          resource:
                            description: Resource matches the source's labels.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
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
                        type: object
                      mutation:
                        description: Mutation rewrites content on its way down and
                          status on its way back.
                        properties:
                          spec:
                            description: Spec steps rewrite an object before it is
                              copied.
                            items:
                              description: MutationStep is one change. Of delete,
                                regex, template and cel, the first that is set applies.
                              properties:
                                cel:
                                  description: CELMutation sets a field to the value
                                    of a CEL expression.
                                  properties:
                                    expression:
                                      description: |-
                                        Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                        In a status step it also sees related.
                                      type: string
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                  required:
                                  - expression
                                  - path
                                  type: object
                                delete:
                                  description: DeleteMutation removes a field.
                                  properties:
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                  required:
                                  - path
                                  type: object
                                regex:
                                  description: RegexMutation replaces every match
                                    in a field, read as a string.
                                  properties:
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                    pattern:
                                      description: Pattern is a Go regular expression.
                                        If it is empty, the replacement is taken literally.
                                      type: string
                                    replacement:
                                      description: Replacement may name groups, as
                                        in ${1}.
                                      type: string
                                  required:
                                  - path
                                  type: object
                                template:
                                  description: TemplateMutation sets a field to the
                                    output of a Go template.
                                  properties:
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                    template:
                                      description: |-
                                        Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                        .ClusterName and .ClusterPath. In a status step it also sees .Related.
                                      type: string
                                  required:
                                  - path
                                  - template
                                  type: object
                                when:
                                  description: When is a CEL condition on what an
                                    expression sees. The step is skipped unless it
                                    is true.
                                  type: string
                              type: object
                            type: array
                          status:
                            description: Status steps rewrite a status before it is
                              carried over. Their paths start with "status".
                            items:
                              description: MutationStep is one change. Of delete,
                                regex, template and cel, the first that is set applies.
                              properties:
                                cel:
                                  description: CELMutation sets a field to the value
                                    of a CEL expression.
                                  properties:
                                    expression:
                                      description: |-
                                        Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                        In a status step it also sees related.
                                      type: string
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                  required:
                                  - expression
                                  - path
                                  type: object
                                delete:
                                  description: DeleteMutation removes a field.
                                  properties:
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                  required:
                                  - path
                                  type: object
                                regex:
                                  description: RegexMutation replaces every match
                                    in a field, read as a string.
                                  properties:
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                    pattern:
                                      description: Pattern is a Go regular expression.
                                        If it is empty, the replacement is taken literally.
                                      type: string
                                    replacement:
                                      description: Replacement may name groups, as
                                        in ${1}.
                                      type: string
                                  required:
                                  - path
                                  type: object
                                template:
                                  description: TemplateMutation sets a field to the
                                    output of a Go template.
                                  properties:
                                    path:
                                      description: Path is dotted, as in spec.items.0.name.
                                      type: string
                                    template:
                                      description: |-
                                        Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                        .ClusterName and .ClusterPath. In a status step it also sees .Related.
                                      type: string
                                  required:
                                  - path
                                  - template
                                  type: object
                                when:
                                  description: When is a CEL condition on what an
                                    expression sees. The step is skipped unless it
                                    is true.
                                  type: string
                              type: object
                            type: array
                        type: object
                      namespaces:
                        description: Namespaces seeds and removes the namespaces that
                          the agent makes for copies.
                        properties:
                          removeEmpty:
                            description: RemoveEmpty deletes each once it holds no
                              copy, volume claim, pod or custom resource.
                            type: boolean
                          seed:
                            description: Seed lists objects that are created in each
                              before its first copy. Their strings are templates.
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                      naming:
                        description: Naming places new copies. Existing copies never
                          move.
                        properties:
                          name:
                            description: Name defaults to digests of the source's
                              namespace and name.
                            type: string
                          namespace:
                            description: Namespace defaults to the name of the tenant's
                              logical cluster.
                            type: string
                          namespaceLabels:
                            additionalProperties:
                              type: string
                            description: NamespaceLabels are put on a namespace before
                              its first copy. The values are templates.
                            type: object
                        type: object
                      projection:
                        description: Projection changes how the kind appears to tenants.
                        properties:
                          categories:
                            description: Categories replaces the categories. An empty
                              list clears them.
                            items:
                              type: string
                            type: array
                          fields:
                            description: Fields hides parts of the kind from tenants.
                            properties:
                              exclude:
                                description: Exclude hides these, even if they are
                                  included.
                                items:
                                  type: string
                                type: array
                              include:
                                description: Include hides all but these. If it names
                                  nothing under spec, or under status, that stays
                                  whole.
                                items:
                                  type: string
                                type: array
                            type: object
                          group:
                            description: Group replaces the API group.
                            type: string
                          kind:
                            description: Kind replaces the kind, and with it the singular,
                              plural and list kind.
                            type: string
                          plural:
                            description: Plural replaces the resource name.
                            type: string
                          printerColumns:
                            description: PrinterColumns replaces the columns that
                              kubectl get shows. An empty list clears them.
                            items:
                              description: CustomResourceColumnDefinition specifies
                                a column for server side printing.
                              properties:
                                description:
                                  description: description is a human readable description
                                    of this column.
                                  type: string
                                format:
                                  description: |-
                                    format is an optional OpenAPI type definition for this column. The 'name' format is applied
                                    to the primary identifier column to assist in clients identifying column is the resource name.
                                    See https://github.com/OAI/OpenAPI-Specification/blob/master/versions/2.0.md#data-types for details.
                                  type: string
                                jsonPath:
                                  description: |-
                                    jsonPath is a simple JSON path (i.e. with array notation) which is evaluated against
                                    each custom resource to produce the value for this column.
                                  type: string
                                name:
                                  description: name is a human readable name for the
                                    column.
                                  type: string
                                priority:
                                  description: |-
                                    priority is an integer defining the relative importance of this column compared to others. Lower
                                    numbers are considered higher priority. Columns that may be omitted in limited space scenarios
                                    should be given a priority greater than 0.
                                  format: int32
                                  type: integer
                                type:
                                  description: |-
                                    type is an OpenAPI type definition for this column.
                                    See https://github.com/OAI/OpenAPI-Specification/blob/master/versions/2.0.md#data-types for details.
                                  type: string
                              required:
                              - jsonPath
                              - name
                              - type
                              type: object
                            type: array
                          schema:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: Schema maps a dotted path, or "." for the
                              whole object, to an OpenAPI fragment that adds or tightens
                              a field.
                            type: object
                          scope:
                            description: Scope replaces the scope.
                            enum:
                            - Cluster
                            - Namespaced
                            type: string
                          shortNames:
                            description: ShortNames replaces the short names. An empty
                              list clears them.
                            items:
                              type: string
                            type: array
                          version:
                            description: Version is the older way to rename the only
                              version.
                            type: string
                          versions:
                            additionalProperties:
                              type: string
                            description: Versions maps the service cluster's version
                              names to the published ones.
                            type: object
                        type: object
                      propagation:
                        description: Propagation limits the labels and annotations
                          that are copied, in either direction.
                        properties:
                          annotations:
                            description: KeyFilter selects keys by prefix.
                            properties:
                              allow:
                                description: Allow, unless it is empty, lists the
                                  only prefixes that are copied.
                                items:
                                  type: string
                                type: array
                              deny:
                                description: Deny lists prefixes that are never copied.
                                items:
                                  type: string
                                type: array
                            type: object
                          labels:
                            description: KeyFilter selects keys by prefix.
                            properties:
                              allow:
                                description: Allow, unless it is empty, lists the
                                  only prefixes that are copied.
                                items:
                                  type: string
                                type: array
                              deny:
                                description: Deny lists prefixes that are never copied.
                                items:
                                  type: string
                                type: array
                            type: object
                          requests:
                            description: Requests are the keys of annotations that
                              the operator consumes. Each is moved from a source to
                              its copy.
                            items:
                              type: string
                            type: array
                        type: object
                      quotas:
                        description: Quotas limit how much each tenant can order.
                        items:
                          description: Quota limits what each tenant has of the definition's
                            kind, across their namespaces.
                          properties:
                            amount:
                              description: Amount is a CEL expression on self and
                                tenant that yields what one object takes. The default
                                is 1.
                              type: string
                            max:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Max is a number, a quantity, or a CEL expression
                                on tenant that yields one.
                              x-kubernetes-int-or-string: true
                            name:
                              description: Name is what tenants are told.
                              type: string
                          required:
                          - max
                          - name
                          type: object
                        type: array
                      references:
                        description: References turn the names of a tenant's other
                          objects into the names of their copies.
                        items:
                          description: ObjectReference is a field in which a tenant
                            names another of their objects.
                          properties:
                            definition:
                              description: Definition is the PublishedResource that
                                offers the kind which is named.
                              type: string
                            path:
                              description: Path is dotted, and passes through lists
                                without an index. Under status, names are turned back.
                              type: string
                          required:
                          - definition
                          - path
                          type: object
                        type: array
                      related:
                        description: Related lists further objects, such as credentials,
                          that travel with each source.
                        items:
                          description: RelatedResource describes objects that are
                            copied along with each source.
                          properties:
                            allowForeign:
                              description: |-
                                AllowForeign lets a primary name, through an entry of kcp origin, an object in the
                                service cluster that is not its tenant's own, such as one that the provider shares.
                              type: boolean
                            cleanup:
                              description: 'Cleanup is the older spelling of cleanupPolicy:
                                OnPrimaryDeletion.'
                              type: boolean
                            cleanupPolicy:
                              description: CleanupPolicy says when a copy of service
                                origin is deleted. The default is Orphan.
                              enum:
                              - Orphan
                              - OnPrimaryDeletion
                              - MatchOrigin
                              type: string
                            group:
                              description: Group is the original's API group.
                              type: string
                            identifier:
                              description: Identifier names the entry in annotations
                                and messages.
                              type: string
                            identityHash:
                              description: IdentityHash is that of the APIExport which
                                provides the resource in kcp, if it is another one.
                              type: string
                            kind:
                              description: Kind is the older way to name ConfigMaps
                                or Secrets.
                              enum:
                              - ConfigMap
                              - Secret
                              type: string
                            mutation:
                              description: Mutation rewrites the original on its way
                                to the copy.
                              properties:
                                spec:
                                  description: Spec steps rewrite an object before
                                    it is copied.
                                  items:
                                    description: MutationStep is one change. Of delete,
                                      regex, template and cel, the first that is set
                                      applies.
                                    properties:
                                      cel:
                                        description: CELMutation sets a field to the
                                          value of a CEL expression.
                                        properties:
                                          expression:
                                            description: |-
                                              Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                              In a status step it also sees related.
                                            type: string
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                        required:
                                        - expression
                                        - path
                                        type: object
                                      delete:
                                        description: DeleteMutation removes a field.
                                        properties:
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      regex:
                                        description: RegexMutation replaces every
                                          match in a field, read as a string.
                                        properties:
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                          pattern:
                                            description: Pattern is a Go regular expression.
                                              If it is empty, the replacement is taken
                                              literally.
                                            type: string
                                          replacement:
                                            description: Replacement may name groups,
                                              as in ${1}.
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      template:
                                        description: TemplateMutation sets a field
                                          to the output of a Go template.
                                        properties:
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                          template:
                                            description: |-
                                              Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                              .ClusterName and .ClusterPath. In a status step it also sees .Related.
                                            type: string
                                        required:
                                        - path
                                        - template
                                        type: object
                                      when:
                                        description: When is a CEL condition on what
                                          an expression sees. The step is skipped
                                          unless it is true.
                                        type: string
                                    type: object
                                  type: array
                                status:
                                  description: Status steps rewrite a status before
                                    it is carried over. Their paths start with "status".
                                  items:
                                    description: MutationStep is one change. Of delete,
                                      regex, template and cel, the first that is set
                                      applies.
                                    properties:
                                      cel:
                                        description: CELMutation sets a field to the
                                          value of a CEL expression.
                                        properties:
                                          expression:
                                            description: |-
                                              Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
                                              In a status step it also sees related.
                                            type: string
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                        required:
                                        - expression
                                        - path
                                        type: object
                                      delete:
                                        description: DeleteMutation removes a field.
                                        properties:
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      regex:
                                        description: RegexMutation replaces every
                                          match in a field, read as a string.
                                        properties:
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                          pattern:
                                            description: Pattern is a Go regular expression.
                                              If it is empty, the replacement is taken
                                              literally.
                                            type: string
                                          replacement:
                                            description: Replacement may name groups,
                                              as in ${1}.
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      template:
                                        description: TemplateMutation sets a field
                                          to the output of a Go template.
                                        properties:
                                          path:
                                            description: Path is dotted, as in spec.items.0.name.
                                            type: string
                                          template:
                                            description: |-
                                              Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
                                              .ClusterName and .ClusterPath. In a status step it also sees .Related.
                                            type: string
                                        required:
                                        - path
                                        - template
                                        type: object
                                      when:
                                        description: When is a CEL condition on what
                                          an expression sees. The step is skipped
                                          unless it is true.
                                        type: string
                                    type: object
                                  type: array
                              type: object
                            object:
                              description: Object finds the originals and names their
                                copies.
                              properties:
                                namespace:
                                  description: Namespace defaults to the namespaces
                                    of the source and its copy.
                                  properties:
                                    reference:
                                      description: ReferenceLocator reads names from
                                        the primary object on each side.
                                      properties:
                                        path:
                                          description: Path is dotted. spec.items.#.name
                                            yields several names.
                                          type: string
                                        regex:
                                          description: Regex rewrites each name.
                                          properties:
                                            pattern:
                                              description: Pattern is a Go regular
                                                expression. If it is empty, the replacement
                                                is taken literally.
                                              type: string
                                            replacement:
                                              description: Replacement may name groups,
                                                as in ${1}.
                                              type: string
                                          type: object
                                      required:
                                      - path
                                      type: object
                                    selector:
                                      description: SelectorLocator finds originals
                                        by label. Keys and values of matchLabels may
                                        be templates.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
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
                                        rewrite:
                                          description: Rewrite turns an original's
                                            name into its copy's.
                                          properties:
                                            regex:
                                              description: Regex replaces every match
                                                in a name.
                                              properties:
                                                pattern:
                                                  description: Pattern is a Go regular
                                                    expression. If it is empty, the
                                                    replacement is taken literally.
                                                  type: string
                                                replacement:
                                                  description: Replacement may name
                                                    groups, as in ${1}.
                                                  type: string
                                              type: object
                                            template:
                                              description: Template yields a name.
                                              properties:
                                                template:
                                                  description: Template is a Go template.
                                                  type: string
                                              type: object
                                          type: object
                                      required:
                                      - rewrite
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    template:
                                      description: Template yields a name.
                                      properties:
                                        template:
                                          description: Template is a Go template.
                                          type: string
                                      type: object
                                  type: object
                                reference:
                                  description: ReferenceLocator reads names from the
                                    primary object on each side.
                                  properties:
                                    path:
                                      description: Path is dotted. spec.items.#.name
                                        yields several names.
                                      type: string
                                    regex:
                                      description: Regex rewrites each name.
                                      properties:
                                        pattern:
                                          description: Pattern is a Go regular expression.
                                            If it is empty, the replacement is taken
                                            literally.
                                          type: string
                                        replacement:
                                          description: Replacement may name groups,
                                            as in ${1}.
                                          type: string
                                      type: object
                                  required:
                                  - path
                                  type: object
                                selector:
                                  description: SelectorLocator finds originals by
                                    label. Keys and values of matchLabels may be templates.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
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
                                    rewrite:
                                      description: Rewrite turns an original's name
                                        into its copy's.
                                      properties:
                                        regex:
                                          description: Regex replaces every match
                                            in a name.
                                          properties:
                                            pattern:
                                              description: Pattern is a Go regular
                                                expression. If it is empty, the replacement
                                                is taken literally.
                                              type: string
                                            replacement:
                                              description: Replacement may name groups,
                                                as in ${1}.
                                              type: string
                                          type: object
                                        template:
                                          description: Template yields a name.
                                          properties:
                                            template:
                                              description: Template is a Go template.
                                              type: string
                                          type: object
                                      type: object
                                  required:
                                  - rewrite
                                  type: object
                                  x-kubernetes-map-type: atomic
                                template:
                                  description: Template yields a name.
                                  properties:
                                    template:
                                      description: Template is a Go template.
                                      type: string
                                  type: object
                              type: object
                            origin:
                              description: Origin is the side that holds the original.
                              enum:
                              - service
                              - tenant
                              - kcp
                              type: string
                            projection:
                              description: Projection gives the copy another resource
                                than the original's.
                              properties:
                                group:
                                  type: string
                                resource:
                                  type: string
                                version:
                                  type: string
                              type: object
                            required:
                              description: Required makes a primary wait until the
                                original that it names exists in kcp and has been
                                copied.
                              type: boolean
                            resource:
                              description: Resource is the original's plural name.
                              type: string
                            statusOnly:
                              description: StatusOnly makes no copy of an object of
                                service origin. It is only there for status mutations
                                to read.
                              type: boolean
                            syncStatus:
                              description: SyncStatus writes the original's status
                                to the copy.
                              type: boolean
                            version:
                              description: Version is the original's API version.
                              type: string
                            watch:
                              description: 'Watch has no effect: related objects are
                                always watched.'
                              properties:
                                byOwner:
                                  description: WatchByOwner has no settings.
                                  type: object
                                bySelector:
                                  description: |-
                                    A label selector is a label query over a set of resources. The result of matchLabels and
                                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                                    label selector matches no objects.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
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
                              type: object
                              x-kubernetes-validations:
                              - message: set exactly one of byOwner and bySelector
                                rule: has(self.byOwner) != has(self.bySelector)
                          required:
                          - identifier
                          - object
                          - origin
                          type: object
                          x-kubernetes-validations:
                          - message: set either kind, or version and resource
                            rule: has(self.kind) != (has(self.version) || has(self.resource))
                          - message: version and resource must be set together
                            rule: has(self.version) == has(self.resource)
                          - message: group needs version and resource
                            rule: '!has(self.group) || (has(self.version) && has(self.resource))'
                          - message: identityHash needs group, version and resource
                            rule: '!has(self.identityHash) || (has(self.group) &&
                              has(self.version) && has(self.resource))'
                          - message: syncStatus with origin service needs watch
                            rule: '!(self.origin == ''service'' && has(self.syncStatus)
                              && self.syncStatus) || has(self.watch)'
                          - message: 'cleanup: true contradicts cleanupPolicy: Orphan'
                            rule: '!(has(self.cleanup) && self.cleanup && has(self.cleanupPolicy)
                              && self.cleanupPolicy == ''Orphan'')'
                        type: array
                      resource:
                        description: Resource is the kind in the service cluster.
                        properties:
                          apiGroup:
                            description: APIGroup is empty for the core group.
                            type: string
                          kind:
                            description: Kind is the kind's name, such as Database.
                            type: string
                          version:
                            description: Version is the older spelling of a single
                              entry in versions.
                            type: string
                          versions:
                            description: Versions are the versions to publish. Empty
                              means all.
                            items:
                              type: string
                            type: array
                        required:
                        - apiGroup
                        - kind
                        type: object
                      rollout:
                        description: Rollout bounds how fast changed rules reach the
                          copies that exist.
                        properties:
                          firstTenants:
                            description: FirstTenants go before all others. Each is
                              a workspace's logical cluster, or the name of a TenantCluster.
                            items:
                              type: string
                            type: array
                          halt:
                            description: Halt stops the rollout for as long as it
                              is set.
                            enum:
                            - Now
                            - AfterFirst
                            type: string
                          interval:
                            description: Interval is the least time between two copies,
                              such as 30s. The default is none.
                            type: string
                        type: object
                      schemaUpdates:
                        description: SchemaUpdates decides when a changed schema reaches
                          tenants. The default is Always.
                        enum:
                        - Always
                        - HoldBreaking
                        - HoldNewFields
                        type: string
                      synchronization:
                        description: Synchronization tunes or stops the copying. Absent
                          means on.
                        properties:
                          deletion:
                            description: Deletion decides the fate of a copy whose
                              source is deleted. The default is Delete.
                            enum:
                            - Delete
                            - Retain
                            type: string
                          drift:
                            description: Drift decides the fate of a copied field
                              that is edited on the copy. The default is Keep.
                            enum:
                            - Keep
                            - Correct
                            type: string
                          enabled:
                            description: Enabled set to false publishes the API and
                              copies nothing.
                            type: boolean
                          listKeys:
                            additionalProperties:
                              items:
                                type: string
                              type: array
                            description: |-
                              ListKeys names, by the dotted path of a list, the fields that tell its items apart.
                              It is for lists to which the CRD gives no keys.
                            type: object
                          missingCopy:
                            description: MissingCopy decides what follows when a copy
                              vanishes and its source stays. The default is Recreate.
                            enum:
                            - Recreate
                            - Hold
                            type: string
                        required:
                        - enabled
                        type: object
                    required:
                    - resource
                    type: object
                required:
                - generation
                - spec
                type: object
              listing:
                description: Listing is there only while `syncvisor status --all`
                  runs.
                properties:
                  after:
                    description: After is the Next of the page before.
                    type: string
                  agent:
                    description: Agent is the one that is asked, if there are several.
                    type: string
                  answeredAt:
                    description: AnsweredAt is set once the page is filled in. A minute
                      later the agent removes it.
                    format: date-time
                    type: string
                  failures:
                    items:
                      description: ObjectFailure says why one source does not sync.
                      properties:
                        cluster:
                          description: Cluster is the tenant's logical cluster.
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        since:
                          format: date-time
                          type: string
                      required:
                      - cluster
                      - message
                      - name
                      - since
                      type: object
                    type: array
                  next:
                    description: Next is empty on the last page.
                    type: string
                  request:
                    description: Request tells one client's listing from another's.
                    type: string
                  waiting:
                    items:
                      description: WaitingObject says what one of a tenant's objects
                        waits for.
                      properties:
                        cluster:
                          description: Cluster is the tenant's logical cluster.
                          type: string
                        message:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resource:
                          description: Resource is set for a related original, and
                            empty for a source.
                          type: string
                        since:
                          format: date-time
                          type: string
                      required:
                      - cluster
                      - message
                      - name
                      - since
                      type: object
                    type: array
                required:
                - request
                type: object
              objects:
                description: Objects counts what is being synced.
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
              resourceSchemaName:
                description: ResourceSchemaName is the APIResourceSchema that was
                  last published.
                type: string
              rollout:
                description: Rollout is there if the spec has one.
                properties:
                  pending:
                    description: Pending copies wait for their turn.
                    format: int32
                    type: integer
                  updated:
                    description: Updated copies are as the rules would have them.
                    format: int32
                    type: integer
                required:
                - pending
                - updated
                type: object
              runningGeneration:
                description: RunningGeneration is the generation whose rules are in
                  force. It lags during an invalid edit.
                format: int64
                type: integer
              suspendedTenants:
                description: SuspendedTenants are those of whose suspension the agent
                  knows.
                items:
                  type: string
                type: array
              waiting:
                description: Waiting are the ten objects that have been waiting longest.
                items:
                  description: WaitingObject says what one of a tenant's objects waits
                    for.
                  properties:
                    cluster:
                      description: Cluster is the tenant's logical cluster.
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    resource:
                      description: Resource is set for a related original, and empty
                        for a source.
                      type: string
                    since:
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - message
                  - name
                  - since
                  type: object
                type: array
              warnings:
                description: Warnings are risks and partial outages that do not stop
                  the definition.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
