package related

import (
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// catchUp makes sure that the index has every user that an earlier leader recorded for the tenant.
func (p *Pass) catchUp(ctx context.Context) error {
	if p.scope.Horizon.Passed() {
		return nil
	}
	return p.syncer.Copies.Search(ctx, record.TenantLabel+"="+p.scope.Name)
}

// catchUpOn makes sure that the cache has every member of a set that an earlier leader copied. No primary lists them.
// The copies that this leader makes or joins enter the cache at once, so one list for each namespace is enough.
func (p *Pass) catchUpOn(ctx context.Context, header record.Use) error {
	side := header.Origin.Opposite()
	at := shelf{side.Resource(header.Copy.GroupVersionResource()), header.Copy.Key(side, p.scope.Name)}
	into, err := p.scope.View.Cache(at.resource)
	if err == nil && !p.syncer.caughtUp.Get(at) && into.Server.Reaches(at.within.Namespace) {
		err = into.Refresh(ctx, at.within.Tenant, at.within.Namespace)
		p.syncer.caughtUp.Put(at, err == nil)
	}
	if hidesCopies(err) {
		return err
	}
	return nil
}

// catchUpOnSets is [Pass.catchUpOn] for each set that a tenant's original can be in.
func (p *Pass) catchUpOnSets(ctx context.Context, original record.Ref) error {
	term := p.source().SetsTerm(original)
	for _, primary := range p.syncer.Copies.Find(term) {
		for _, use := range p.syncer.Keeper.Whose(primary).Record.Uses {
			if !use.Supplied() || !use.IsHeader() || p.source().SetsTerm(use.Original) != term {
				continue
			}
			if err := p.catchUpOn(ctx, use); err != nil {
				return err
			}
		}
	}
	return nil
}

// A shelf is the objects of one resource in one namespace.
type shelf struct {
	resource object.Resource
	within   object.Key
}
