package syncer

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const definitionLabel = "definition"

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// These are computed at each scrape, so none can outlive its definition.
var (
	definitionsGauge = gauge("sync_agent_published_resource", "PublishedResources that match the selector.")
	dryRunCounter    = gauge("syncvisor_dry_run_writes_total", "Distinct writes that a dry run would have made.")
	childrenGauge    = gauge("syncvisor_children", "Definitions by the state of their child.", "state")
	objectsGauge     = gauge("syncvisor_objects", "A definition's objects by state.", definitionLabel, "state")

	readyGauge  = gauge("syncvisor_definition_ready", "Whether a definition's Ready condition is true.", definitionLabel)
	oldestGauge = gauge("syncvisor_oldest_failure_age_seconds",
		"How long a definition's oldest failing object has been failing.", definitionLabel)
)

// metrics has no label that grows with tenants or objects.
type metrics struct {
	agent *agent

	replacements, writes, failures, recreations *prometheus.CounterVec
	latency                                     *prometheus.HistogramVec
	drains                                      prometheus.Histogram
}

func newMetrics(a *agent) (*metrics, error) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(labels, definitionLabel))
	}
	timing := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 120}}
	}
	m := &metrics{
		agent: a,
		replacements: counter("syncvisor_replacements_total",
			"Attempts to put a child in place, and crashes, by outcome.", "outcome"),
		writes:      counter("syncvisor_writes_total", "Write requests that were made to sync objects.", "side", "verb"),
		failures:    counter("syncvisor_sync_errors_total", "Passes over an object that failed."),
		recreations: counter("syncvisor_copies_recreated_total", "Copies that were made in place of one that had vanished."),
		latency: prometheus.NewHistogramVec(timing("syncvisor_sync_latency_seconds",
			"Time from seeing a change to having written its consequences."), []string{definitionLabel}),
		drains: prometheus.NewHistogram(timing("syncvisor_drain_duration_seconds", "Time that a child took to stop.")),
	}
	var errs []error
	collectors := []prometheus.Collector{m, m.replacements, m.writes, m.failures, m.recreations, m.latency, m.drains}
	for _, collector := range collectors {
		errs = append(errs, runtimemetrics.Registry.Register(collector))
	}
	return m, errors.Join(errs...)
}

func (m *metrics) observe(name string, event supervisor.Event) {
	switch event.Type {
	case supervisor.Started, supervisor.Replaced, supervisor.Rejected, supervisor.Crashed:
		m.replacements.WithLabelValues(strings.ToLower(string(event.Type)), name).Inc()
	case supervisor.Drained:
		m.drains.Observe(event.Duration.Seconds())
	case supervisor.Forgotten:
		its := prometheus.Labels{definitionLabel: name}
		for _, counter := range []*prometheus.CounterVec{m.replacements, m.writes, m.failures, m.recreations} {
			counter.DeletePartialMatch(its)
		}
		m.latency.DeletePartialMatch(its)
	case supervisor.Changed:
	}
}

func (m *metrics) countingWrites(ctx context.Context, name string) context.Context {
	return apiserver.CountingWrites(ctx, func(side object.Side, verb string) {
		m.writes.WithLabelValues(string(side), verb, name).Inc()
	})
}

// meter is the primary.Meter of one definition.
type meter struct {
	metrics *metrics
	name    string
}

func (m meter) Synced(latency time.Duration) {
	m.metrics.latency.WithLabelValues(m.name).Observe(latency.Seconds())
}

func (m meter) Failed() { m.metrics.failures.WithLabelValues(m.name).Inc() }

func (m meter) Recreated() { m.metrics.recreations.WithLabelValues(m.name).Inc() }

// Describe implements prometheus.Collector.
func (*metrics) Describe(descriptions chan<- *prometheus.Desc) {
	all := []*prometheus.Desc{definitionsGauge, dryRunCounter, childrenGauge, readyGauge, objectsGauge, oldestGauge}
	for _, description := range all {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	set := func(gauge *prometheus.Desc, value float64, labels ...string) {
		samples <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
	}
	if m.agent.dryRun != nil {
		samples <- prometheus.MustNewConstMetric(dryRunCounter, prometheus.CounterValue, float64(m.agent.dryRun.Total()))
	}
	definitions := m.agent.directory.definitions()
	set(definitionsGauge, float64(len(definitions)))
	for _, def := range definitions {
		if meta.IsStatusConditionTrue(def.Status.Conditions, v1alpha1.ConditionReady) {
			set(readyGauge, 1, def.Name)
		} else if len(def.Status.Conditions) > 0 {
			set(readyGauge, 0, def.Name)
		}
	}

	states := map[supervisor.State]float64{
		supervisor.Idle: 0, supervisor.Running: 0, supervisor.Draining: 0, supervisor.Stuck: 0, supervisor.Restarting: 0,
	}
	for key, status := range m.agent.supervisor.Statuses() {
		states[status.State]++
		if status.Child == nil || !status.Child.syncs {
			continue
		}
		health := status.Child.report().Sync
		set(objectsGauge, float64(health.Counts.Synced), key.Name, "synced")
		set(objectsGauge, float64(health.Counts.Failing), key.Name, "failing")
		set(objectsGauge, float64(health.Counts.Orphans), key.Name, "orphaned")
		set(objectsGauge, float64(health.Counts.Retained), key.Name, "retained")
		set(objectsGauge, float64(health.Counts.Paused), key.Name, "paused")
		set(objectsGauge, float64(health.Counts.Missing), key.Name, "missing")
		var oldest time.Duration
		if len(health.Failures) > 0 {
			oldest = time.Since(health.Failures[0].Since.Time)
		}
		set(oldestGauge, oldest.Seconds(), key.Name)
	}
	for state, count := range states {
		set(childrenGauge, count, strings.ToLower(string(state)))
	}
}
