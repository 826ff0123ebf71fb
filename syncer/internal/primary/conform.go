package primary

import (
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// conformed returns the source as the published schema has it, which is all that rules may see of it.
func (p *pass) conformed() *object.Object {
	if source := p.facts.Source; p.conformedFrom != source {
		p.conformedFrom, p.conformedTo = source, source
		if p.schema != nil && plan.CheckSize(source) == nil { // The rules refuse one that is too large to decode.
			p.conformedTo = p.schema.Conform(source, p.syncer.Plan.Rules.Reserved)
		}
	}
	return p.conformedTo
}

// mayFollowTheCRD reports whether a write could be due to nothing but the tenant's CRD. When that goes back to an
// older revision, as GitOps makes it do, fields vanish from objects that nobody has edited.
func (p *pass) mayFollowTheCRD(write merge.Write) bool {
	unedited := p.facts.Record.Edition == record.EditionOf(p.facts.Source)
	return p.schema != nil && unedited && write.Alters() && !write.Repair
}

// checkSchema refuses a source that its server would have refused, had it had the published schema.
// The copy may be nil.
func (p *pass) checkSchema(ctx context.Context, copied *object.Object) error {
	err := p.schema.Check(ctx, p.conformed(), copied)
	if p.syncer.Plan.Rules.Mode == record.Follow {
		err = failure.Redact(err)
	}
	return failure.Wrap(err, "it breaks the published schema")
}
