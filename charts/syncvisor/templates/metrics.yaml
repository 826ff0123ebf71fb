apiVersion: v1
kind: Service
metadata:
  {{- include "syncvisor.metadata" . | nindent 2 }}
spec:
  # A pod that is not ready is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector: {{- include "syncvisor.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8085, targetPort: metrics}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "syncvisor.metadataWith" (list . .Values.metrics.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "syncvisor.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
