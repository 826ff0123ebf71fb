// Package related keeps the related objects of each primary in step, and lets go of them again.
// It gathers the facts for package fate, and makes the requests that follow from its decisions.
package related

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/memory"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// errPending says that a step waits for another one, which reports its own failure.
var errPending = errors.New("it waits for another related object")

// Config is what a [Syncer] works with.
type Config struct {
	Plan   *plan.Plan
	Keeper record.Keeper
	Copier *copier.Copier
	// Copies caches the copies of the primaries.
	Copies *apiserver.Cache
	// Roster says which other agents run the definition now.
	Roster func() split.Roster
	// MayBePrimary reports whether some agent could be syncing a resource in its own right.
	MayBePrimary func(resource schema.GroupResource) bool
	// WasOriginal reports whether an object was copied for any of a tenant's primaries before a takeover.
	WasOriginal func(ctx context.Context, tenant string, key object.Key, kind string) (bool, error)
}

// Syncer handles the related objects of one definition.
type Syncer struct {
	Config

	// withdrawn says when the deletion of a tenant's original was first seen.
	withdrawn copier.Memo[types.UID, time.Time]
	// dropped has the [record.Source.UseTerm] of the uses whose primary was seen to go.
	dropped copier.Memo[string, bool]
	// rewrites is by [record.User.Naming].
	rewrites copier.Memo[string, naming]
	// caughtUp has what [Pass.catchUpOn] has listed.
	caughtUp copier.Memo[shelf, bool]
}

// New returns a syncer with no memory.
func New(config Config) *Syncer {
	return &Syncer{
		Config: config, withdrawn: copier.NewMemo[types.UID, time.Time](), dropped: copier.NewMemo[string, bool](),
		rewrites: copier.NewMemo[string, naming](), caughtUp: copier.NewMemo[shelf, bool](),
	}
}

// Scope is one tenant as one pass sees it.
type Scope struct {
	Name    string
	Tenant  tenancy.Tenant
	View    *view.View
	Sources *apiserver.Cache
	Crowds  *Crowds
	// Suspension is set while nothing of the tenant may go down.
	Suspension *failure.Waiting
	// Horizon says whether the cache of the primaries' copies is current.
	Horizon apiserver.Horizon
	// Originals is locked per original, so that one primary cannot decide that
	// it was the last user while another is finding the copy in order.
	Originals *Locks
	Memory    *memory.Ticket
	Endpoint  tenancy.Endpoint
}

// Primary is a source with its copy, which may be nil if the source is deleted.
type Primary struct {
	plan.Primaries

	// Record is that of the copy, and InSync is as in [fate.Primary].
	Record  record.Record
	InSync  bool
	Inherit record.Inherit
	// New is set if the source has only just been given its finalizer, so that its server has vouched for it.
	New bool
}

// A Pass is one run over the related objects of one primary. It keeps Primary up to date with what it writes.
type Pass struct {
	Primary Primary

	syncer   *Syncer
	scope    Scope
	failures []error
	failed   map[string]bool // by entry
	// made is what the pass has to add to [record.Record.Made].
	made map[string]string
	// namings is as in [fate.Primary].
	namings map[record.Use]string
	// selections and summaries are by set.
	selections map[string]*plan.Selection
	summaries  map[string]*summary
	// crowd is set in [Pass.Tend].
	crowd *crowd
}

// Begin starts a pass. The primary is empty for [Pass.Finalize], [Pass.Sweep] and [Pass.Tend].
func (s *Syncer) Begin(scope Scope, primary Primary) *Pass {
	return &Pass{
		Primary: primary, syncer: s, scope: scope, failed: map[string]bool{}, made: map[string]string{},
		namings: map[record.Use]string{}, selections: map[string]*plan.Selection{}, summaries: map[string]*summary{},
	}
}

// source has no name in a pass without a primary.
func (p *Pass) source() record.Source {
	if p.Primary.Source == nil {
		return p.syncer.Keeper.Source(object.Key{Tenant: p.scope.Name})
	}
	return p.syncer.Keeper.Source(p.Primary.Source.Key)
}

func (p *Pass) facts() fate.Primary {
	return fate.Primary{
		Plan: p.syncer.Plan, Source: p.source(), Copies: p.syncer.Copies,
		Copy: p.Primary.Copy, Uses: p.Primary.Record.Uses, InSync: p.Primary.InSync, Namings: p.namings,
		HasSource: func(copied *object.Object) bool { return p.sourceOf(copied) != nil }, Members: p.members,
	}
}

// frozen reports whether a use's copy must stay as it is, since its original is a suspended tenant's.
func (p *Pass) frozen(use record.Use) bool { return use.Supplied() && p.scope.Suspension != nil }

func (p *Pass) fail(entry string, err error) {
	p.failed[entry] = p.failed[entry] || err != nil
	if err != nil && !errors.Is(err, errPending) {
		p.failures = append(p.failures, &failure.Entry{Entry: entry, Err: err})
	}
}

// Sync brings a living primary's related objects in step. It returns a failure for each thing that is not.
func (p *Pass) Sync(ctx context.Context) []error {
	found := p.find(ctx)
	wanted, uses := p.facts().Survey(found)
	if err := p.save(ctx, uses); err != nil {
		return append(p.failures, err)
	}
	// New uses are taken up first, so that a copy which both old and new need is never without a user.
	failing := p.follow()
	for _, use := range wanted {
		if err := p.acquire(ctx, use); err != nil {
			p.fail(use.Entry, err)
			failing = append(failing, use)
		}
	}
	p.report(ctx, found)
	err := p.dropLeaving(ctx, failing)
	if err == nil {
		err = p.save(ctx, p.Primary.Record.Uses)
	}
	if err == nil {
		err = p.announce(ctx, wanted, found)
	}
	return append(p.failures, err)
}

// report fails the entries whose copy no longer follows anything, or that name what a new primary could not.
func (p *Pass) report(ctx context.Context, found fate.Findings) {
	for _, use := range p.facts().Current() {
		if !p.failed[use.Entry] && fate.Stale(use, found.Seen[use]) {
			p.fail(use.Entry, p.confirmStale(ctx, use))
		}
	}
	for _, use := range found.Located {
		original := found.Seen[use].Original
		unwritten := original == nil || use.Mirrors(original, p.scope.Name) // A write would have found the name taken.
		if !p.failed[use.Entry] && p.facts().EntryOf(use).Gates() && unwritten {
			p.fail(use.Entry, p.check(use))
		}
	}
}

// confirmStale asks the server first, since the cache can still show a copy that has gone with its original.
func (p *Pass) confirmStale(ctx context.Context, use record.Use) error {
	copied, err := p.live(ctx, use, use.Origin.Opposite())
	cached, _, _ := p.cached(use, use.Origin.Opposite())
	if copied == nil || cached == nil || copied.Version != cached.Version {
		return errors.Join(err, failure.ErrStale)
	}
	return p.limits(use).Explain(failure.ErrOutOfSight)
}

// Prune releases only the uses whose entry has left the definition.
func (p *Pass) Prune(ctx context.Context) []error {
	err := p.save(ctx, p.facts().Prune())
	if err == nil {
		err = p.dropLeaving(ctx, nil)
	}
	return append(p.failures, err)
}

// save writes the primary's uses, and the copies that they have had, if either has changed.
func (p *Pass) save(ctx context.Context, uses []record.Use) (err error) {
	primary, made := &p.Primary, map[string]string{}
	for _, use := range uses {
		pair := use.Pair()
		if copied := cmp.Or(p.made[pair], primary.Record.Made[pair]); copied != "" {
			made[pair] = copied
		}
	}
	if slices.Equal(uses, primary.Record.Uses) && maps.Equal(made, primary.Record.Made) {
		return nil
	}
	primary.Record.Uses, primary.Record.Made = uses, made
	p.unfollow()
	if primary.Copy != nil && primary.Record.Source != nil {
		primary.Copy, err = p.syncer.Copier.Amend(ctx, p.syncer.Copies, primary.Copy, record.Marks{}, primary.Record)
	}
	return err
}

func (p *Pass) announce(ctx context.Context, wanted []record.Use, found fate.Findings) (err error) {
	seen := map[record.Use]fate.Sighting{}
	for _, use := range p.Primary.Record.Uses {
		if !p.facts().Announced(use) {
			continue
		}
		sighting := p.see(use)
		if s := p.summaries[use.Set]; s != nil {
			_, into, _ := p.cached(use, object.TenantSide)
			sighting.Members, sighting.CopyKind = s.announced, into.Type().GroupVersionKind()
		} else if use.IsHeader() {
			sighting.CopyErr = failure.ErrFilling
		} else if sighting.Copy == nil { // The server may have said that the cache lags.
			sighting.CopyErr = cmp.Or(sighting.CopyErr, found.Seen[use].CopyErr)
		}
		seen[use] = sighting
	}
	source := p.Primary.Source
	if marks := p.facts().Announce(source, wanted, seen); !marks.AreOn(source) {
		_, err = p.syncer.Copier.Mark(ctx, p.scope.Sources, source, source.EditMetadata(marks.Apply).Narrowly())
	}
	return failure.Wrap(err, "announce the related objects")
}

func (p *Pass) lock(use record.Use) (unlock func()) {
	return p.lockOrigin(use.OriginDigest(p.scope.Name))
}

func (p *Pass) lockOrigin(digest string) (unlock func()) {
	return p.scope.Originals.Lock(p.scope.Name + digest)
}
