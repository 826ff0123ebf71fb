{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "syncvisor.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # While kcp is away no pod is ready, and that must not block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "syncvisor.selector" . | nindent 6 }}
{{- end }}
