package decide

import (
	"errors"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// CopyMissing tells a tenant of a copy that has vanished, and is not made again.
	CopyMissing = "The provider's copy has vanished. " +
		"To have a new, empty one made, annotate the object with " + record.RecreateAnnotation + "=true."

	doesNotSync = "The object does not sync: "
)

// Complaint words some failures for a tenant.
func Complaint(failures ...error) string {
	text := doesNotSync
	for i, err := range failures {
		if i > 0 {
			text += "; "
		}
		text += failure.Explain(err)
	}
	return text + "."
}

// Verdict says whether the source's latest generation is on its copy, as far as the pass has got.
func (f *Facts) Verdict() feedback.Verdict {
	waiting, waits := errors.AsType[*failure.Waiting](f.Obstacle)
	switch {
	case f.Source == nil, f.Raced, f.OfFormerScope():
	case f.elsewhere() != "", !f.hasOwnCopy() && !f.Selected: // It is another region's to say.
	case f.Suspension != nil && f.Selected:
		return feedback.Verdict{Reason: feedback.Suspended, Message: Complaint(f.Suspension)}
	case f.Copy != nil && f.Copy.Terminating():
		return feedback.Verdict{Reason: feedback.Terminating, Message: "The provider's copy is being deleted."}
	case f.Deleted(), failure.IsFleeting(f.Obstacle):
	case waits:
		return feedback.Verdict{Reason: waiting.Reason, Message: Complaint(waiting)}
	case record.Paused(f.Copy):
		return feedback.Verdict{Reason: feedback.Paused, Message: "The provider has paused the sync of this object."}
	case f.inSync() && (f.Obstacle == nil || errors.As(f.Obstacle, new(*failure.Fight))):
		return feedback.Verdict{Reason: feedback.Synced, Message: "The provider has this generation of the object."}
	case failure.IsRefusal(f.Obstacle), errors.As(f.Obstacle, new(*failure.Quoted)):
		return feedback.Verdict{Reason: feedback.Refused, Message: Complaint(f.Obstacle)}
	case f.Obstacle != nil:
		return feedback.Verdict{Reason: feedback.Failing, Message: Complaint(f.Obstacle)}
	case f.missing():
		return feedback.Verdict{Reason: feedback.Missing, Message: CopyMissing}
	}
	return feedback.Verdict{}
}

// OnlyComplaints reports whether nothing but a feedback condition of ours can be in the source's status.
// That goes for one which has never had a copy, and is ours or has just been handed over.
func (f *Facts) OnlyComplaints() bool {
	if f.Source == nil || f.Deleted() || !f.took(Locate) || f.Copy != nil || f.hadCopy() || f.elsewhere() != "" {
		return false
	}
	return f.Selected || f.took(Release)
}

// Obstructs reports whether a step's failure keeps the source's content from its copy.
func (s Step) Obstructs() bool {
	switch s.Action {
	case Done, Hold, Locate, Place, Search, Inherit, Confirm, Create, Update, Adopt:
		return true
	default:
		return false
	}
}
