# Offers cert-manager's Certificate. Tenants get the issued Secret under the secretName that they asked for.
apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata:
  name: certificates
spec:
  resource:
    apiGroup: cert-manager.io
    kind: Certificate
    versions: [v1]
  projection:
    group: pki.example.com
  propagation:
    annotations:
      # A tenant cannot have a Certificate deleted and its requests left behind.
      deny: [syncagent.kcp.io/deletion-propagation-policy]
  naming:
    # A namespace for each of a tenant's namespaces, so that two Certificates with one secretName stay apart.
    namespace: "ws-{{ .ClusterName }}-{{ sha3short .Object.metadata.namespace }}"
    name: "cert-{{ sha3short .Object.metadata.name }}"
  mutation:
    spec:
      # Tenants do not choose the issuer.
      - cel:
          path: spec.issuerRef
          expression: '{"kind": "ClusterIssuer", "name": "tenants"}'
      - template:
          path: spec.secretName
          template: "tls-{{ sha3short .Value.String }}"
  related:
    - identifier: certificate
      origin: service
      version: v1
      resource: secrets
      cleanupPolicy: OnPrimaryDeletion
      object:
        reference:
          path: spec.secretName
