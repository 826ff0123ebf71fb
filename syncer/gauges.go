package syncer

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
)

// gauges are computed at each scrape, so none can outlive its definition.
var gauges []*prometheus.Desc

func gauge(name, help string, labels ...string) *prometheus.Desc {
	gauges = append(gauges, prometheus.NewDesc(name, help, labels, nil))
	return gauges[len(gauges)-1]
}

func definitionGauge(name, help string, labels ...string) *prometheus.Desc {
	return gauge("syncvisor_"+name, help, append([]string{definitionLabel}, labels...)...)
}

var (
	definitionsGauge = gauge("sync_agent_published_resource", "PublishedResources that match the selector.")
	dryRunCounter    = gauge("syncvisor_dry_run_writes_total", "Distinct writes that a dry run would have made.")
	childrenGauge    = gauge("syncvisor_children", "Definitions by the state of their child.", "state")
	connectedGauge   = gauge("syncvisor_connected", "Whether a side's server was usable at the last check.", "side")

	clustersGauge = gauge("syncvisor_tenant_clusters", "TenantClusters by state.", "state")

	readyGauge       = definitionGauge("definition_ready", "Whether a definition's Ready condition is true.")
	objectsGauge     = definitionGauge("objects", "A definition's objects by state.", "state")
	bindingsGauge    = definitionGauge("bindings", "Tenants' bindings: all, and those that fall short.", "state")
	backlogGauge     = definitionGauge("backlog", "Tasks that wait for a worker.")
	pendingGauge     = definitionGauge("pending_objects", "Sources that have no copy yet.")
	deletingGauge    = definitionGauge("deleting_objects", "Deleted sources that are still held.")
	rolloutGauge     = definitionGauge("rollout_pending_objects", "Copies that wait for their turn in a rollout.")
	backlogAgeGauge  = definitionGauge("oldest_backlog_age_seconds", "How long the oldest task has waited for a worker.")
	pendingAgeGauge  = definitionGauge("oldest_pending_age_seconds", "The age of the oldest source that has no copy yet.")
	deletingAgeGauge = definitionGauge("oldest_deleting_age_seconds", "How long the oldest deletion has taken so far.")
	waitingAgeGauge  = definitionGauge("oldest_waiting_age_seconds", "How long the oldest waiting object has waited.")
	failureAgeGauge  = definitionGauge("oldest_failure_age_seconds",
		"How long a definition's oldest failing object has been failing.")
)

// Describe implements prometheus.Collector.
func (*metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range gauges {
		descriptions <- description
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) set(gauge *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
}

func (s scrape) flag(gauge *prometheus.Desc, holds bool, label string) {
	if holds {
		s.set(gauge, 1, label)
	} else {
		s.set(gauge, 0, label)
	}
}

// age is zero for the zero time.
func (s scrape) age(gauge *prometheus.Desc, since time.Time, name string) {
	if since.IsZero() {
		s.set(gauge, 0, name)
	} else {
		s.set(gauge, max(time.Since(since), 0).Seconds(), name)
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	s := scrape(samples)
	if m.agent.dryRun != nil {
		samples <- prometheus.MustNewConstMetric(dryRunCounter, prometheus.CounterValue, float64(m.agent.dryRun.Total()))
	}
	for side, connection := range m.agent.connections {
		s.flag(connectedGauge, connection.usable(), string(side))
	}
	if writer := m.agent.clusterWriter; writer != nil {
		for state, count := range ptr.Deref(writer.states.Load(), nil) {
			s.set(clustersGauge, count, state)
		}
	}

	definitions := m.agent.directory.definitions()
	s.set(definitionsGauge, float64(len(definitions)))
	for _, def := range definitions {
		if len(def.Status.Conditions) > 0 {
			s.flag(readyGauge, meta.IsStatusConditionTrue(def.Status.Conditions, v1alpha1.ConditionReady), def.Name)
		}
	}
	for name := range m.agent.statuses.abandoned.Range {
		if !slices.ContainsFunc(definitions, func(def *definition) bool { return def.Name == name }) {
			s.flag(readyGauge, false, name.(string))
		}
	}

	states := map[supervisor.State]float64{
		supervisor.Idle: 0, supervisor.Running: 0, supervisor.Draining: 0, supervisor.Stuck: 0, supervisor.Restarting: 0,
	}
	for key, status := range m.agent.supervisor.Statuses() {
		states[status.State]++
		if status.Child != nil && status.Child.syncs {
			s.child(key.Name, status.Child.report().Sync)
		}
	}
	for state, count := range states {
		s.set(childrenGauge, count, strings.ToLower(string(state)))
	}
}

func (s scrape) child(name string, health conditions.Sync) {
	counts := health.Counts
	for state, count := range map[string]int32{
		"synced": counts.Synced, "failing": counts.Failing, "orphaned": counts.Orphans, "retained": counts.Retained,
		"paused": counts.Paused, "missing": counts.Missing, "waiting": counts.Waiting, "suspended": counts.Suspended,
	} {
		s.set(objectsGauge, float64(count), name, state)
	}
	if bindings := health.Bindings; bindings != nil {
		s.set(bindingsGauge, float64(bindings.Total), name, "all")
		s.set(bindingsGauge, float64(bindings.Lagging), name, "lagging")
		s.set(bindingsGauge, float64(bindings.MissingClaims), name, "missing_claims")
	}
	if rollout := health.Rollout; rollout != nil {
		s.set(rolloutGauge, float64(rollout.Pending), name)
	}
	s.set(backlogGauge, float64(health.Backlog.Count), name)
	s.set(pendingGauge, float64(health.Pending.Count), name)
	s.set(deletingGauge, float64(health.Deleting.Count), name)
	s.age(backlogAgeGauge, health.Backlog.Since, name)
	s.age(pendingAgeGauge, health.Pending.Since, name)
	s.age(deletingAgeGauge, health.Deleting.Since, name)
	var failing, waiting time.Time
	if len(health.Failures) > 0 {
		failing = health.Failures[0].Since.Time
	}
	if len(health.Waiting) > 0 {
		waiting = health.Waiting[0].Since.Time
	}
	s.age(failureAgeGauge, failing, name)
	s.age(waitingAgeGauge, waiting, name)
}
