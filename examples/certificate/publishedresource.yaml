# Offers cert-manager's Certificate from an issuer that all tenants share. Each gets server certificates for names
# under a domain of their own, such as shop.<tenant>.apps.example.com, in the Secret that they have named.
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
    fields:
      # All else is hidden, also what a later cert-manager adds. Above all isCA, the subject and every kind of name.
      include: [spec.secretName, status.conditions, status.notAfter, status.renewalTime]
    schema:
      spec: {required: [hosts]}
      spec.hosts:
        type: array
        description: The first label of each name. status.dnsNames has the whole names.
        minItems: 1
        maxItems: 10
        items: {type: string, pattern: "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"}
      status.dnsNames: {type: array, items: {type: string}}
  propagation:
    labels: {allow: [example.com/]}
    annotations:
      # cert-manager obeys its own annotations.
      allow: [example.com/]
      # A tenant cannot have a Certificate deleted and its requests left behind.
      deny: [syncagent.kcp.io/deletion-propagation-policy]
  naming:
    # A namespace for each of a tenant's namespaces, so that two Certificates with one secretName stay apart.
    namespace: "ws-{{ .ClusterName }}-{{ sha3short .Object.metadata.namespace }}"
    name: "cert-{{ sha3short .Object.metadata.name }}"
  mutation:
    spec:
      - cel:
          path: spec.dnsNames
          expression: self.spec.hosts.map(host, host + "." + tenant.name + ".apps.example.com")
      - cel:
          path: spec.usages
          expression: '["server auth", "digital signature", "key encipherment"]'
      - cel:
          path: spec.issuerRef
          expression: '{"kind": "ClusterIssuer", "name": "tenants"}'
      - template:
          path: spec.secretName
          template: "tls-{{ sha3short .Value.String }}"
    status:
      - cel: {path: status.dnsNames, expression: self.spec.dnsNames}
  quotas:
    - {name: certificates, max: 20}
  related:
    - identifier: certificate
      origin: service
      version: v1
      resource: secrets
      cleanupPolicy: OnPrimaryDeletion
      object:
        reference:
          path: spec.secretName
