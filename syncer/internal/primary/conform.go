package primary

import (
	"context"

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
			p.conformedTo = p.schema.Conform(source)
		}
	}
	return p.conformedTo
}

// checkSchema refuses a source that its server would have refused, had it had the published schema.
func (p *pass) checkSchema(ctx context.Context) error {
	err := p.schema.Check(ctx, p.conformed(), p.current)
	if p.syncer.Plan.Rules.Mode == record.Follow {
		err = failure.Redact(err)
	}
	return failure.Wrap(err, "it breaks the published schema")
}
