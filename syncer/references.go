package syncer

import (
	"context"
	"errors"

	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// link gives a plan the definitions that its references name, as they are in force.
func (a *agent) link(ctx context.Context, def *definition, compiled *plan.Plan) (_ *plan.Plan, failed error) {
	linked := compiled.Linked(func(name string) *plan.Referent {
		spec := &def.Spec
		if name != def.Name {
			spec = a.directory.inForce(name)
		}
		if spec == nil {
			return nil
		}
		source, err := a.describe(ctx, plan.KindOf(spec))
		if err == nil {
			return plan.ReferentOf(spec, source)
		} else if !errors.Is(err, apiserver.ErrNoKind) {
			failed = err
		}
		return nil
	})
	return linked, supervisor.Transient(failed)
}
