package controller

import (
	"errors"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// These two are the last of controller-runtime's metrics to get a series, once a key is queued and reconciled.
const (
	depthMetric         = "workqueue_depth"
	reconcileTimeMetric = "controller_runtime_reconcile_time_seconds"
)

// series is global because the metrics are.
var series = seriesIndex{vectors: map[string]vector{}}

type vector interface {
	DeletePartialMatch(labels prometheus.Labels) int
}

// seriesIndex deletes the series of controllers, which controller-runtime never does.
type seriesIndex struct {
	mu      sync.Mutex
	vectors map[string]vector
}

// dropAll is for a controller name that will not be used again.
func (s *seriesIndex) dropAll(controller string) { s.drop(controller, "") }

// dropQueueGauges is for a queue that was shut down. Its backlog would count towards its successor's for ever.
func (s *seriesIndex) dropQueueGauges(controller string) {
	s.drop(controller, depthMetric)
	s.drop(controller, "workqueue_unfinished_work_seconds")
	s.drop(controller, "workqueue_longest_running_processor_seconds")
}

func (s *seriesIndex) drop(controller, metricPrefix string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.vectors[depthMetric] == nil || s.vectors[reconcileTimeMetric] == nil {
		s.discover()
	}
	for name, vector := range s.vectors {
		if strings.HasPrefix(name, metricPrefix) {
			vector.DeletePartialMatch(prometheus.Labels{"controller": controller})
		}
	}
}

// discover finds the vectors, which controller-runtime does not export. A
// registry hands a collector back to whoever tries to register its twin.
func (s *seriesIndex) discover() {
	families, _ := metrics.Registry.Gather() // A faulty collector spoils only its own family.
	for _, family := range families {
		name := family.GetName()
		if !strings.HasPrefix(name, "controller_runtime_") && !strings.HasPrefix(name, "workqueue_") {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		twin := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: family.GetHelp()}, labels)
		var taken prometheus.AlreadyRegisteredError
		if err := metrics.Registry.Register(twin); err == nil {
			metrics.Registry.Unregister(twin)
		} else if errors.As(err, &taken) {
			if existing, ok := taken.ExistingCollector.(vector); ok {
				s.vectors[name] = existing
			}
		}
	}
}
