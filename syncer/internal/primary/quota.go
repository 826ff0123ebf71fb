package primary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
)

// An account is one tenant's standing with the quotas.
type account struct {
	*quota.Account

	mu sync.Mutex
	// searched is set once the server has been asked for the tenant's copies, after all earlier writes had landed.
	searched bool
}

func (s *Syncer) account(tenant string) *account {
	found, exists := s.accounts.Load(tenant)
	if !exists {
		found, _ = s.accounts.LoadOrStore(tenant, &account{Account: quota.NewAccount()})
	}
	return found.(*account)
}

// Unsettled returns, by tenant, the sources for which whoever ran before may have had a write under way.
func (s *Syncer) Unsettled(sources *apiserver.Cache) map[string]sets.Set[object.Key] {
	if len(s.Plan.Quotas) == 0 {
		return nil
	}
	unsettled := map[string]sets.Set[object.Key]{}
	for _, source := range sources.All() {
		_, rec, _ := s.Keeper.CopyOf(source, s.copies, func() (object.Key, error) { return object.Key{}, nil })
		if record.HoldsOn(source, record.Primary).Has(record.Primary) && rec.Edition != record.EditionOf(source) {
			if unsettled[source.Tenant] == nil {
				unsettled[source.Tenant] = sets.New[object.Key]()
			}
			unsettled[source.Tenant].Insert(source.Key)
		}
	}
	return unsettled
}

// claimRoom holds back a write that would take the tenant past a quota.
func (p *pass) claimRoom(ctx context.Context, write merge.Write) (err error) {
	s, f := p.syncer, &p.facts
	if len(s.Plan.Quotas) == 0 || f.Copy != nil && !write.Alters() && f.Unedited() && !p.changesRecordedAmount() {
		return nil
	}
	claim := quota.Claim{Source: f.Source.Key, Since: f.Source.CreatedAt(), Wants: p.draft.Wants}
	for _, q := range s.Plan.Quotas {
		limit, err := q.Max.Of(ctx, "{}", p.names)
		if err != nil {
			return err
		}
		claim.Max = append(claim.Max, limit)
	}
	doubt := p.doubtLeft()
	if doubt <= 0 {
		if err := p.catchUp(ctx); err != nil {
			return err
		}
	}
	read := func() (quota.Usage, error) { return s.usage(ctx, p.scope, p.names) }
	granted, err := s.account(f.Source.Tenant).Claim(claim, doubt <= 0, read, time.Now())
	switch {
	case err != nil:
		return err
	case granted.Shortfall != nil:
		return p.overQuota(*granted.Shortfall, claim.Max[granted.Shortfall.Quota])
	case granted.Deferred:
		return failure.Later(doubt)
	}
	return nil
}

// changesRecordedAmount is false for a copy that is only being told what it has always taken.
func (p *pass) changesRecordedAmount() bool {
	for i, q := range p.syncer.Plan.Quotas {
		if recorded := p.facts.Record.Amounts[q.Key]; recorded != "" && recorded != p.draft.Wants[i].String() {
			return true
		}
	}
	return false
}

// doubtLeft is positive while a write by whoever ran before could still land for another of the tenant's sources.
func (p *pass) doubtLeft() time.Duration {
	source := p.facts.Source.Key
	if others := p.site.Unsettled[source.Tenant]; len(others) == 0 || len(others) == 1 && others.Has(source) {
		return 0
	}
	return time.Until(p.site.Began.Add(decide.Grace))
}

// catchUp gets the tenant's copies from the server, once, unless the cache is known to have them.
func (p *pass) catchUp(ctx context.Context) error {
	tenant := p.facts.Source.Tenant
	if p.facts.CopiesCurrent && len(p.site.Unsettled[tenant]) == 0 {
		return nil
	}
	a := p.syncer.account(tenant)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.searched {
		return nil
	}
	landed := len(p.site.Unsettled[tenant]) == 0 || time.Since(p.site.Began) >= decide.Grace
	err := p.syncer.copies.Search(ctx, record.TenantLabel+"="+tenant)
	a.searched = err == nil && landed
	return err
}

func (p *pass) overQuota(lacking quota.Shortfall, limit resource.Quantity) error {
	q, needs := p.syncer.Plan.Quotas[lacking.Quota], quota.Like(lacking.Needs, limit)
	text := fmt.Sprintf("the quota %q allows %s in all, and has no room for %s more", q.Name, &limit, needs)
	if p.syncer.Plan.Retain {
		text += "; what the provider retains of deleted objects counts too"
	}
	return &failure.Waiting{Reason: feedback.OverQuota, For: text}
}

// usage reads what a tenant's copies take. All count until they are gone, since until then they cost the provider.
func (s *Syncer) usage(ctx context.Context, scope related.Scope, tenant plan.TenantNames) (quota.Usage, error) {
	usage := quota.Usage{}
	for _, copied := range s.Keeper.CandidatesOf(scope.Name, s.copies) {
		link, ours := s.Keeper.Ours(copied)
		if !ours {
			continue
		}
		amounts := make(quota.Amounts, len(s.Plan.Quotas))
		for i, q := range s.Plan.Quotas {
			var err error
			if amounts[i], err = resource.ParseQuantity(link.Record.Amounts[q.Key]); err != nil {
				amounts[i], err = s.estimate(ctx, q, copied, link, scope.Sources, tenant)
			}
			if err != nil && !failure.IsFinal(err) {
				return nil, err
			}
		}
		usage[link.Source] = usage[link.Source].Plus(amounts)
	}
	return usage, ctx.Err()
}

// estimate returns the amount of a copy that records none for a quota as it is now.
// An edited source says nothing of it, since the edit may be the very one that waits for room.
func (s *Syncer) estimate(
	ctx context.Context, q plan.Quota, copied *object.Object, link record.Link, sources *apiserver.Cache,
	tenant plan.TenantNames,
) (resource.Quantity, error) {
	if q.Key == "" {
		return q.Amount.Of(ctx, "{}", tenant)
	}
	source := sources.Get(link.Source)
	if source == nil || link.Record.Edition != record.EditionOf(source) {
		if former, err := resource.ParseQuantity(q.Former(link.Record.Amounts)); err == nil {
			return former, nil
		}
		source = nil
	}
	copied, copyErr := s.copies.WithBody(ctx, copied)
	source, sourceErr := sources.Whole(ctx, source)
	if err := cmp.Or(copyErr, sourceErr); err != nil {
		return resource.Quantity{}, err
	}
	return q.Amount.Of(ctx, s.Plan.Rules.AsOrdered(copied, source), tenant)
}

// settleAccount gives up the room that the pass has set aside, and the source's place in the line unless it waits.
func (p *pass) settleAccount(key object.Key) {
	if len(p.syncer.Plan.Quotas) == 0 {
		return
	}
	ending, obstacle := quota.Finished, p.facts.Obstacle
	switch waiting, _ := errors.AsType[*failure.Waiting](obstacle); {
	case failure.IsUnanswered(obstacle):
		ending = quota.Unanswered
	case failure.IsFleeting(obstacle), waiting != nil && waiting.Reason == feedback.OverQuota:
		ending = quota.Waiting
	}
	if p.syncer.account(key.Tenant).Settle(key, ending, time.Now()) {
		p.site.Review(key.Tenant)
	}
}

// Due returns those of a tenant's waiting sources that there is room for, and when to ask again, or zero.
func (s *Syncer) Due(ctx context.Context, scope related.Scope) ([]object.Key, time.Duration, error) {
	return s.account(scope.Name).Due(func() (quota.Usage, error) {
		tenant := plan.TenantNames{ClusterName: scope.Name}
		if s.Plan.TenantPaths {
			tenant.ClusterPath, _ = scope.Tenant.Path() // Without it no source gets as far as the line.
		}
		return s.usage(ctx, scope, tenant)
	}, time.Now())
}
