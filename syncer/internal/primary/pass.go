package primary

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
)

// outrunAfter is how many passes in a row may meet a newer version before the next one reads the source first.
const outrunAfter = 2

// A pass is one run over one source.
type pass struct {
	syncer  *Syncer
	site    *Site
	scope   related.Scope
	inherit record.Inherit

	// facts are kept up to date with the answers to our own requests.
	facts decide.Facts
	names plan.TenantNames
	// current is the copy with its body. It comes with the draft.
	current *object.Object
	draft   draft.Draft
	// schema is nil if the source's server can be trusted to apply it.
	schema                     *admission.Schema
	conformedFrom, conformedTo *object.Object

	// inLine is set once the pass has found its copy to be behind in a rollout.
	wrote, gaveStatus, inLine bool
	failures                  []error
}

// run takes steps until it is told to stop, and returns when to look again, or zero.
func (p *pass) run(ctx context.Context, key object.Key) time.Duration {
	if err := p.gather(ctx, key); err != nil {
		p.obstruct(err)
		return 0
	}
	for {
		step := decide.Next(&p.facts)
		if step.Action == decide.Done {
			p.obstruct(step.Err)
			return step.Wait
		}
		p.facts.Taken[step.Action] = p.take(ctx, step)
		if step.Obstructs() {
			p.obstruct(p.facts.Taken[step.Action])
		} else {
			p.fail(p.facts.Taken[step.Action])
		}
	}
}

func (p *pass) obstruct(err error) {
	p.facts.Obstacle = cmp.Or(p.facts.Obstacle, err)
	p.fail(err)
}

func (p *pass) fail(errs ...error) {
	p.failures = append(p.failures, slices.DeleteFunc(errs, func(err error) bool { return err == nil })...)
}

// gather collects the first facts. For an ordinary source that costs no request.
func (p *pass) gather(ctx context.Context, key object.Key) (err error) {
	s, site := p.syncer, p.site
	source, raced := p.source(key)
	if source == nil {
		s.forget(key)
		site.Crowds.Keep(key, nil)
		return nil
	}
	_, outage := s.copies.State()
	p.names.ClusterName = key.Tenant
	p.facts = decide.Facts{
		Policy: decide.Policy{
			Keeper: s.Keeper, Namespaced: s.Plan.Tenant.Namespaced, Retain: s.Plan.Retain,
			AdoptUnlinked: s.Settings.AdoptUnlinked, HoldMissing: s.Plan.HoldMissing, ForbidOrphaning: s.Plan.ForbidOrphaning,
			Requests: s.Plan.Requests,
		},
		Source: source, HeldBefore: slices.Contains(source.Finalizers(), record.Finalizer),
		HeldAt: s.heldAt.Get(source.UID), Raced: raced, Suspension: p.scope.Suspension,
		MayBePartial:   site.Endpoint.MayOmitFields(s.Plan.Tenant.GroupResource()),
		SourcesCurrent: site.SourceHorizon.Passed(), CopiesCurrent: site.CopyHorizon.Passed() && outage == nil,
		Began: site.Began, Known: site.Ledger.state(key) != "", Memory: s.memory.Get(key),
		Outrun: s.outrun.Get(key) >= outrunAfter, Now: time.Now(), Taken: map[decide.Action]error{},
	}
	if p.facts.OfFormerScope() {
		return nil
	}
	if p.schema, err = site.Endpoint.Enforced(s.Plan.Tenant.GroupVersionResource); err != nil {
		return err
	}
	if err := p.load(ctx); err != nil {
		return err
	}

	p.facts.Selected, err = p.selected(p.facts.Source)
	switch {
	case p.facts.Deleted(): // A filter that cannot be checked does not hold up a deletion.
		p.facts.TakingOver = len(s.Plan.Related) > 0 && !site.Ledger.Complete() && len(s.Keeper.Unrecorded(s.copies)) > 0
		if s.Plan.TenantPaths { // Nor does a path that is unknown, unless it is about to arrive.
			if p.names.ClusterPath, err = p.scope.Tenant.Path(); errors.Is(err, failure.ErrFilling) {
				return err
			}
		}
		return nil
	case p.facts.Selected && s.Plan.TenantPaths:
		p.names.ClusterPath, err = p.scope.Tenant.Path()
	}
	return err
}

// load makes room for the source, and reads it if the cache has dropped its body or cannot keep up with its edits.
func (p *pass) load(ctx context.Context) error {
	f := &p.facts
	if err := p.scope.Memory.Reserve(ctx, f.Source.Weight()); err != nil {
		return err
	}
	if !f.Source.Partial && (!f.Outrun || f.Deleted()) {
		return nil
	}
	live, err := p.site.Sources.Fetch(ctx, f.Source.Key)
	switch {
	case err != nil:
		return err
	case live.UID != f.Source.UID:
		return failure.ErrStale
	}
	f.Source, f.HeldBefore = live, slices.Contains(live.Finalizers(), record.Finalizer)
	if !f.Deleted() { // A deletion is confirmed once its copy is known.
		f.Taken[decide.Confirm] = nil
	}
	return nil
}

func (p *pass) selected(source *object.Object) (bool, error) {
	if _, isCopy := record.Related(source); isCopy { // What a provider has delivered is no order.
		return false, nil
	}
	objects, namespaces := p.syncer.Plan.ResourceFilter, p.syncer.Plan.NamespaceFilter
	if !objects.Empty() && !objects.Matches(source.Labels()) {
		return false, nil
	}
	if namespaces == nil || source.Namespace == "" {
		return true, nil
	}
	namespace, err := p.scope.View.Get(object.TenantSide.Resource(object.Namespaces), "", source.Namespace)
	if namespace == nil && err == nil { // If namespaces are granted, this one's arrival in the cache wakes the source.
		err = p.scope.Tenant.Granted(object.Namespaces.GroupResource())
	}
	return namespace != nil && namespaces.Matches(namespace.Labels()), err
}

// take takes one step, and adds what it learns to the facts.
func (p *pass) take(ctx context.Context, step decide.Step) (err error) {
	f := &p.facts
	switch step.Action {
	case decide.Locate:
		return p.locate(ctx)
	case decide.Place:
		return p.place(ctx)
	case decide.Search:
		return cmp.Or(p.syncer.copies.Search(ctx, record.Selector(f.Source.Key)), p.locate(ctx))
	case decide.Inherit:
		f.Record, _, err = p.inherit(f.Source.Key, p.syncer.Plan.Tenant.Kind, p.syncer.Plan.Rules.Mode)
	case decide.Confirm:
		return p.confirm(ctx)
	case decide.Mark:
		change := f.Source.EditMetadata(f.SourceMarks().Apply).Narrowly()
		marked, err := p.syncer.copier.Mark(ctx, p.site.Sources, f.Source, change)
		p.advance(marked)
		return failure.Wrap(err, "annotate the source")
	case decide.Hold:
		return p.hold(ctx)
	case decide.Stamp:
		return p.setHolds(ctx, f.HoldChange())
	case decide.TakeRequests, decide.ClearRequests:
		return p.moveRequests(ctx, step.Action)
	case decide.SendRequests:
		return p.sendRequests(ctx)
	case decide.Create, decide.Update, decide.Adopt:
		return p.writeCopy(ctx, step)
	case decide.CarryStatus:
		return p.carryStatus(ctx, step)
	case decide.SyncRelated:
		p.fail(p.related(step).Sync(ctx)...)
	case decide.PruneRelated:
		p.site.Crowds.Keep(f.Source.Key, nil)
		p.fail(p.related(step).Prune(ctx)...)
	case decide.ReleaseRelated:
		return p.releaseRelated(ctx, p.related(step))
	case decide.Retain:
		return p.retain(ctx)
	case decide.Delete:
		return p.deleteCopy(ctx)
	case decide.Release:
		return p.release(ctx)
	}
	return err
}

// advance takes the answer to a narrow write. If that has an edit that the copy lacks,
// the pass keeps the source it had.
func (p *pass) advance(source *object.Object) {
	if had := p.facts.Source; record.Essence(source) == record.Essence(had) && source.Terminating() == had.Terminating() {
		p.facts.Source = source
	}
}

// confirm counts as a step of its own also within another, so that its failure ends the pass.
func (p *pass) confirm(ctx context.Context) (err error) {
	f := &p.facts
	if f.Raced {
		err = p.confirmGone(ctx)
	} else {
		err = p.site.Sources.Confirm(ctx, f.Source)
	}
	if err == nil && f.Deleted() && !f.Retain { // Whoever deletes a CRD has not asked for each database to go.
		f.Retain, err = p.site.Endpoint.KindDeleted(ctx, p.syncer.Plan.Tenant.GroupVersionResource, f.Source)
	}
	f.Taken[decide.Confirm] = err
	if err == nil && f.MayBePartial {
		f.Memory.Whole = decide.VersionOf(f.Source)
		p.remember(f.Memory)
	}
	return err
}

func (p *pass) related(step decide.Step) *related.Pass {
	return p.syncer.Related.Begin(p.scope, related.Primary{
		Primaries: plan.Primaries{TenantNames: p.names, Source: p.facts.Source, Copy: p.facts.Copy, Conformed: p.conformed()},
		Record:    p.facts.Record, InSync: step.InSync, Inherit: p.inherit,
		New: !p.facts.HeldBefore && !p.facts.Deleted() && len(p.facts.Record.Uses) == 0,
	})
}

func (p *pass) locate(ctx context.Context) (err error) {
	s, f := p.syncer, &p.facts
	f.Copy, f.Record, err = s.Keeper.CopyOf(f.Source, s.copies, func() (object.Key, error) {
		return s.Plan.Place(ctx, p.conformed(), p.names)
	})
	if f.Copy != nil && p.names.ClusterPath == "" && f.Deleted() { // The workspace may be going too.
		p.names.ClusterPath = f.Copy.Annotation(record.PathAnnotation)
	}
	f.Stranger = nil
	if f.Copy == nil {
		f.Stranger = s.Keeper.UnderOtherName(f.Source.Key, s.copies)
		lost := s.lost.Get(f.Source.Key)
		f.Record.Uses, f.Record.Made, f.Record.References = lost.Uses, lost.Made, lost.References
		f.CopyLost = lost.Owner.UID == s.Keeper.For(f.Source).Owner.UID
		f.HasStatus = s.Plan.GaveStatus(f.Source)
	} else if sent := f.Memory.Unanswered; !sent.IsZero() && time.Since(sent) > decide.Grace {
		p.remember(decide.Memory{})
	}
	if err == nil {
		f.Copy, err = p.loadCopy(ctx, f.Copy)
	}
	return err
}

// loadCopy makes room for a copy, which may be nil, and returns it with its body.
func (p *pass) loadCopy(ctx context.Context, copied *object.Object) (*object.Object, error) {
	if err := p.scope.Memory.Reserve(ctx, copied.Weight()); err != nil {
		return copied, err
	}
	return p.syncer.copies.Whole(ctx, copied)
}

func (p *pass) place(ctx context.Context) (err error) {
	f, copies := &p.facts, p.syncer.copies
	f.Place, err = p.syncer.Plan.Place(ctx, p.conformed(), p.names)
	if err == nil {
		f.Place, err = p.placeByReferences(ctx, f.Place)
	}
	if err != nil || copies.Get(f.Place) == nil {
		return err
	}
	// The source is woken when the name becomes free. The occupant may also be its own copy, which has just arrived.
	resource := object.ServiceSide.Resource(p.syncer.Plan.Service.GroupVersionResource)
	f.Occupant = copies.Get(p.scope.View.Await(resource, f.Place.Namespace, f.Place.Name))
	return p.locate(ctx)
}

func (p *pass) remember(memory decide.Memory) {
	p.facts.Memory = memory
	p.syncer.memory.Put(p.facts.Source.Key, memory)
}
