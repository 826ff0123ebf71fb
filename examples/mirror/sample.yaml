apiVersion: v1
kind: Namespace
metadata: {name: team-a}
---
apiVersion: v1
kind: Namespace
metadata: {name: team-b}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: default
  labels: {shared: "true"}
data:
  colour: green
---
apiVersion: mirror.example.com/v1
kind: Mirror
metadata:
  name: settings
spec:
  apiVersion: v1
  kind: ConfigMap
  label: shared=true
  from: default
  to: [team-a, team-b]
