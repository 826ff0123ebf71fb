// Package fate decides, with pure functions, what becomes of a primary's related objects.
//
// A primary's record lists each use before the objects are touched, so a use
// can always be released. A related copy lists only the entries that use it.
// Which primaries those stand for comes from an index over their records, so a
// thousand users of one Secret do not all write to it.
package fate

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Primary is what is known of the primary whose uses are decided on.
type Primary struct {
	Plan   *plan.Plan
	Source record.Source
	// Copy may be nil. Uses are as it records them.
	Copy *object.Object
	Uses []record.Use
	// InSync is unset while the copy lags the source. Locators could then pair
	// the wrong names, so the recorded uses are followed instead.
	InSync bool
	// Copies holds the copies of all primaries.
	Copies record.Index
	// HasSource reports whether the source of a primary's copy is in sight.
	HasSource func(copied *object.Object) bool
	// Members returns the uses, each of a set, that the copies of a tenant's original name.
	Members func(original record.Ref) []record.Use
	// Namings has the [record.User.Naming] of the uses for which one is known.
	Namings map[record.Use]string
}

// A Sighting is what the caches show of a use.
type Sighting struct {
	// Original is nil if none is visible. One that is [Withdrawn] is visible only while we hold it.
	Original *object.Object
	// PassedOver is set if an object has the original's name, but fails [IsOriginal].
	PassedOver bool
	// Occupant has the copy's name. Copy is nil unless it is the copy of that original. CopyKind is its kind.
	Occupant, Copy *object.Object
	CopyKind       schema.GroupVersionKind
	// Users are the copy's. Joined is set if the use is among them or, for a dormant header, if its set has members.
	Users  []record.User
	Joined bool
	// Members has the names of the first copies of a header's set.
	Members []string
	// OriginalErr and CopyErr say why a cache cannot be read.
	OriginalErr, CopyErr error
	// NamespaceHidden is set if the original's namespace is chosen by label, and is not visible.
	NamespaceHidden bool
}

// Findings are what a look at every entry has found.
type Findings struct {
	// Located holds the uses that the locators yield now. Failed has the entries that could not be evaluated.
	Located []record.Use
	Failed  map[string]bool
	// Seen covers the located uses, and those of [Primary.Current] that have an entry.
	Seen map[record.Use]Sighting
}

// Survey returns the uses whose original is there to be copied, and all that the primary must now record.
// The headers of sets come last, as in a record that has been read.
func (p Primary) Survey(found Findings) (wanted, uses []record.Use) {
	var recovered []record.Use
	for _, use := range found.Located {
		switch seen := found.Seen[use]; {
		case use.IsHeader():
			recovered = append(recovered, use)
		case seen.Original != nil && !Withdrawn(use, seen.Original):
			wanted = append(wanted, use)
		case Includes(p.Uses, use):
		// It was deleted before the takeover, with a finalizer that no holder has signed.
		case seen.Original != nil && seen.Original.Annotation(record.HoldersAnnotation) == "":
			use.State = record.Leaving
			recovered = append(recovered, use)
		case seen.Joined && use.Cleanup != v1alpha1.CleanupMatchOrigin: // The copy remembers what the primary has lost.
			recovered = append(recovered, use)
		}
	}
	uses = slices.Concat(wanted, recovered)
	for _, use := range p.Current() {
		if Includes(uses, use) {
			continue
		}
		if state, keep := p.unwanted(use, found); keep {
			use.State = state
			uses = append(uses, use)
		}
	}
	listed := slices.DeleteFunc(slices.Clone(uses), record.Use.IsHeader)
	return wanted, append(listed, slices.DeleteFunc(uses, func(use record.Use) bool { return !use.IsHeader() })...)
}

// inSet reports whether a set that has been located has joined a listed use's copy.
func (p Primary) inSet(use record.Use, found Findings) bool {
	return slices.ContainsFunc(found.Located, func(header record.Use) bool {
		return header.IsHeader() && slices.ContainsFunc(found.Seen[use].Users, p.IsUser(header))
	})
}

// unwanted decides the state of a recorded use that is no longer wanted. In doubt, a use stays as it is.
func (p Primary) unwanted(use record.Use, found Findings) (state record.UseState, keep bool) {
	entry, named, seen := p.EntryOf(use), Includes(found.Located, use), found.Seen[use]
	switch {
	case use.State == record.Leaving, found.Failed[use.Entry], entry != nil && !p.InSync && !named:
		return use.State, true
	case !named && !use.IsHeader() && (some(found.Located, use, sameCopy) || p.inSet(use, found)):
		return record.Leaving, true // Another use carries it on.
	case entry == nil && p.mayBeRenamed(use, found.Failed), entry == nil && p.mayJoinSet(use, found):
		return use.State, true
	case entry == nil:
		return retired(use), true

	case seen.OriginalErr != nil, seen.CopyErr != nil, named && Withdrawn(use, seen.Original):
		return use.State, true
	case use.IsHeader() && seen.NamespaceHidden:
		return use.State, true
	case use.IsHeader():
		return retired(use), use.State != record.Dormant || seen.Joined
	case vanished(use, seen):
		return "", false
	case seen.PassedOver: // That is no proof of a deletion.
		return use.State, true
	case seen.Original == nil && use.Cleanup == v1alpha1.CleanupMatchOrigin:
		return record.Leaving, true
	case seen.Original == nil && named:
		return record.Active, true
	// The entry now has another original for this copy. The dormant use is what lets that one take the copy over.
	case seen.Copy != nil && outlivesItsUse(use) && some(found.Located, use, samePlace):
		return record.Dormant, true
	// That a selector finds nothing does not prove that the object has stopped matching.
	case entry.Selects() && (seen.Original == nil || seen.NamespaceHidden) && !p.crowded(use):
		return use.State, true
	default:
		return retired(use), true
	}
}

// vanished reports whether the caches show nothing that is left to release.
func vanished(use record.Use, seen Sighting) bool {
	withdrawalComplete := use.Supplied() && seen.Original == nil && !seen.Joined
	return withdrawalComplete || seen.Copy == nil && (seen.Original == nil || use.State == record.Dormant)
}

// AtRisk reports whether a recorded use would be forgotten on the caches' word, and a copy that they lack left behind.
func AtRisk(use record.Use, seen Sighting) bool {
	switch {
	case use.State == record.Leaving, !deletes(use.Origin, use.Cleanup, true):
		return false
	case seen.OriginalErr != nil, seen.CopyErr != nil:
		return false
	case use.IsHeader():
		return use.State == record.Dormant && !seen.Joined && !seen.NamespaceHidden
	}
	return vanished(use, seen)
}

// Prune returns the uses to record for a primary that is not synced: only those whose entry is gone change.
func (p Primary) Prune() []record.Use {
	uses := slices.Clone(p.Uses)
	for i, use := range uses {
		if p.EntryOf(use) == nil && use.State == record.Active && !p.mayBeRenamed(use, nil) {
			uses[i].State = retired(use)
		}
	}
	return uses
}

// Stale reports whether a recorded use serves a copy that its original can no longer be seen to match.
func Stale(use record.Use, seen Sighting) bool {
	served := seen.Joined && (seen.Copy == nil || !seen.Copy.Terminating())
	return use.Supplied() && use.State == record.Active && served && seen.Original == nil && seen.OriginalErr == nil
}

// An End is what has become of the copy of a deleted primary.
type End int

// The ends.
const (
	// Gone copies need nothing.
	Gone End = iota
	// Dying copies need what their tenant supplied, for the operator to tear down with.
	Dying
	// Retained copies need that too, but must not keep the tenant from deleting it.
	Retained
)

// Dismiss returns the uses to record for a deleted primary.
func Dismiss(uses []record.Use, end End) []record.Use {
	uses = slices.Clone(uses)
	for i, use := range uses {
		switch {
		case end == Gone, !use.Supplied(), use.State == record.Leaving:
			uses[i].State = record.Leaving
		case end == Retained:
			uses[i].State = record.Dormant
		}
	}
	return uses
}

// Current returns the recorded uses under the cleanup policies of today.
func (p Primary) Current() []record.Use {
	uses := slices.Clone(p.Uses)
	for i, use := range uses {
		if entry := p.EntryOf(use); entry != nil {
			uses[i].Cleanup = entry.Cleanup
		}
	}
	return uses
}

// Followed returns the active uses of an entry, which stand in for its locators while the primary is not in sync.
func (p Primary) Followed(entry *plan.Entry) []record.Use {
	return slices.DeleteFunc(p.Current(), func(use record.Use) bool {
		return use.State != record.Active || p.EntryOf(use) != entry
	})
}

// EntryOf returns the entry that a use belongs to, or nil if the definition no longer has it.
func (p Primary) EntryOf(use record.Use) *plan.Entry {
	for _, entry := range p.Plan.Related {
		if entry.ID == use.Entry && sameKinds(entry, use) {
			return entry
		}
	}
	return nil
}

// mayBeRenamed reports whether an entry that could not be evaluated might carry on a removed entry's use.
func (p Primary) mayBeRenamed(use record.Use, failed map[string]bool) bool {
	return slices.ContainsFunc(p.Plan.Related, func(entry *plan.Entry) bool {
		inUse := slices.ContainsFunc(p.Uses, func(other record.Use) bool { return other.Entry == entry.ID })
		return sameKinds(entry, use) && !inUse && (!p.InSync || failed[entry.ID])
	})
}

// mayJoinSet reports whether a set whose members are not known yet might carry on a removed entry's use.
func (p Primary) mayJoinSet(use record.Use, found Findings) bool {
	return slices.ContainsFunc(found.Located, func(header record.Use) bool {
		return header.IsHeader() && found.Failed[header.Entry] && sameKinds(p.EntryOf(header), use)
	})
}

// crowded reports whether a use that is kept only to be announced should make room in the record.
func (p Primary) crowded(use record.Use) bool {
	return use.Cleanup == v1alpha1.CleanupOrphan && len(p.Uses) > plan.LocatedLimit
}

// retired returns the state of a use that a living primary has given up.
func retired(use record.Use) record.UseState {
	if use.Cleanup == v1alpha1.CleanupOnPrimaryDeletion {
		return record.Dormant
	}
	return record.Leaving
}

func outlivesItsUse(use record.Use) bool {
	return use.Cleanup == v1alpha1.CleanupOrphan || use.Cleanup == v1alpha1.CleanupOnPrimaryDeletion
}

// Includes reports whether a list has a use, in any state.
func Includes(uses []record.Use, use record.Use) bool {
	return some(uses, use, func(a, b record.Use) bool { return a.Entry == b.Entry && a.Set == b.Set && sameCopy(a, b) })
}

func some(uses []record.Use, use record.Use, alike func(a, b record.Use) bool) bool {
	return slices.ContainsFunc(uses, func(other record.Use) bool { return alike(use, other) })
}

// sameCopy reports whether two uses, of whichever entries, make one copy of one original.
func sameCopy(a, b record.Use) bool {
	return a.Origin == b.Origin && a.Original.ID() == b.Original.ID() && a.Copy.ID() == b.Copy.ID()
}

// samePlace reports whether two uses of one entry have their copy under one name.
func samePlace(a, b record.Use) bool {
	return a.Entry == b.Entry && a.Origin == b.Origin && a.Copy.ID() == b.Copy.ID()
}

func sameKinds(entry *plan.Entry, use record.Use) bool {
	return entry.Origin == use.Origin &&
		entry.Original == use.Original.GroupVersionResource() && entry.Copy == use.Copy.GroupVersionResource()
}
