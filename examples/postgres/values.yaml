# The rights that these definitions need. Add the values for your tenants, as in examples/clusters.
rbac:
  published:
    - {group: postgresql.cnpg.io, resource: clusters}
    - {group: postgresql.cnpg.io, resource: backups}
    - {group: postgresql.cnpg.io, resource: scheduledbackups}
  related:
    - {group: "", resource: secrets, origin: service}
    - {group: "", resource: services, origin: service}
  seeds:
    - {group: networking.k8s.io, resource: networkpolicies}
  relayEvents: true
