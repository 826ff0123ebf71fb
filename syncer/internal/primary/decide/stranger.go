package decide

import (
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// misnamed returns an error if the source's copy exists under another agent's name.
// A second copy would then be an empty one, and releasing the source would make the first an orphan.
//
// Labels do not name the export, so the stranger can also be the copy of a namesake in another API.
// It is taken for that if this agent was the first to hold the source, or has dealt with its copy.
func (f *Facts) misnamed() error {
	placed := f.Source.Annotation(record.PlacedAnnotation)
	heldFirst := !f.HeldBefore || !f.HeldAt.IsZero() || f.Raced
	dealtWith := f.CopyLost || f.Memory.Removed != "" || placed == record.NeverPlaced || placed == f.ownMark()
	if f.Stranger == nil || heldFirst || dealtWith {
		return nil
	}
	return &failure.OtherAgent{Copy: f.Stranger.Key, Agent: f.Stranger.Label(record.AgentKey)}
}
