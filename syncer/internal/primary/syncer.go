// Package primary makes passes over sources. It gathers the facts for package decide, and takes the steps.
package primary

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/memory"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/namespaces"
	"github.com/syncvisor/syncvisor/syncer/internal/notice"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// Settings are the same for every definition of an agent.
type Settings struct {
	// AdoptUnlinked takes over an object that has a copy's name and belongs to nobody.
	AdoptUnlinked bool
	// AllEvents adds Normal events to the warnings that tenants get.
	AllEvents bool
	// ForeignKinds is set if others publish the kinds, which can then differ from the plan's.
	ForeignKinds bool
}

// Meter is told of the passes.
type Meter interface {
	// Synced gets the time from an object's change to the end of a pass that wrote something.
	Synced(latency time.Duration)
	Failed()
	// Recreated is told of a copy that has been made in place of one that vanished.
	Recreated()
}

// Config is what the passes of one child work with.
type Config struct {
	Settings Settings
	Plan     *plan.Plan
	Keeper   record.Keeper
	Meter    Meter
	// Suspension returns nil for a tenant that is not suspended.
	Suspension func(tenant string) *failure.Waiting
	// Roster says which other agents run the definition now.
	Roster func() split.Roster
	// Inherit returns the records that a source's copies get from before a takeover.
	Inherit func(ctx context.Context, source object.Key) record.Inherit
	// Seeds has the resource of each of the plan's seeds. Namespaces is the child's ticket.
	Seeds      []schema.GroupVersionResource
	Namespaces *namespaces.Ticket
	// MayBePrimary and WasOriginal are as in [related.Config].
	MayBePrimary func(resource schema.GroupResource) bool
	WasOriginal  func(ctx context.Context, tenant string, key object.Key, kind string) (bool, error)
}

// Syncer makes the passes of one child. Passes over different sources may run at once.
type Syncer struct {
	Config
	Related *related.Syncer
	// Line is nil unless the plan has a rollout.
	Line *rollout.Line

	copies *apiserver.Cache
	copier *copier.Copier
	memory copier.Memo[object.Key, decide.Memory]
	// lost keeps the owner and the uses of a copy that someone deleted, until there is another.
	lost copier.Memo[object.Key, record.Record]
	// heldAt says when a new source was given the finalizer, and raced holds those that were deleted all the same.
	heldAt copier.Memo[types.UID, time.Time]
	raced  copier.Memo[object.Key, decide.Sighting]
	// outrun counts a source's last passes that have met a stale read.
	outrun copier.Memo[object.Key, int]
	// accounts has an [account] for each tenant, if there are quotas.
	accounts sync.Map
}

// New returns a syncer that works on a cache of the copies.
func New(config Config, copies *apiserver.Cache) *Syncer {
	s := &Syncer{
		Config: config, copies: copies, copier: copier.New(config.Keeper.Agent),
		memory: copier.NewMemo[object.Key, decide.Memory](), lost: copier.NewMemo[object.Key, record.Record](),
		heldAt: copier.NewMemo[types.UID, time.Time](), raced: copier.NewMemo[object.Key, decide.Sighting](),
		outrun: copier.NewMemo[object.Key, int](),
	}
	s.Related = related.New(related.Config{
		Plan: s.Plan, Keeper: s.Keeper, Copier: s.copier, Copies: copies,
		MayBePrimary: s.MayBePrimary, WasOriginal: s.WasOriginal, Roster: s.Roster,
	})
	if s.Plan.Rollout != nil {
		s.Line = rollout.NewLine(*s.Plan.Rollout)
	}
	return s
}

func (s *Syncer) forget(source object.Key) {
	s.memory.Forget(source)
	s.lost.Forget(source)
}

// Site is one endpoint, as the passes over its sources see it.
type Site struct {
	Endpoint tenancy.Endpoint
	Sources  *apiserver.Cache
	Ledger   Ledger
	Crowds   *related.Crowds
	Notices  *notice.Board
	// Originals is as in [related.Scope].
	Originals related.Locks
	// Review has [Syncer.Due] asked for a tenant. It does not block.
	Review func(tenant string)
	// The rest is set just before the first pass. Unsettled is as [Syncer.Unsettled] returns it.
	Unsettled                  map[string]sets.Set[object.Key]
	Began                      time.Time
	SourceHorizon, CopyHorizon apiserver.Horizon
}

// Scope returns one of the site's tenants, as one pass sees it.
func (s *Site) Scope(tenant string, v *view.View, ticket *memory.Ticket) related.Scope {
	return related.Scope{
		Name: tenant, Tenant: s.Endpoint.Tenant(v), View: v, Horizon: s.CopyHorizon, Originals: &s.Originals,
		Sources: s.Sources, Crowds: s.Crowds, Endpoint: s.Endpoint, Memory: ticket,
	}
}

// A Turn is one source's occasion for a pass.
type Turn struct {
	Source object.Key
	// Woken is when something changed. It is zero for a routine check or a retry.
	Woken time.Time
	// Retries counts the failed passes just before this one.
	Retries int
}

// Pass brings one source and its copy in step, as far as it can now, and notes the outcome in the site's ledger.
func (s *Syncer) Pass(ctx context.Context, site *Site, scope related.Scope, turn Turn) decide.Outcome {
	p := &pass{syncer: s, site: site, scope: scope, inherit: s.Inherit(ctx, turn.Source)}
	defer p.settleAccount(turn.Source)
	wait := p.run(ctx, turn.Source)
	p.fail(p.giveVerdict(ctx))
	p.keepNamespace(turn.Source)
	outcome := decide.Conclude(&p.facts, p.failures, wait, turn.Retries)
	p.leaveLine(turn.Source, outcome)
	if outcome.Stale {
		s.outrun.Put(turn.Source, s.outrun.Get(turn.Source)+1)
	} else {
		s.outrun.Forget(turn.Source)
	}
	if vacant := p.facts.Source != nil && p.facts.Vacant(); vacant != p.facts.Memory.Vacant {
		p.facts.Memory.Vacant = vacant
		p.remember(p.facts.Memory)
	}
	if p.facts.Raced && !outcome.Retry && outcome.Wait == 0 {
		s.raced.Forget(turn.Source)
		s.forget(turn.Source)
	}
	if ctx.Err() == nil {
		p.report(ctx, turn.Source, outcome)
	}
	if p.wrote && !turn.Woken.IsZero() {
		s.Meter.Synced(time.Since(turn.Woken))
	}
	return outcome
}
