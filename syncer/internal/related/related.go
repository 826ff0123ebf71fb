// Package related keeps the related objects of each primary in step, and lets go of them again.
// It gathers the facts for package fate, and makes the requests that follow from its decisions.
package related

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// Syncer handles the related objects of one definition.
type Syncer struct {
	Plan   *plan.Plan
	Keeper record.Keeper
	Copier *copier.Copier
	// Copies caches the copies of the primaries.
	Copies *apiserver.Cache
	// MayBePrimary reports whether some agent could be syncing a resource in its own right.
	MayBePrimary func(resource schema.GroupResource) bool
}

// Scope is one tenant as one pass sees it.
type Scope struct {
	Name   string
	Tenant tenancy.Tenant
	View   *view.View
	// Horizon says whether the cache of the primaries' copies is current.
	Horizon apiserver.Horizon
	// Originals is locked per original, so that one primary cannot decide that
	// it was the last user while another is finding the copy in order.
	Originals keymutex.KeyMutex
	// MayOmitFields is as in [tenancy.Endpoint].
	MayOmitFields func(resource schema.GroupResource) bool
}

// Primary is a source with its copy, which may be nil if the source is deleted.
type Primary struct {
	plan.Primaries

	Sources *apiserver.Cache
	// Record is that of the copy, and InSync is as in [fate.Primary].
	Record  record.Record
	InSync  bool
	Inherit record.Inherit
}

// A Pass is one run over the related objects of one primary. It keeps Primary up to date with what it writes.
type Pass struct {
	Primary Primary

	syncer   *Syncer
	scope    Scope
	failures []error
	failed   map[string]bool // by entry
}

// Begin starts a pass. The primary is empty for [Pass.Finalize].
func (s *Syncer) Begin(scope Scope, primary Primary) *Pass {
	return &Pass{Primary: primary, syncer: s, scope: scope, failed: map[string]bool{}}
}

func (p *Pass) facts() fate.Primary {
	return fate.Primary{
		Plan: p.syncer.Plan, Source: p.syncer.Keeper.Source(p.Primary.Source.Key), Copies: p.syncer.Copies,
		Copy: p.Primary.Copy, Uses: p.Primary.Record.Uses, InSync: p.Primary.InSync,
	}
}

func (p *Pass) fail(entry string, err error) {
	if err != nil {
		p.failed[entry] = true
		p.failures = append(p.failures, &failure.Entry{Entry: entry, Err: err})
	}
}

// Sync brings a living primary's related objects in step. It returns a failure for each thing that is not.
func (p *Pass) Sync(ctx context.Context) []error {
	wanted, uses := p.facts().Survey(p.find(ctx))
	if err := p.save(ctx, uses); err != nil {
		return append(p.failures, err)
	}
	// New uses are taken up first, so that a copy which both old and new need is never without a user.
	var failing []record.Use
	for _, use := range wanted {
		if err := p.acquire(ctx, use); err != nil {
			p.fail(use.Entry, err)
			failing = append(failing, use)
		}
	}
	err := p.dropLeaving(ctx, failing)
	if err == nil {
		err = p.announce(ctx, wanted)
	}
	return append(p.failures, err)
}

// Prune releases only the uses whose entry has left the definition.
func (p *Pass) Prune(ctx context.Context) []error {
	err := p.save(ctx, p.facts().Prune())
	if err == nil {
		err = p.dropLeaving(ctx, nil)
	}
	return append(p.failures, err)
}

// save writes the primary's list of uses, if it has changed.
func (p *Pass) save(ctx context.Context, uses []record.Use) (err error) {
	primary := &p.Primary
	if slices.Equal(uses, primary.Record.Uses) {
		return nil
	}
	primary.Record.Uses = uses
	if primary.Copy != nil && primary.Record.Source != nil {
		primary.Copy, err = p.syncer.Copier.Amend(ctx, p.syncer.Copies, primary.Copy, record.Marks{}, primary.Record)
	}
	return err
}

func (p *Pass) announce(ctx context.Context, wanted []record.Use) (err error) {
	seen := map[record.Use]fate.Sighting{}
	for _, use := range p.Primary.Record.Uses {
		if p.facts().Announced(use) {
			seen[use] = p.see(use)
		}
	}
	source := p.Primary.Source
	if marks := p.facts().Announce(source, wanted, seen); !marks.AreOn(source) {
		p.Primary.Source, err = p.Primary.Sources.Patch(ctx, source, source.EditMetadata(marks.Apply))
	}
	return failure.Wrap(err, "announce the related objects")
}

func (p *Pass) lock(original record.Ref) (unlock func()) {
	key := p.scope.Name + "|" + original.ID()
	p.scope.Originals.LockKey(key)
	return func() { _ = p.scope.Originals.UnlockKey(key) }
}

// catchUp makes sure that the index has every user that an earlier leader recorded for the tenant.
func (p *Pass) catchUp(ctx context.Context) error {
	if p.scope.Horizon.Passed() {
		return nil
	}
	return p.syncer.Copies.Search(ctx, record.TenantLabel+"="+p.scope.Name)
}

func (p *Pass) granted(resource schema.GroupVersionResource) error {
	return p.scope.Tenant.Granted(resource.GroupResource())
}

// cached returns a use's object on one side, or nil, and its cache.
func (p *Pass) cached(use record.Use, side object.Side) (*object.Object, *apiserver.Cache, error) {
	ref := use.On(side)
	resource := side.Resource(ref.GroupVersionResource())
	cache, _ := p.scope.View.Cache(resource)
	found, err := p.scope.View.Get(resource, ref.Namespace, ref.Name)
	return found, cache, err
}

// live is like cached, but asks the server, since the use's kinds may no longer be watched.
func (p *Pass) live(ctx context.Context, use record.Use, side object.Side) (*object.Object, error) {
	key := use.On(side).Key(side, p.scope.Name)
	found, err := p.scope.View.Server(side).Get(ctx, use.On(side).GroupVersionResource(), key)
	return found, failure.Wrap(client.IgnoreNotFound(err), "read %s", key)
}
