package related

import (
	"slices"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// fate decides the state of a recorded use that is no longer wanted, given all
// that the locators yield now. In doubt, a use stays as it is.
func (p *pass) fate(use link.Use, located []link.Use) (state link.UseState, keep bool) {
	entry, named := p.entryOf(use), includes(located, use)
	switch {
	case use.State == link.Leaving, p.failed[use.Entry], entry != nil && !p.InSync && !named:
		return use.State, true
	case !named && slices.ContainsFunc(located, func(other link.Use) bool { return sameCopy(use, other) }):
		return link.Leaving, true // Another entry carries it on.
	case entry == nil && p.mayBeRenamed(use):
		return use.State, true
	case entry == nil:
		return retired(use), true
	}

	original, originalErr := p.View.Get(originalOf(use), use.Original.Namespace, use.Original.Name)
	copied, copyErr := p.View.Get(copyOf(use), use.Copy.Namespace, use.Copy.Name)
	hasCopy := p.isCopyOf(use, copied)
	switch {
	case originalErr != nil || copyErr != nil:
		return use.State, true
	case original != nil && leavesKCP(use, original) && p.Plan.Retain:
		return use.State, true
	case original != nil && leavesKCP(use, original):
		return link.Leaving, true
	case !hasCopy && (original == nil || use.State == link.Dormant):
		return "", false // Nothing is left to release.
	case original == nil && use.Cleanup == v1alpha1.CleanupMatchOrigin:
		return link.Leaving, true
	case original == nil && named:
		return link.Active, true
	case hasCopy && outlivesItsUse(use) && slices.ContainsFunc(located, func(other link.Use) bool { return samePlace(use, other) }):
		return link.Dormant, true // It is the proof that the entry's next original may take the copy over.
	case entry.Selects() && (original == nil || p.namespaceHidden(entry, use)) && !p.crowded(use):
		// That a selector finds nothing does not prove that the object has stopped matching.
		return use.State, true
	default:
		return retired(use), true
	}
}

// sameCopy reports whether two uses, of whichever entries, make one copy of one original.
func sameCopy(a, b link.Use) bool {
	return a.Origin == b.Origin && a.Original.ID() == b.Original.ID() && a.Copy.ID() == b.Copy.ID()
}

// samePlace reports whether two uses of one entry have their copy under one name.
func samePlace(a, b link.Use) bool {
	return a.Entry == b.Entry && a.Origin == b.Origin && a.Copy.ID() == b.Copy.ID()
}

func outlivesItsUse(use link.Use) bool {
	return use.Cleanup == v1alpha1.CleanupOrphan || use.Cleanup == v1alpha1.CleanupOnPrimaryDeletion
}

// crowded reports whether a use that is kept only to be announced should make room in the record.
func (p *pass) crowded(use link.Use) bool {
	return use.Cleanup == v1alpha1.CleanupOrphan && len(p.Record.Uses) > plan.LocatedLimit
}

// mayBeRenamed reports whether an entry that could not be evaluated might carry on a removed entry's use.
func (p *pass) mayBeRenamed(use link.Use) bool {
	return slices.ContainsFunc(p.Plan.Related, func(entry *plan.Entry) bool {
		inUse := slices.ContainsFunc(p.Record.Uses, func(other link.Use) bool { return other.Entry == entry.ID })
		return sameKinds(entry, use) && !inUse && (!p.InSync || p.failed[entry.ID])
	})
}

func (p *pass) isCopyOf(use link.Use, object *kube.Object) bool {
	if object == nil {
		return false
	}
	record, _ := link.Read(object)
	return record.Origin == originOf(p.identity.Cluster, use)
}

func (p *pass) namespaceHidden(entry *plan.Entry, use link.Use) bool {
	if !entry.Namespaces.Selects() {
		return false
	}
	namespace, _ := p.View.Get(namespacesOn(use.Origin), "", use.Original.Namespace)
	return namespace == nil
}

// retired returns the state of a use that a living primary has given up.
func retired(use link.Use) link.UseState {
	if use.Cleanup == v1alpha1.CleanupOnPrimaryDeletion {
		return link.Dormant
	}
	return link.Leaving
}
