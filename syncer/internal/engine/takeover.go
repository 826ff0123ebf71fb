package engine

import (
	"context"
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/legacy"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

var errTakingOver = fmt.Errorf("%w: other copies are still being taken over", copier.ErrStale)

// legacyState reads the source's state Secret, at most once in a pass.
func (p *pass) legacyState(ctx context.Context) (state legacy.State, err error) {
	if p.state == nil {
		p.state, err = legacy.Read(ctx, p.Service, p.Namespace, p.Plan.Tenant.GroupVersionKind(), p.key)
	}
	return p.state, err
}

// sentBeforeTakeover returns what stands in for the record of a copy that has none.
func (p *pass) sentBeforeTakeover(ctx context.Context) (merge.Fields, error) {
	state, err := p.legacyState(ctx)
	if err != nil {
		return nil, err
	}
	return state.Sent(p.key, p.Plan.Tenant.Kind, p.Plan.Rules.Mode)
}

// awaitTakeover holds back a deletion until every source has had a pass, if
// some copies have no record yet. Until then, the users of a shared related
// copy are not all known.
func (p *pass) awaitTakeover() error {
	if len(p.Plan.Related) > 0 && !p.ledger.swept() && len(p.copies.Find(link.UnrecordedTerm(p.Agent))) > 0 {
		return errTakingOver
	}
	return nil
}
