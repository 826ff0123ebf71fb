package related

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// ErrInDoubt asks for another sweep, since what it waits for may pass without a change that is watched.
var ErrInDoubt = errors.New(string(fate.Doubt))

// Dropped takes the record of a primary's copy that has gone, and had no source.
func (s *Syncer) Dropped(last record.Record) {
	for _, use := range last.Uses {
		s.dropped.Put(last.Source.UseTerm(use), true)
	}
}

// Tenants returns the tenants for whom an object bears a mark of the definition's related entries.
// The empty name stands for those that a record does not name.
func (s *Syncer) Tenants(obj *object.Object) (tenants []string) {
	if obj.Tenant != "" && record.HoldsOn(obj, record.Primary).Has(s.Keeper.Resource) {
		return []string{obj.Tenant}
	}
	rec, _ := s.Keeper.Related(obj)
	for _, user := range rec.Users {
		if user.Resource == s.Keeper.Resource {
			tenants = append(tenants, user.Witness(obj).Tenant)
		}
	}
	return tenants
}

// Sweep releases what no primary of the scope's tenant remembers, and counts the copies that must stay.
// settled is as in [fate.Census].
func (p *Pass) Sweep(ctx context.Context, settled func(source object.Key) bool) (left int, failed error) {
	catchUp := sync.OnceValue(func() error { return p.catchUp(ctx) }) // A sweep that finds nothing costs no request.
	inSight, err := p.scope.Tenant.InSight()
	if err != nil {
		return 0, err
	}
	inDoubt := sync.OnceValue(func() bool {
		return slices.ContainsFunc(p.scope.Sources.All(), func(source *object.Object) bool {
			return source.Tenant == p.scope.Name && fate.UsesUnknown(source, p.syncer.Keeper, p.syncer.Copies)
		})
	})
	census := fate.Census{
		Plan: p.syncer.Plan, Keeper: p.syncer.Keeper, Copies: p.syncer.Copies, Source: p.scope.Sources.Get, Settled: settled,
		Knows:   func(_, term string) bool { return inSight || p.syncer.dropped.Get(term) },
		InDoubt: func(string) bool { return inDoubt() },
	}
	for _, resource := range p.syncer.Plan.Destinations() {
		cache, _ := p.scope.View.Cache(resource) // There is another sweep once it has filled.
		for _, copied := range cache.Find(p.source().UserTerm()) {
			stays, err := p.sweepCopy(ctx, census, resource, copied, catchUp)
			if failed = errors.Join(failed, err); stays {
				left++
				p.scope.View.Await(resource, copied.Namespace, copied.Name)
			}
		}
	}
	return left, errors.Join(failed, p.sweepHolds(ctx, inDoubt, catchUp))
}

func (p *Pass) sweepCopy(
	ctx context.Context, census fate.Census, resource object.Resource, copied *object.Object, catchUp func() error,
) (stays bool, err error) {
	rec, _ := record.Related(copied)
	defer p.lockOrigin(rec.Origin)()
	stray := census.Judge(copied, resource)
	if stray.Step != (fate.Step{}) {
		if err := catchUp(); err != nil {
			return false, err
		}
		stray = census.Judge(copied, resource)
	}
	place := record.NewRef(resource.GroupVersionResource, copied.Namespace, copied.Name)
	err = p.take(ctx, record.Use{Origin: resource.Side.Opposite(), Copy: place}, fate.Recorded(copied), stray.Step)
	if err == nil && stray.Left == fate.Doubt {
		err = ErrInDoubt
	}
	return stray.Left != "" || stray.Step.Delete && err != nil, err
}

// sweepHolds lets go of the originals that no primary with a source follows.
func (p *Pass) sweepHolds(ctx context.Context, inDoubt func() bool, catchUp func() error) (failed error) {
	sweep := func(use record.Use) error {
		defer p.lock(use)()
		if p.facts().StillHeld(use.Original) {
			return nil
		}
		switch err := catchUp(); {
		case err != nil, p.facts().StillHeld(use.Original):
			return err
		case inDoubt():
			return ErrInDoubt
		}
		return p.unhold(ctx, use)
	}
	for _, resource := range p.syncer.Plan.Supplies() {
		cache, _ := p.scope.View.Cache(object.TenantSide.Resource(resource))
		for _, held := range cache.Find(p.source().HeldTerm()) {
			if !held.Terminating() { // That is for [Pass.Finalize].
				use := record.Use{Origin: object.TenantSide, Original: record.NewRef(resource, held.Namespace, held.Name)}
				failed = errors.Join(failed, sweep(use))
			}
		}
	}
	return failed
}
