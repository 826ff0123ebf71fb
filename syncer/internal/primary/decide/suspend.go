package decide

import (
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// ReasonLimit leaves the reason for a suspension room in an event, in bytes.
const ReasonLimit = failure.MessageLimit / 2

// Suspension returns what holds back a tenant whom the provider has suspended, for a reason that may be empty.
func Suspension(reason string) *failure.Waiting {
	text := "the provider has suspended this tenant, and takes no orders, edits or deletions"
	if reason = strings.TrimRight(strings.TrimSpace(reason), "."); reason != "" {
		text += ": " + failure.Shorten(reason, ReasonLimit)
	}
	return &failure.Waiting{Reason: feedback.Suspended, For: text}
}

// suspended lets nothing of a source go down. Status and credentials still come back, since its copy still runs.
func (f *Facts) suspended() Step {
	standing := f.Copy != nil && !f.Copy.Terminating()
	linked := standing && f.Record.Owner.UID == f.ownMark() && f.Copy.Annotation(record.RetainedAnnotation) == ""
	switch {
	case !f.took(Locate):
		return Step{Action: Locate}
	case f.Deleted() && (!standing || !record.HoldsOn(f.Source, record.Primary).Has(record.Primary)):
		return f.finalize() // There is nothing left that it could take down.
	case f.Deleted():
	case f.Copy == nil && f.elsewhere() != "":
		return f.refuseSecondCopy()
	case linked && f.carryBack().Action != Done:
		return f.carryBack()
	}
	return Step{Action: Done, Err: f.Suspension}
}
