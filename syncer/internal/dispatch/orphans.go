package dispatch

import (
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// realmOf names the endpoints that can have a tenant's sources: its own, or with "" all that are shared. An outage
// casts doubt on no other realm.
func realmOf(tenant string) string {
	if object.IsCluster(tenant) {
		return tenant
	}
	return ""
}

// realms leaves out a shard on which no tenant has the kind. It never lists, and must not keep the others in doubt.
func (d *Dispatcher) realms() map[string][]*endpoint {
	realms := map[string][]*endpoint{}
	for _, e := range d.current() {
		if _, err := e.site.Sources.State(); !apierrors.IsNotFound(err) || !e.servesNobody() {
			realms[e.realm()] = append(realms[e.realm()], e)
		}
	}
	return realms
}

// servesNobody reports whether the endpoint lacks the kind, as it may while none of its tenants has it.
func (e *endpoint) servesNobody() bool {
	bindings := e.site.Endpoint.Bindings(e.dispatcher.config.Demand)
	return bindings.Err == nil && bindings.Served == 0
}

// allKnown reports whether every source of a realm is in sight.
func allKnown(endpoints []*endpoint) bool {
	return len(endpoints) > 0 && !slices.ContainsFunc(endpoints, func(e *endpoint) bool {
		_, err := e.site.Sources.State()
		return err != nil || e.notReady.Load() != nil
	})
}

type leftBehind struct{ orphans, retained int32 }

// orphanCount is counted again only after a change that can alter it. Its maps are never modified.
type orphanCount struct {
	byRealm map[string]leftBehind
	// doubted holds the realms that have kept an earlier count.
	doubted sets.Set[string]
	stale   bool
}

func (d *Dispatcher) recountOrphans() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.orphans.stale = true
}

// doubted returns the realms that have sources out of sight. A plain cluster that has left is not among them.
func (d *Dispatcher) doubted() sets.Set[string] {
	d.mu.Lock()
	doubted := d.unseen.Clone().Insert("")
	d.mu.Unlock()
	for realm, endpoints := range d.realms() {
		if allKnown(endpoints) {
			doubted.Delete(realm)
		} else {
			doubted.Insert(realm)
		}
	}
	return doubted
}

// countOrphans counts the copies without a source. A realm keeps its last count unless all of its sources are known.
func (d *Dispatcher) countOrphans() map[string]leftBehind {
	doubted := d.doubted()
	d.mu.Lock()
	last := d.orphans
	d.orphans.stale = false
	d.mu.Unlock()
	if !last.stale && doubted.Equal(last.doubted) {
		return last.byRealm
	}

	counts, roster := map[string]leftBehind{}, d.config.Roster()
	exists := func(source object.Key) bool { return len(d.holding(source)) > 0 }
	for _, copied := range d.config.Keeper.Candidates(d.copies) {
		link, orphaned := d.config.Keeper.Orphaned(copied, exists)
		if !orphaned || roster.Anothers(link.Source.Tenant, link.Record.Owner) {
			continue
		}
		count := counts[realmOf(link.Source.Tenant)]
		if copied.Annotation(record.RetainedAnnotation) != "" {
			count.retained++
		} else {
			count.orphans++
		}
		counts[realmOf(link.Source.Tenant)] = count
	}
	doubted = doubted.Union(d.doubted()) // An endpoint may have been lost during the count.
	for realm := range doubted {
		counts[realm] = last.byRealm[realm]
	}
	maps.DeleteFunc(counts, func(_ string, count leftBehind) bool { return count == leftBehind{} })

	d.mu.Lock()
	defer d.mu.Unlock()
	// A source may have arrived during the count, so a count that has changed is checked once more.
	d.orphans = orphanCount{counts, doubted, d.orphans.stale || !maps.Equal(counts, last.byRealm)}
	return counts
}

// sourceless takes a change to a copy whose source is not in sight.
func (d *Dispatcher) sourceless(link record.Link, gone bool) {
	roster, tenant := d.config.Roster(), link.Source.Tenant
	if roster.Anothers(tenant, link.Record.Owner) {
		return
	}
	d.recountOrphans()
	if gone && link.Standing == record.Recorded && !roster.MayBeAnothers(tenant, link.Record.Owner) {
		d.syncer.Related.Dropped(link.Record)
	}
	if gone {
		d.sweepSoon(tenant)
	}
}
