# The provider's own CRD, in the service cluster. The demo runs a small operator for it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.db.example.com
spec:
  group: db.example.com
  names: {kind: Database, plural: databases}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.sizeGB}
        - {name: Phase, type: string, jsonPath: .status.phase}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [sizeGB]
              properties:
                sizeGB: {type: integer, minimum: 1}
                storageClass: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                phase: {type: string}
                host: {type: string}
                node: {type: string}
