package dispatch

import (
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file tells package namespaces which empty namespaces must stay.

// sparesNamespace reports whether one holds copies, or is another agent's to remove.
// Only a tenant's own agent can know that no copy is on its way there.
func (d *Dispatcher) sparesNamespace(namespace *object.Object) bool {
	if len(d.copies.InNamespace("", namespace.Name)) > 0 || d.sharesNamespaces() {
		return true
	}
	tenant := namespace.Annotation(record.CreatedForAnnotation)
	serves := func(e *endpoint) bool {
		d.mu.Lock()
		hosted := e.hosted.Has(tenant)
		d.mu.Unlock()
		return hosted || e.shows(tenant)
	}
	return d.config.Roster().Splits() && !slices.ContainsFunc(d.realms()[realmOf(tenant)], serves)
}

// sharesNamespaces reports whether another agent's tenant could get a copy in any of them at any moment.
func (d *Dispatcher) sharesNamespaces() bool {
	return !d.config.Plan.Naming.NamespacePerTenant() && d.config.Roster().Splits()
}

func (d *Dispatcher) removalWarnings() []string {
	if d.config.Plan.Namespaces.RemoveEmpty && d.sharesNamespaces() {
		return []string{"spec.namespaces.removeEmpty: no namespace is removed, since agents split the tenants " +
			"and spec.naming.namespace has neither .ClusterName nor .ClusterPath."}
	}
	return d.remover.Warnings()
}

// missesCopy reports whether a tenant has a source whose copy has vanished, or sources that are out of sight.
// A peer that runs older rules counts as that too, since they can place a copy anywhere.
func (d *Dispatcher) missesCopy(tenant string) bool {
	d.mu.Lock()
	started, homes := d.endpoints != nil, slices.Clone(d.homes[tenant])
	d.mu.Unlock()
	if !started || d.doubted().Has(realmOf(tenant)) || d.config.Roster().PeerBehind(d.config.Generation) {
		return true
	}
	keeper := d.config.Keeper
	lost := func(source *object.Object) bool {
		return source.Tenant == tenant && !source.Terminating() && keeper.Elsewhere(source) == "" &&
			record.HoldsOn(source, record.Primary).Has(record.Primary) &&
			source.Annotation(record.PlacedAnnotation) != record.NeverPlaced &&
			len(d.copies.Find(keeper.Source(source.Key).Landmark())) == 0
	}
	return slices.ContainsFunc(homes, func(e *endpoint) bool { return slices.ContainsFunc(e.site.Sources.All(), lost) })
}
