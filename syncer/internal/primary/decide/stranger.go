package decide

import (
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// misnamed fails if the stranger is the source's copy, made under the name that this agent ought to have.
// A second copy would then be an empty one, and releasing the source would make the first an orphan.
//
// Labels do not name the export, so the stranger can also be the copy of a namesake in another API.
// That is certain if we were the first to hold the source, or have had a copy of our own.
func (f *Facts) misnamed() error {
	ourSource := !f.HeldBefore || !f.HeldAt.IsZero() || f.CopyLost || f.Memory.Removed != "" || f.Raced
	if f.Stranger == nil || ourSource {
		return nil
	}
	return &failure.OtherAgent{Copy: f.Stranger.Key, Agent: f.Stranger.Label(record.AgentKey)}
}
