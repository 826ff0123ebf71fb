{{- if .Values.metrics.alerts.enabled }}
{{- $ours := printf "namespace=%q, service=%q" (include "syncvisor.namespace" .) (include "syncvisor.fullname" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "syncvisor.metadata" . | nindent 2 }}
    {{- with .Values.metrics.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: syncvisor
      rules:
        - alert: SyncvisorDown
          expr: 'absent(sync_agent_published_resource{ {{- $ours -}} }){{ if .Values.enableLeaderElection }} or max(leader_election_master_status{ {{- $ours -}} }) == 0{{ end }}'
          for: 5m
          labels: {severity: critical}
          annotations: {summary: No replica is syncing.}
        - alert: SyncvisorDefinitionNotReady
          expr: 'max by (definition) (syncvisor_definition_ready{ {{- $ours -}} }) == 0'
          for: 10m
          labels: {severity: warning}
          annotations: {summary: '{{ "{{ $labels.definition }}" }} is not ready. Its conditions say why.'}
        - alert: SyncvisorObjectFailing
          expr: 'max by (definition) (syncvisor_oldest_failure_age_seconds{ {{- $ours -}} }) > 900'
          labels: {severity: warning}
          annotations: {summary: 'An object of {{ "{{ $labels.definition }}" }} has been failing for 15 minutes. See status.failures.'}
        - alert: SyncvisorOrphans
          expr: 'max by (definition) (syncvisor_objects{ {{- $ours -}}, state="orphaned"}) > 0'
          for: 1h
          labels: {severity: info}
          annotations: {summary: '{{ "{{ $labels.definition }}" }} has copies whose source is gone.'}
{{- end }}
