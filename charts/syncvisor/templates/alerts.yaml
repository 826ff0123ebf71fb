{{- if .Values.metrics.alerts.enabled }}
{{- $ours := printf "namespace=%q, service=%q" (include "syncvisor.namespace" .) (include "syncvisor.fullname" .) }}
{{- /* An AlertmanagerConfig selects alerts by their namespace, so every aggregation keeps it. */}}
{{- $each := "max by (namespace, service, definition)" }}
{{- $definition := "{{ $labels.definition }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "syncvisor.metadataWith" (list . .Values.metrics.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: syncvisor
      rules:
        - alert: SyncvisorDown
          expr: >-
            absent(sync_agent_published_resource{ {{- $ours -}} })
            {{- if .Values.enableLeaderElection }}
            or max by (namespace, service) (leader_election_master_status{ {{- $ours -}} }) == 0
            {{- end }}
          for: 5m
          labels: {severity: critical}
          annotations: {summary: No replica is syncing.}
        - alert: SyncvisorDisconnected
          expr: 'min by (namespace, service, side) (syncvisor_connected{ {{- $ours -}} }) == 0'
          for: 5m
          labels: {severity: warning}
          annotations: {summary: 'A replica cannot use the {{ "{{ $labels.side }}" }} side. Its /readyz says why.'}
        - alert: SyncvisorDefinitionNotReady
          expr: '{{ $each }} (syncvisor_definition_ready{ {{- $ours -}} }) == 0'
          for: 10m
          labels: {severity: warning}
          annotations: {summary: '{{ $definition }} is not ready. Its conditions say why.'}
        - alert: SyncvisorObjectFailing
          expr: '{{ $each }} (syncvisor_oldest_failure_age_seconds{ {{- $ours -}} }) > 900'
          labels: {severity: warning}
          annotations: {summary: 'An object of {{ $definition }} has been failing for 15 minutes. See status.failures.'}
        - alert: SyncvisorBacklog
          expr: '{{ $each }} (syncvisor_oldest_backlog_age_seconds{ {{- $ours -}} }) > 300'
          for: 5m
          labels: {severity: warning}
          annotations: {summary: 'Work for {{ $definition }} waits more than 5 minutes for a worker.'}
        - alert: SyncvisorOrderPending
          expr: '{{ $each }} (syncvisor_oldest_pending_age_seconds{ {{- $ours -}} }) > 900'
          for: 5m
          labels: {severity: warning}
          annotations: {summary: 'An order of {{ $definition }} has had no copy for 15 minutes.'}
        - alert: SyncvisorDeletionStuck
          expr: '{{ $each }} (syncvisor_oldest_deleting_age_seconds{ {{- $ours -}} }) > 3600'
          for: 5m
          labels: {severity: warning}
          annotations: {summary: 'A deletion in {{ $definition }} has taken an hour. See status.waiting and status.failures.'}
        - alert: SyncvisorObjectWaiting
          expr: '{{ $each }} (syncvisor_oldest_waiting_age_seconds{ {{- $ours -}} }) > 3600'
          for: 5m
          labels: {severity: info}
          annotations: {summary: 'An object of {{ $definition }} has been waiting for an hour. See status.waiting.'}
        - alert: SyncvisorBindingsLag
          expr: '{{ $each }} (syncvisor_bindings{ {{- $ours -}}, state="lagging"}) > 0'
          for: 30m
          labels: {severity: warning}
          annotations: {summary: 'Tenants lack the present schema of {{ $definition }}. See status.bindings.'}
        - alert: SyncvisorClaimsMissing
          expr: '{{ $each }} (syncvisor_bindings{ {{- $ours -}}, state="missing_claims"}) > 0'
          for: 1h
          labels: {severity: info}
          annotations: {summary: 'Tenants have not accepted a claim that {{ $definition }} needs. See status.bindings.'}
        - alert: SyncvisorTenantClusterNotReady
          expr: 'max by (namespace, service) (syncvisor_tenant_clusters{ {{- $ours -}}, state="unready"}) > 0'
          for: 15m
          labels: {severity: warning}
          annotations: {summary: A plain cluster is not served in full. See its TenantCluster.}
        - alert: SyncvisorOrphans
          expr: '{{ $each }} (syncvisor_objects{ {{- $ours -}}, state="orphaned"}) > 0'
          for: 1h
          labels: {severity: info}
          annotations: {summary: '{{ $definition }} has copies whose source is gone.'}
{{- end }}
