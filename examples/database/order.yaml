# A tenant applies this in their cluster or workspace.
apiVersion: db.example.com/v1
kind: Database
metadata:
  name: orders
  namespace: default
spec:
  sizeGB: 10
