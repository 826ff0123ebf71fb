package related

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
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

// A sweep is one look at the related objects of a tenant. One that finds nothing costs no request.
type sweep struct {
	*Pass

	census   fate.Census
	caughtUp func() error
	// unfinished says, by origin, why a copy has yet to be dealt with.
	unfinished map[string]error
	// unlisted says why some copies of the tenant's originals may not have been seen.
	unlisted error
	// Leftovers is filled in as the sweep goes.
	*Leftovers
}

// Leftovers is what a sweep could not release.
type Leftovers struct {
	Copies int
	// Holds says why each of some originals keeps the finalizer.
	Holds map[record.Ref]error
}

// Sweep releases what no primary of the scope's tenant remembers.
// settled is as in [fate.Census].
func (p *Pass) Sweep(ctx context.Context, settled func(source object.Key) bool) (left Leftovers, failed error) {
	inSight, err := p.scope.Tenant.InSight()
	if err != nil {
		return left, err
	}
	doubts := sync.OnceValue(func() fate.Doubts { return p.doubts(settled) })
	s := sweep{Pass: p, caughtUp: sync.OnceValue(func() error { return p.catchUp(ctx) }), Leftovers: &left}
	s.unfinished, left.Holds = map[string]error{}, map[record.Ref]error{}
	s.census = fate.Census{
		Plan: p.syncer.Plan, Keeper: p.syncer.Keeper, Copies: p.syncer.Copies, Source: p.scope.Sources.Get, Settled: settled,
		Knows:  func(_, term string) bool { return inSight || p.syncer.dropped.Get(term) },
		Doubts: func(string) fate.Doubts { return doubts() },
	}
	// These come first, since a hold must outlast our part in the copy, and a primary can go while copies are judged.
	idle, roster := s.idleHolds(), p.syncer.Roster()
	for _, resource := range p.syncer.Plan.Destinations() {
		cache, err := p.scope.View.Cache(resource) // There is another sweep once it has filled.
		if resource.Side == object.ServiceSide && hidesCopies(err) {
			s.unlisted = cmp.Or(s.unlisted, err)
		}
		for _, copied := range cache.Find(p.source().UserTerm()) {
			if !inSight && roster.Anothers(p.scope.Name, record.OwnerOf(copied)) {
				continue
			}
			stays, err := s.judge(ctx, resource, copied)
			if failed = errors.Join(failed, err); stays {
				left.Copies++
				p.scope.View.Await(resource, copied.Namespace, copied.Name)
			}
		}
	}
	if p.scope.Suspension != nil {
		return left, failed
	}
	for _, use := range idle {
		failed = errors.Join(failed, s.releaseHold(ctx, use))
	}
	return left, failed
}

func (p *Pass) doubts(settled func(source object.Key) bool) fate.Doubts {
	tally := fate.Tally{Keeper: p.syncer.Keeper, Copies: p.syncer.Copies, Sources: p.scope.Sources.All(), Settled: settled}
	return tally.Doubts(p.scope.Name)
}

func (s sweep) judge(ctx context.Context, resource object.Resource, copied *object.Object) (stays bool, err error) {
	rec, _ := record.Related(copied)
	defer s.lockOrigin(rec.Origin)()
	stray := s.census.Judge(copied, resource)
	if s.scope.Suspension != nil { // What is left over is counted, and stays.
		return stray.Left != "" || stray.Step.Delete, nil
	}
	if stray.Step != (fate.Step{}) {
		if err := s.caughtUp(); err != nil {
			return false, err
		}
		stray = s.census.Judge(copied, resource)
	}
	place := record.NewRef(resource.GroupVersionResource, copied.Namespace, copied.Name)
	err = s.take(ctx, record.Use{Origin: resource.Side.Opposite(), Copy: place}, fate.Recorded(copied), stray.Step)
	if stray.Left == fate.Doubt {
		s.unfinished[rec.Origin] = ErrInDoubt
		err = cmp.Or(err, ErrInDoubt)
	} else if err != nil && !outOfReach(err) {
		s.unfinished[rec.Origin] = err
	}
	return stray.Left != "" || stray.Step.Delete && err != nil, err
}

// idleHolds returns the held originals that no primary with a source follows.
func (s sweep) idleHolds() (idle []record.Use) {
	for _, resource := range s.syncer.Plan.Supplies() {
		cache, _ := s.scope.View.Cache(object.TenantSide.Resource(resource))
		for _, held := range cache.Find(s.source().HeldTerm()) {
			original := record.NewRef(resource, held.Namespace, held.Name)
			if !held.Terminating() && !s.facts().StillHeld(original) { // A deleted one is for [Pass.Finalize].
				idle = append(idle, record.Use{Origin: object.TenantSide, Original: original})
			}
		}
	}
	return idle
}

func (s sweep) releaseHold(ctx context.Context, use record.Use) error {
	if err := s.caughtUp(); err != nil {
		return err
	}
	setsErr := s.catchUpOnSets(ctx, use.Original)
	defer s.lock(use)()
	if s.facts().StillHeld(use.Original) {
		return nil
	}
	err := cmp.Or(s.unlisted, setsErr, s.unfinished[use.OriginDigest(s.scope.Name)])
	if err == nil && s.census.Doubts(s.scope.Name).Unknown {
		err = ErrInDoubt
	}
	if err == nil {
		err = s.unhold(ctx, use)
	}
	if err != nil && !failure.IsStale(err) && !errors.Is(err, failure.ErrFilling) {
		s.Holds[use.Original] = err
	}
	return err
}
