package syncer

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const definitionLabel = "definition"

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
		// A counter that began at 1 would show no increase.
		m.failures.WithLabelValues(name)
		m.recreations.WithLabelValues(name)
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
