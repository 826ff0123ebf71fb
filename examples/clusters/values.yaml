# Values for the Helm chart that serve plain clusters with the definition in examples/database.
tenantClusters: true
# Tenants' CRDs and roles carry this name, so it must not change if a kcp is added later.
agentName: syncvisor
rbac:
  labelNamespaces: true
  published:
    - {group: db.example.com, resource: databases}
  related:
    - {group: "", resource: secrets, origin: service}
