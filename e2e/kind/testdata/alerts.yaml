# For promtool test rules. Each alert is quiet at first, and then fires for the faulty series alone.
rule_files: [rules.json]

tests:
  - interval: 1m
    input_series:
      - series: 'sync_agent_published_resource{namespace="ns", service="r-syncvisor", pod="a"}'
        values: 1 1 1 stale
    alert_rule_test:
      - {eval_time: 5m, alertname: SyncvisorDown}
      - eval_time: 10m
        alertname: SyncvisorDown
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, severity: critical}
            exp_annotations: {summary: No replica is syncing.}

  - interval: 1m
    input_series:
      - series: 'sync_agent_published_resource{namespace="ns", service="r-syncvisor", pod="a"}'
        values: 1+0x30
      - series: 'leader_election_master_status{namespace="ns", service="r-syncvisor", pod="a"}'
        values: 1+0x10 0+0x20
      - series: 'leader_election_master_status{namespace="ns", service="r-syncvisor", pod="b"}'
        values: 0+0x30
    alert_rule_test:
      - {eval_time: 10m, alertname: SyncvisorDown}
      - eval_time: 20m
        alertname: SyncvisorDown
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, severity: critical}
            exp_annotations: {summary: No replica is syncing.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_connected{namespace="ns", service="r-syncvisor", pod="a", side="service"}'
        values: 1+0x30
      - series: 'syncvisor_connected{namespace="ns", service="r-syncvisor", pod="b", side="service"}'
        values: 0+0x30
      - series: 'syncvisor_connected{namespace="ns", service="r-syncvisor", pod="b", side="kcp"}'
        values: 1+0x30
    alert_rule_test:
      - {eval_time: 4m, alertname: SyncvisorDisconnected}
      - eval_time: 6m
        alertname: SyncvisorDisconnected
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, side: service, severity: warning}
            exp_annotations: {summary: A replica cannot use the service side. Its /readyz says why.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_definition_ready{namespace="ns", service="r-syncvisor", pod="a", definition="db"}'
        values: 0+0x30
      - series: 'syncvisor_definition_ready{namespace="ns", service="r-syncvisor", pod="a", definition="well"}'
        values: 1+0x30
    alert_rule_test:
      - {eval_time: 9m, alertname: SyncvisorDefinitionNotReady}
      - eval_time: 11m
        alertname: SyncvisorDefinitionNotReady
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: warning}
            exp_annotations: {summary: db is not ready. Its conditions say why.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_oldest_failure_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="db"}'
        values: 0+60x90
      - series: 'syncvisor_oldest_failure_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="well"}'
        values: 0+0x90
    alert_rule_test:
      - {eval_time: 15m, alertname: SyncvisorObjectFailing}
      - eval_time: 16m
        alertname: SyncvisorObjectFailing
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: warning}
            exp_annotations: {summary: An object of db has been failing for 15 minutes. See status.failures.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_oldest_backlog_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="db"}'
        values: 0+60x90
      - series: 'syncvisor_oldest_backlog_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="well"}'
        values: 0+0x90
    alert_rule_test:
      - {eval_time: 9m, alertname: SyncvisorBacklog}
      - eval_time: 12m
        alertname: SyncvisorBacklog
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: warning}
            exp_annotations: {summary: Work for db waits more than 5 minutes for a worker.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_oldest_pending_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="db"}'
        values: 0+60x90
      - series: 'syncvisor_oldest_pending_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="well"}'
        values: 0+0x90
    alert_rule_test:
      - {eval_time: 19m, alertname: SyncvisorOrderPending}
      - eval_time: 22m
        alertname: SyncvisorOrderPending
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: warning}
            exp_annotations: {summary: An order of db has had no copy for 15 minutes.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_oldest_deleting_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="db"}'
        values: 0+60x90
      - series: 'syncvisor_oldest_deleting_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="well"}'
        values: 0+0x90
    alert_rule_test:
      - {eval_time: 64m, alertname: SyncvisorDeletionStuck}
      - eval_time: 67m
        alertname: SyncvisorDeletionStuck
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: warning}
            exp_annotations: {summary: A deletion in db has taken an hour. See status.waiting and status.failures.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_oldest_waiting_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="db"}'
        values: 0+60x90
      - series: 'syncvisor_oldest_waiting_age_seconds{namespace="ns", service="r-syncvisor", pod="a", definition="well"}'
        values: 0+0x90
    alert_rule_test:
      - {eval_time: 64m, alertname: SyncvisorObjectWaiting}
      - eval_time: 67m
        alertname: SyncvisorObjectWaiting
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: info}
            exp_annotations: {summary: An object of db has been waiting for an hour. See status.waiting.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_bindings{namespace="ns", service="r-syncvisor", pod="a", definition="db", state="lagging"}'
        values: 1+0x90
      - series: 'syncvisor_bindings{namespace="ns", service="r-syncvisor", pod="a", definition="well", state="all"}'
        values: 1+0x90
    alert_rule_test:
      - {eval_time: 29m, alertname: SyncvisorBindingsLag}
      - eval_time: 31m
        alertname: SyncvisorBindingsLag
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: warning}
            exp_annotations: {summary: Tenants lack the present schema of db. See status.bindings.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_bindings{namespace="ns", service="r-syncvisor", pod="a", definition="db", state="missing_claims"}'
        values: 1+0x90
      - series: 'syncvisor_bindings{namespace="ns", service="r-syncvisor", pod="a", definition="well", state="all"}'
        values: 1+0x90
    alert_rule_test:
      - {eval_time: 59m, alertname: SyncvisorClaimsMissing}
      - eval_time: 61m
        alertname: SyncvisorClaimsMissing
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: info}
            exp_annotations: {summary: Tenants have not accepted a claim that db needs. See status.bindings.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_objects{namespace="ns", service="r-syncvisor", pod="a", definition="db", state="orphaned"}'
        values: 1+0x90
      - series: 'syncvisor_objects{namespace="ns", service="r-syncvisor", pod="a", definition="well", state="synced"}'
        values: 1+0x90
    alert_rule_test:
      - {eval_time: 59m, alertname: SyncvisorOrphans}
      - eval_time: 61m
        alertname: SyncvisorOrphans
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, definition: db, severity: info}
            exp_annotations: {summary: db has copies whose source is gone.}

  - interval: 1m
    input_series:
      - series: 'syncvisor_tenant_clusters{namespace="ns", service="r-syncvisor", pod="a", state="unready"}'
        values: 0+0x10 1+0x30
      - series: 'syncvisor_tenant_clusters{namespace="ns", service="r-syncvisor", pod="a", state="leaving"}'
        values: 1+0x40
    alert_rule_test:
      - {eval_time: 20m, alertname: SyncvisorTenantClusterNotReady}
      - eval_time: 30m
        alertname: SyncvisorTenantClusterNotReady
        exp_alerts:
          - exp_labels: {namespace: ns, service: r-syncvisor, severity: warning}
            exp_annotations: {summary: A plain cluster is not served in full. See its TenantCluster.}
