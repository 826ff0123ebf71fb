apiVersion: v2
name: syncvisor
description: Offers a Kubernetes cluster's kinds to the tenants of a kcp
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
