apiVersion: v2
name: syncvisor
description: Offers a Kubernetes cluster's kinds to other clusters, and to the workspaces of a kcp
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
