apiVersion: postgres.example.com/v1
kind: Cluster
metadata: {name: main}
spec:
  plan: large
  storage: {size: 10Gi}
---
apiVersion: postgres.example.com/v1
kind: Backup
metadata: {name: before-upgrade}
spec:
  cluster: {name: main}
---
apiVersion: postgres.example.com/v1
kind: ScheduledBackup
metadata: {name: nightly}
spec:
  cluster: {name: main}
  schedule: "0 30 2 * * *"
