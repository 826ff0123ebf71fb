package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

const (
	// settling is how long tenants' servers get to catch up with a new kind or binding.
	settling = 10 * time.Second
	// countPatience is how long status waits for the first pass over every source. One tenant's may hang.
	countPatience = time.Minute
)

// A doubt is the time since which something has looked wrong, or zero.
type doubt struct{ since time.Time }

// lasts takes how it looks now, and reports whether it has looked wrong for too long to be a passing state.
func (d *Dispatcher) lasts(about *doubt, wrong bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	about.since = cmp.Or(about.since, time.Now())
	if !wrong {
		about.since = time.Time{}
	}
	return wrong && time.Since(about.since) > settling
}

// Health sums up the child's syncing, from memory.
func (d *Dispatcher) Health() conditions.Sync {
	d.mu.Lock()
	started := d.endpoints != nil
	d.mu.Unlock()
	health := conditions.Sync{Starting: !started, Counted: started}
	if !started {
		return health
	}
	_, err := d.copies.State()
	health.Err = conditions.Because(v1alpha1.ReasonWatchFailed, cmp.Or(err,
		failure.Wrap(d.config.Service.LockedOut(), "%s", d.config.Service.URL)))
	endpoints := d.current()
	var bindings tenancy.Bindings
	for _, e := range endpoints {
		here := e.site.Endpoint.Bindings(d.config.Demand)
		e.addTo(&health, here)
		bindings.Add(here)
	}
	if bindings.Err == nil {
		health.Bindings = &bindings.Bindings
	}
	if d.lasts(&d.unserved, bindings.Err == nil && bindings.Total > 0 && bindings.Served == 0) {
		health.Err = cmp.Or(health.Err, conditions.Because(v1alpha1.ReasonNotServed, fmt.Errorf(
			"no tenant can list %s: none of their bindings has it; see status.bindings", d.config.Demand.Resource)))
	}
	if health.Serving {
		health.Warnings = append(health.Warnings, d.service.Outages()...)
	}
	if health.Counts.Missing > 0 {
		health.Warnings = append(health.Warnings,
			"Copies have vanished, and missingCopy holds them. The log names their sources, with the reason CopyMissing.")
	}

	health.Counts.Orphans, health.Counts.Retained = d.countOrphans(endpoints)
	d.sweeps.addTo(&health)
	health.Backlog = d.queue.backlog()
	slices.SortFunc(health.Failures, func(a, b conditions.Failure) int {
		return cmp.Or(a.Since.Compare(b.Since.Time),
			cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(health.Waiting, func(a, b v1alpha1.WaitingObject) int {
		return cmp.Or(a.Since.Compare(b.Since.Time), cmp.Compare(a.Cluster, b.Cluster),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
	})
	slices.Sort(health.Warnings)
	health.Warnings = slices.Compact(health.Warnings)
	return health
}

// HasCopies reports whether the definition may have any.
func (d *Dispatcher) HasCopies() bool { return len(d.config.Keeper.Candidates(d.copies)) > 0 }

func (e *endpoint) addTo(health *conditions.Sync, bindings tenancy.Bindings) {
	complete := e.site.Ledger.AddTo(health)
	e.withdrawals.addTo(health)
	_, err := e.site.Sources.State()
	err = cmp.Or(err, ptr.Deref(e.notReady.Load(), nil), e.site.Endpoint.Server().LockedOut())
	// An endpoint need not serve a kind that none of its tenants has. One that cannot even say so is broken.
	wrongly404 := apierrors.IsNotFound(err) && (bindings.Served > 0 || bindings.Err != nil)
	broken := e.dispatcher.lasts(&e.notFound, wrongly404)
	switch {
	case errors.Is(err, failure.ErrFilling), wrongly404 && !broken:
		health.Starting, health.Counted = true, false
	case apierrors.IsNotFound(err) && !broken:
	case err != nil:
		err = conditions.Because(v1alpha1.ReasonEndpointUnavailable, fmt.Errorf("%s: %w", e.url(), err))
		health.Err = cmp.Or(health.Err, err)
	default:
		health.Serving, health.Counted = true, health.Counted && (complete || time.Since(e.site.Began) > countPatience)
		health.Warnings = append(health.Warnings, e.views.Outages()...)
	}
}

// orphanCount is counted again only after a change that can alter it.
type orphanCount struct {
	orphans, retained int32
	stale             bool
}

func (d *Dispatcher) recountOrphans() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.orphans.stale = true
}

// allKnown reports whether every source is in sight.
func allKnown(endpoints []*endpoint) bool {
	return len(endpoints) > 0 && !slices.ContainsFunc(endpoints, func(e *endpoint) bool {
		_, err := e.site.Sources.State()
		return err != nil || e.notReady.Load() != nil
	})
}

// countOrphans counts the copies without a source. It keeps the last count unless every endpoint's sources are known.
func (d *Dispatcher) countOrphans(endpoints []*endpoint) (orphans, retained int32) {
	known := allKnown(endpoints)
	d.mu.Lock()
	last := d.orphans
	d.orphans.stale = last.stale && !known
	d.mu.Unlock()
	if !known || !last.stale {
		return last.orphans, last.retained
	}

	exists := func(source object.Key) bool { return len(d.holding(source)) > 0 }
	for _, copied := range d.config.Keeper.Candidates(d.copies) {
		switch _, orphaned := d.config.Keeper.Orphaned(copied, exists); {
		case orphaned && copied.Annotation(record.RetainedAnnotation) != "":
			retained++
		case orphaned:
			orphans++
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// A source may have arrived during the count, so a count that has grown is checked once more.
	d.orphans = orphanCount{orphans, retained, d.orphans.stale || orphans+retained > last.orphans+last.retained}
	return orphans, retained
}
