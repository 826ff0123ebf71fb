package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/report"
)

// failuresShown bounds the failures in a definition's status.
const failuresShown = 10

// Health sums up the engine from memory.
func (e *Engine) Health() report.Sync {
	e.mu.Lock()
	started := e.shards != nil
	e.mu.Unlock()
	health := report.Sync{Starting: !started, Counted: started}
	if !started {
		return health
	}
	if _, err := e.copies.State(); err != nil {
		health.Err = report.Because(v1alpha1.ReasonWatchFailed, err)
	}
	shards := e.currentShards()
	slices.SortFunc(shards, func(a, b *shard) int { return strings.Compare(a.endpoint.URL, b.endpoint.URL) })
	for _, shard := range shards {
		shard.addTo(&health)
	}

	health.Counts.Orphans, health.Counts.Retained = e.countOrphans(shards)
	health.Counts.Failing = count(len(health.Failures))
	slices.SortFunc(health.Failures, func(a, b v1alpha1.ObjectFailure) int {
		return cmp.Or(a.Since.Compare(b.Since.Time), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	health.Failures = health.Failures[:min(len(health.Failures), failuresShown)]
	slices.Sort(health.Warnings)
	health.Warnings = slices.Compact(health.Warnings)
	return health
}

func count(n int) int32 { return int32(min(n, 1<<31-1)) } //nolint:gosec // It is clamped.

func (s *shard) addTo(health *report.Sync) {
	synced, paused, failures, startErr := s.ledger.summary()
	health.Counts.Synced += count(synced)
	health.Counts.Paused += count(paused)
	health.Failures = append(health.Failures, failures...)

	_, err := s.sources.State()
	if err == nil && !s.ready.Load() {
		err = cmp.Or(startErr, kube.ErrFilling)
	}
	switch {
	case errors.Is(err, kube.ErrFilling):
		health.Starting, health.Counted = true, false
	case apierrors.IsNotFound(err): // kcp serves a kind at an endpoint only once a tenant there has bound it.
	case err != nil:
		health.Err = cmp.Or(health.Err, report.Because(v1alpha1.ReasonEndpointUnavailable, fmt.Errorf("%s: %w", s.endpoint.URL, err)))
	default:
		health.Serving = true
		health.Counted = health.Counted && s.ledger.swept()
		for _, outage := range s.views.Outages() {
			if !errors.Is(outage, kube.ErrFilling) {
				health.Warnings = append(health.Warnings, outage.Error())
			}
		}
	}
}
