apiVersion: postgres.example.com/v1
kind: Cluster
metadata: {name: rehearsal}
spec:
  storage: {size: 10Gi}
  bootstrap:
    recovery:
      backup: {name: before-upgrade}
