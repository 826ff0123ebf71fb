package decide

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Grace is how long the effect of a request may take to show.
const Grace = 10 * time.Second

// ErrTakingOver holds back a deletion until the users of every shared related copy are known.
var ErrTakingOver = fmt.Errorf("%w: other copies are still being taken over", failure.ErrStale)

// finalize decides for a deleted source. It is the only way to the deletion of a primary's copy.
func (f *Facts) finalize() Step {
	switch {
	case len(record.HoldsOn(f.Source, record.Primary)) == 0: // Whoever took the finalizer off meant to keep the copy.
		return Step{Action: Done}
	case f.took(Delete, CarryStatus, Release): // The watch will report what comes of it.
		return Step{Action: Done}
	case !f.took(Locate):
		return Step{Action: Locate}
	case f.removalPending() > 0:
		return Step{Action: Done, Wait: f.removalPending()}
	case f.Copy == nil && len(f.Record.Uses) == 0 && f.mayBeAnothers():
		return Step{Action: Done}
	case f.needsStamp(): // Once the copy is gone, nothing else says who may release the source.
		return Step{Action: Stamp}
	case f.Copy == nil && !f.took(Search) && !f.Vacant():
		return Step{Action: Search}
	case f.misnamed() != nil && !f.Selected: // The other agent may well be running, and have this side of the filter.
		return Step{Action: Done}
	case f.misnamed() != nil:
		return Step{Action: Done, Err: f.misnamed()}
	case f.copyIsAnothers():
		return f.release()
	case record.Paused(f.Copy):
		return Step{Action: Done}
	case (f.Copy != nil || len(f.Record.Uses) > 0) && !f.took(ReleaseRelated):
		return f.dismantle()
	case f.Copy == nil && f.graceLeft() > 0:
		return Step{Action: Done, Wait: f.graceLeft()}
	case f.Copy == nil, f.took(Retain):
		return f.release()
	case f.Copy.Terminating() && f.Raced:
		return Step{Action: Done}
	case f.Copy.Terminating():
		return Step{Action: CarryStatus}
	case f.Retains():
		return Step{Action: Retain}
	default:
		return Step{Action: Delete}
	}
}

// copyIsAnothers reports whether the copy was made for a namesake, of whose fate this deletion says nothing.
// One that is younger than the deletion shows that the source is from a backup.
func (f *Facts) copyIsAnothers() bool {
	if f.Copy == nil || f.Record.Owner.UID == f.ownMark() {
		return false
	}
	return f.Raced || f.Record.Source != nil && f.Copy.CreatedAt().After(f.Source.DeletedAt())
}

func (f *Facts) release() Step {
	if f.Raced || f.elsewhere() != "" {
		return Step{Action: Done}
	}
	return Step{Action: Release}
}

func (f *Facts) dismantle() Step {
	switch {
	case f.TakingOver:
		return Step{Action: Done, Err: ErrTakingOver}
	case !f.took(Confirm): // A cache can still show the deleted namesake of a source that has been created again.
		return Step{Action: Confirm}
	default:
		return Step{Action: ReleaseRelated}
	}
}

// Retains reports whether the copy outlives its deleted source.
// One that is marked so does under any policy, since offboarding can retain a copy whose source is still held.
func (f *Facts) Retains() bool {
	return f.Copy != nil && !f.Copy.Terminating() && (f.Retain || f.Copy.Annotation(record.RetainedAnnotation) != "")
}

// removalPending is positive while the cache still shows what we have removed. Acting on it would repeat the request.
func (f *Facts) removalPending() time.Duration {
	if f.Memory.Removed != VersionOf(f.Source) && f.Memory.Removed != VersionOf(f.Copy) {
		return 0
	}
	return f.left(f.Memory.RemovedAt)
}

// graceLeft is positive while a copy could still turn up. Releasing the source before would make that an orphan.
func (f *Facts) graceLeft() time.Duration {
	switch {
	case !f.Memory.Unanswered.IsZero():
		return f.left(f.Memory.Unanswered)
	case f.Known:
		return 0
	// Another region may be about to make the first copy of a source that has no stamp.
	// A deletion time far in the future comes from a wrong clock, and is ignored.
	case !f.Selected && !f.stamped() && f.left(f.Source.DeletedAt()) < 2*Grace:
		return max(f.left(f.Began), f.left(f.Source.DeletedAt()))
	default: // Whoever ran before may have had a creation under way.
		return f.left(f.Began)
	}
}

func (f *Facts) left(since time.Time) time.Duration { return since.Add(Grace).Sub(f.Now) }

// Propagation returns how the copy's dependents are treated. overruled is set if the tenant has asked otherwise.
func (f *Facts) Propagation() (policy metav1.DeletionPropagation, overruled bool) {
	switch wish := strings.ToLower(f.Source.Annotation(record.PropagationAnnotation)); {
	case wish == "foreground":
		return metav1.DeletePropagationForeground, false
	case wish == "orphan" && !f.ForbidOrphaning:
		return metav1.DeletePropagationOrphan, false
	default:
		return metav1.DeletePropagationBackground, wish == "orphan"
	}
}
