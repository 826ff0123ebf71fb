# A tenant applies this in their workspace. A claim that the export does not make is ignored.
apiVersion: apis.kcp.io/v1alpha1
kind: APIBinding
metadata:
  name: services
spec:
  reference:
    export:
      path: root:provider
      name: services
  permissionClaims:
    - {group: "", resource: events, all: true, state: Accepted}
    - {group: "", resource: namespaces, all: true, state: Accepted}
    - {group: "", resource: secrets, all: true, state: Accepted}
    - {group: "", resource: configmaps, all: true, state: Accepted}
    - {group: core.kcp.io, resource: logicalclusters, all: true, state: Accepted}
