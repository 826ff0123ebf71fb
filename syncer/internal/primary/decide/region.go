package decide

import (
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Agents in several service clusters can split one resource by filter. None sees the others' copies,
// so each goes by the stamp on a source, and by whether it has the copy itself.

var errOutsideFilter = &failure.Waiting{
	Reason: feedback.OutsideFilter,
	For: "the object no longer matches the filter under which its copy was made, so the copy takes no edits; " +
		"change its labels, or those of its namespace, back",
}

func (f *Facts) elsewhere() string { return f.Keeper.Elsewhere(f.Source) }

func (f *Facts) stamped() bool {
	_, stamped := record.RegionOf(f.Source)
	return stamped
}

// hasOwnCopy is false for the copy of an agent that splits the resource with us in this very service cluster.
func (f *Facts) hasOwnCopy() bool {
	return f.Copy != nil && f.Copy.Label(record.AgentKey) == f.Keeper.Agent
}

// refuseSecondCopy keeps a source that has moved into our filter from getting an empty copy beside its real one.
func (f *Facts) refuseSecondCopy() Step {
	if f.Source.Annotation(record.PlacedAnnotation) == record.NeverPlaced {
		return Step{Action: Done, Err: &failure.Waiting{Reason: feedback.OtherRegion, For: fmt.Sprintf(
			"it waits for the agent %s, in another region, to let go of it", f.elsewhere())}}
	}
	return Step{Action: Done, Err: &failure.Waiting{Reason: feedback.OtherRegion, For: fmt.Sprintf(
		"the object is served in another region, by the agent %s, and cannot move; "+
			"change its labels back, or order a new one", f.elsewhere())}}
}

// needsStamp reports whether a source that is held, and has its copy here, does not say so.
func (f *Facts) needsStamp() bool {
	if f.Raced || f.took(Stamp) || !record.HoldsOn(f.Source, record.Primary).Has(record.Primary) {
		return false
	}
	ours := f.Copy != nil && f.Selected || f.hasOwnCopy() && f.elsewhere() == ""
	return ours && f.Source.Annotation(record.RegionAnnotation) != f.Keeper.Region.Stamp(f.Source)
}

// mayBeAnothers reports whether a deleted source without a copy here could have one in another region.
// One that an earlier release has taken has no stamp, and its filter is all there is to go by.
func (f *Facts) mayBeAnothers() bool {
	if f.stamped() {
		return f.elsewhere() != ""
	}
	neverPlaced := f.Source.Annotation(record.PlacedAnnotation) == record.NeverPlaced
	return f.Keeper.Region.Filtered && !f.Selected && !f.CopyLost && !neverPlaced
}

// handOver lets go of a source that has left the filter before it had a copy, so that another region can take it.
func (f *Facts) handOver() Step {
	wait := max(f.left(f.Began), f.left(f.Memory.Unanswered))
	switch {
	case !f.stamped() || f.elsewhere() != "" || f.hadCopy() || f.took(Release):
		return Step{Action: Done}
	case wait > 0:
		return Step{Action: Done, Wait: wait}
	case !f.took(Search):
		return Step{Action: Search}
	default:
		return Step{Action: Release}
	}
}

// HoldChange returns the write of the step [Hold] or [Stamp]. The stamp comes with the
// finalizer, and is conditional, so of two regions that both select a source only one gets it.
func (f *Facts) HoldChange() object.Change {
	stamp := record.Annotate(record.RegionAnnotation, f.Keeper.Region.Stamp(f.Source))
	return record.HoldsOn(f.Source, record.Primary).With(record.Primary).Change(f.Source, stamp).
		Narrowly(record.HoldFields...)
}
