package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/legacy"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

var tenantNamespaces = view.Resource{Side: v1alpha1.SideKCP, GroupVersionResource: kube.Namespaces}

// A pass is one run over one source. It decides from the present state alone.
type pass struct {
	*shard

	key  kube.Key
	view *view.View

	// source and copy are replaced by the answers to our own writes.
	source, copy *kube.Object
	// record is the copy's. It is empty if the copy has none that can be read.
	record    link.Record
	workspace plan.Workspace
	// mutated is the source after the spec mutations.
	mutated string
	// state is nil until it has been read.
	state legacy.State

	counted  bool // the source counts as synced unless something fails
	paused   bool
	wrote    bool
	failures []error
	retryIn  time.Duration
}

func (p *pass) identity() link.Source { return link.SourceAt(p.Plan.Tenant.GroupResource(), p.key) }

func (p *pass) fail(errs ...error) {
	for _, err := range errs {
		if err != nil {
			p.failures = append(p.failures, err)
		}
	}
}

func (p *pass) run(ctx context.Context) {
	p.source, p.workspace.ClusterName = p.sources.Get(p.key), p.key.Cluster
	switch {
	case p.source == nil:
		// Absence is not deletion: if there is a copy, it stays.
		p.lostUses.Remove(p.key)
		p.unanswered.Remove(p.key)
	case (p.key.Namespace != "") != p.Plan.Tenant.Namespaced:
		// kcp still lists what was stored under the kind's former scope.
	case p.source.Terminating():
		p.fail(p.finalize(ctx))
	default:
		p.fail(p.sync(ctx))
	}
}

func (p *pass) sync(ctx context.Context) error {
	selected, err := p.selected()
	if err != nil {
		return err
	}
	if !selected {
		return p.skip(ctx)
	}
	p.counted = true
	if p.Plan.WorkspacePaths {
		if p.workspace.ClusterPath, err = p.Tenants.Path(p.view); err != nil {
			return err
		}
	}
	heldBefore := slices.Contains(p.source.Finalizers(), link.Finalizer)
	if err := p.setHolds(ctx, link.HoldsOn(p.source, link.Primary).With(link.Primary)); err != nil {
		return err
	}
	if !heldBefore {
		p.event(ctx, "ObjectAccepted", "The provider has taken charge of the object.")
	}
	if err := p.findCopy(); err != nil {
		return err
	}

	if p.copy != nil && link.Paused(p.copy) {
		// Status and the related objects that are on record keep flowing.
		p.paused = true
		p.fail(p.carryStatus(ctx, false))
		p.fail(p.related.Sync(ctx, p.primary(false))...)
		return nil
	}

	// A refused update must not keep status and credentials from flowing.
	inSync, err := p.copyDown(ctx, heldBefore)
	if p.fail(p.redact(err)); p.copy == nil || copier.IsStale(err) {
		return nil
	}
	err = p.carryStatus(ctx, inSync)
	if p.fail(err); p.record.Source != nil && !copier.IsStale(err) {
		p.fail(p.related.Sync(ctx, p.primary(inSync && err == nil))...)
	}
	return nil
}

// skip leaves a source that is outside the filter as it is, except that the
// related objects of an entry which has left the definition are released.
func (p *pass) skip(ctx context.Context) error {
	if err := p.findCopy(); err != nil || p.copy == nil {
		return err
	}
	p.fail(p.related.Prune(ctx, p.primary(false))...)
	return nil
}

func (p *pass) primary(inSync bool) *related.Primary {
	primary := &related.Primary{
		Primaries: plan.Primaries{Workspace: p.workspace, Source: p.source, Copy: p.copy},
		View:      p.view, Sources: p.sources, Record: p.record, InSync: inSync, State: p.legacyState,
	}
	primary.Confirm = func(ctx context.Context) error { return copier.Confirm(ctx, p.sources, primary.Source) }
	return primary
}

func (p *pass) selected() (bool, error) {
	if !p.Plan.ResourceFilter.Empty() && !p.Plan.ResourceFilter.Matches(p.source.Labels()) {
		return false, nil
	}
	if p.Plan.NamespaceFilter == nil || p.key.Namespace == "" {
		return true, nil
	}
	namespace, err := p.view.Get(tenantNamespaces, "", p.key.Namespace)
	switch {
	case err != nil:
		return false, err
	case namespace != nil:
		return p.Plan.NamespaceFilter.Matches(namespace.Labels()), nil
	default: // If it is granted, its arrival in the cache will wake us.
		return false, p.Tenants.Granted(p.view, kube.Namespaces.GroupResource())
	}
}

func (p *pass) setHolds(ctx context.Context, holds link.Holds) error {
	change, err := holds.Change(p.source)
	if err != nil || change.Empty() {
		return err
	}
	held, err := p.sources.Patch(ctx, p.source, change)
	if err != nil {
		return fmt.Errorf("change the finalizers: %w", err)
	}
	p.source, p.wrote = held, true
	return nil
}

// copyDown creates or updates the copy, and reports whether it has the source's content.
func (p *pass) copyDown(ctx context.Context, heldBefore bool) (inSync bool, err error) {
	order := copier.Order{
		Into: p.copies, Mode: p.Plan.Rules.Mode, Again: heldBefore,
		Marks: link.MarksFor(p.key, p.Agent, p.workspace.ClusterPath),
		Confirm: func(ctx context.Context) error {
			if !heldBefore { // Our own write has just shown the source to be current.
				return nil
			}
			return confirm(ctx, p.sourceHorizon, p.sources, p.source)
		},
	}
	order.Payload = func(_ context.Context, current *kube.Object) (payload map[string]any, err error) {
		payload, p.mutated, err = p.Plan.Rules.Payload(p.source, plan.Target{Copy: current, Type: p.Plan.Service, Key: order.Key})
		return payload, err
	}
	if order.Mode == merge.Follow {
		order.Version = p.Plan.Rules.Version(p.source)
	}
	if p.copy == nil {
		if err := p.place(ctx, &order, heldBefore); err != nil {
			return false, err
		}
	}
	if p.copy == nil {
		if err := p.labelNamespace(ctx, order.Key.Namespace); err != nil {
			return false, err
		}
	} else {
		p.fail(p.labelNamespace(ctx, p.copy.Namespace))
	}
	if p.copy != nil && p.record.Source == nil && !order.Adopt {
		if p.record.Fields, err = p.sentBeforeTakeover(ctx); err != nil {
			return false, err
		}
	}
	owner := p.Owner.Of(p.source)
	relinked := p.record.Source != nil && p.record.Owner.UID != owner.UID
	order.Copy, order.Record = p.copy, p.record
	order.Record.Owner, order.Record.Source = owner, new(p.identity())

	copied, outcome, err := p.copier.Sync(ctx, order)
	if order.Copy == nil {
		p.noteCreation(err)
	}
	if outcome != copier.Unchanged && copied != nil {
		p.copy, p.wrote = copied, true
		p.record, _ = link.Read(copied)
		p.lostUses.Remove(p.key)
		p.announceCopy(ctx, outcome, relinked)
	}
	if order.Adopt && outcome == copier.Unchanged {
		p.copy = nil // It is not ours until it has our record.
	}
	return (err == nil || isFight(err)) && p.copy != nil && !p.copy.Terminating(), err
}

// confirm asks the server about an object unless its cache is known to be current.
func confirm(ctx context.Context, horizon *kube.Horizon, cache *kube.Cache, object *kube.Object) error {
	if horizon.Passed() {
		return nil
	}
	return copier.Confirm(ctx, cache, object)
}

func (p *pass) redact(err error) error {
	if p.Plan.Rules.Mode == merge.Follow {
		return copier.Redact(err)
	}
	return err
}
