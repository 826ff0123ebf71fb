package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

const (
	// settling is how long tenants' servers get to catch up with a new kind or binding.
	settling = 10 * time.Second
	// countPatience is how long status waits for the first pass over every source. One tenant's may hang.
	countPatience = time.Minute
	// solePatience is how long it waits for the counts of the tenants that run their own servers.
	solePatience = 3 * time.Second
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
	started, awaited := d.endpoints != nil, time.Since(d.started) < solePatience
	d.mu.Unlock()
	health := conditions.Sync{Starting: !started, Counted: started}
	if !started {
		return health
	}
	_, err := d.copies.State()
	health.Err = conditions.Because(v1alpha1.ReasonWatchFailed, cmp.Or(err,
		failure.Wrap(d.config.Service.LockedOut(), "%s", d.config.Service.URL)))

	var bindings tenancy.Bindings
	for _, e := range slices.DeleteFunc(d.current(), func(e *endpoint) bool { return e.realm() != "" }) {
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
	for _, tenant := range d.Tenants() {
		health.Absorb(tenant)
		health.Counted = health.Counted && (tenant.Counted || !awaited)
	}
	if health.Serving {
		health.Warnings = slices.Concat(health.Warnings, d.service.Outages(), d.relayWarnings(), d.removalWarnings())
	}
	if health.Counts.Missing > 0 {
		health.Warnings = append(health.Warnings,
			"Copies have vanished, and missingCopy holds them. The log names their sources, with the reason CopyMissing.")
	}

	d.addLeftovers(&health, "", d.countOrphans())
	d.addRollout(&health)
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

// Tenants returns the health of each tenant that has a server of its own, or has had one and left copies behind.
func (d *Dispatcher) Tenants() map[string]conditions.Sync {
	d.mu.Lock()
	started, tenants := d.endpoints != nil, d.unseen.Clone()
	d.mu.Unlock()
	if !started {
		return nil
	}
	all, realms, left := map[string]conditions.Sync{}, d.realms(), d.countOrphans()
	for tenant := range tenants.Union(sets.KeySet(realms)).Union(sets.KeySet(left)).Delete("") {
		health := conditions.Sync{Counted: len(realms[tenant]) > 0 || !tenants.Has(tenant)}
		for _, e := range realms[tenant] {
			e.addTo(&health, e.site.Endpoint.Bindings(d.config.Demand))
		}
		d.addLeftovers(&health, tenant, left)
		all[tenant] = health
	}
	return all
}

func (d *Dispatcher) addLeftovers(health *conditions.Sync, realm string, left map[string]leftBehind) {
	health.Counts.Orphans += left[realm].orphans
	health.Counts.Retained += left[realm].retained
	d.sweeps.addTo(health, realm)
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
	case errors.As(err, new(failure.Limit)):
		health.Err = conditions.Because(v1alpha1.ReasonLimitExceeded, err)
	case err != nil:
		err = conditions.Because(v1alpha1.ReasonEndpointUnavailable, fmt.Errorf("%s: %w", e.url(), err))
		health.Err = cmp.Or(health.Err, err)
	default:
		health.Serving, health.Counted = true, health.Counted && (complete || time.Since(e.site.Began) > countPatience)
		health.Warnings = append(health.Warnings, e.views.Outages()...)
	}
}
