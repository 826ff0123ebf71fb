package decide

import (
	"cmp"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// FollowsRules reports whether an update would alter the copy for no other reason than that the rules have changed.
// Only such a write waits for its turn in a rollout. now is the basis that it would record.
func (f *Facts) FollowsRules(write merge.Write, now record.Basis) bool {
	was := f.Record.Basis
	switch {
	case f.Record.Owner.UID != f.ownMark(), was.Rules == now.Rules, len(write.Visible()) == 0:
		return false
	case write.Repair && (was.Corrects || !now.Corrects): // Someone else has edited the copy.
		return false
	case was.Metadata != "" && was.Metadata != now.Metadata:
		return false
	}
	// A new schema changes the content and not the generation. A status without a subresource does the reverse.
	return was.Content == now.Content || now.Edition != "" && now.Edition == cmp.Or(was.Edition, f.Record.Edition)
}

// NextBasis returns what a copy that has not been written is to record, so that an edit
// which has changed nothing on it does not let the next change of the rules pass for one.
// behind is set if the copy waits for its turn.
func (f *Facts) NextBasis(now record.Basis, behind bool) record.Basis {
	now.Rules = f.Record.Basis.Rules // Noting new rules would cost a write to every copy.
	if behind {
		now.Corrects = f.Record.Basis.Corrects
	}
	return now
}
