# Values for the Helm chart, to go with examples/kcp and the definition beside this file.
apiExportEndpointSliceName: services
kcpKubeconfig: kcp-kubeconfig
rbac:
  labelNamespaces: true
  published:
    - {group: db.example.com, resource: databases}
  related:
    - {group: "", resource: secrets, origin: service}
