package primary

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const errUnconverted = failure.Public("the provider no longer has its API version, and takes no new orders in it")

func (p *pass) hold(ctx context.Context) error {
	if !p.facts.HeldBefore { // The deletion may be seen before the answer is.
		p.syncer.heldAt.Put(p.facts.Source.UID, time.Now())
	}
	before := p.facts.Source
	err := p.setHolds(ctx, p.facts.HoldChange())
	if err != nil || p.facts.Source == before {
		return err
	}
	if !p.facts.HeldBefore {
		p.event(ctx, "ObjectAccepted", "The provider has taken charge of the object.")
	}
	p.facts.Selected, err = p.selected(p.facts.Source) // The answer can have later edits.
	return err
}

func (p *pass) setHolds(ctx context.Context, change object.Change) error {
	held, err := p.syncer.copier.Mark(ctx, p.site.Sources, p.facts.Source, change)
	p.facts.Source, p.wrote = held, p.wrote || held != p.facts.Source
	return failure.Wrap(err, "change the finalizers")
}

// writeCopy creates, adopts or updates the copy.
func (p *pass) writeCopy(ctx context.Context, step decide.Step) error {
	s, f := p.syncer, &p.facts
	order := copier.Order{Into: s.copies, Copy: cmp.Or(f.Copy, f.Occupant), Key: f.Place, Origin: f.Source}
	if order.Copy != nil {
		order.Key = order.Copy.Key
	}
	order.Goal, order.Note = p.inputs(order.Copy, order.Key).Goal(step.Action), p.draft.Note
	order.Payload = func(current *object.Object) (map[string]any, error) { return p.payload(ctx, current, order.Key) }
	var objection error // It is the agent's own, as opposed to the service cluster's.
	order.Confirm = func(write merge.Write) error {
		objection = p.clear(ctx, step, write)
		return objection
	}
	relinks := f.Record.Source != nil && f.Record.Owner.UID != order.Record.Owner.UID
	recreates := step.Action == decide.Create && f.Recreates()
	if order.Copy != nil && f.Record.Owner.UID != order.Record.Owner.UID {
		s.heldAt.Forget(f.Source.UID) // A copy that is older than its source is not deleted on the proof of a race.
	}
	if order.Copy != nil {
		p.fail(p.prepareNamespace(ctx, order.Copy.Namespace))
	}

	writing := ctx
	if !s.Plan.BuiltIn { // The CRD can be changing under the plan.
		writing = apiserver.Strictly(ctx)
	}
	copied, wrote, err := s.copier.Sync(writing, order)
	if err != nil && objection == nil {
		err = p.quote(err, order.Key)
	}
	if s.Line != nil && step.Action == decide.Update {
		err = p.endTurn(ctx, order.Basis, wrote, err)
	}
	if err == nil {
		p.obstruct(failure.Pruned(p.draft.Pruned))
	}
	if step.Action != decide.Update && failure.IsUnanswered(err) {
		p.remember(decide.Memory{Unanswered: time.Now()})
	}
	switch {
	case !wrote:
		return err
	case relinks:
		p.warn(ctx, "ObjectRelinked", "The object has been linked to the copy of an earlier object with its name.")
	case recreates:
		s.Meter.Recreated()
		p.warn(ctx, "CopyRecreated", "The provider's copy had vanished. A new one has been made, without the old one's data.")
	case step.Action == decide.Create:
		p.event(ctx, "ObjectPlaced", "The provider has made its copy.")
	default:
		p.event(ctx, "ObjectSynced", "The provider has updated its copy.")
	}
	f.Copy, p.wrote = copied, true
	f.Record, _ = record.Read(copied)
	s.lost.Forget(f.Source.Key)
	return err
}

// clear is the last check before a write to the copy.
func (p *pass) clear(ctx context.Context, step decide.Step, write merge.Write) error {
	if p.syncer.Suspension(p.facts.Source.Tenant) != nil { // It has come during the pass.
		return failure.ErrStale
	}
	if err := p.checkSchema(ctx, p.current); err != nil {
		return err
	}
	if err := p.awaitTurn(step, write); err != nil {
		return err
	}
	if err := p.claimRoom(ctx, write); err != nil {
		return err
	}
	if f := &p.facts; step.Action == decide.Create { // An order that waits for room gets no namespace.
		if err := p.syncer.Namespaces.Want(f.Source.Key, f.Place.Namespace); err != nil {
			return err
		}
		if err := p.prepareNamespace(ctx, f.Place.Namespace); err != nil {
			return err
		}
	}
	if err := p.admit(ctx, write); err != nil {
		return err
	}
	doubtful := p.mayFollowTheCRD(write)
	if doubtful {
		if err := p.site.Endpoint.CheckRevision(ctx, p.syncer.Plan.Tenant.GroupResource()); err != nil {
			return err
		}
	}
	if doubtful || step.Confirm || write.Removes() && !p.facts.Fresh() { // No removal rests on a cache alone.
		return p.confirm(ctx)
	}
	return nil
}

// admit asks the related entries whether the copy may become what a write makes of it.
func (p *pass) admit(ctx context.Context, write merge.Write) error {
	if !slices.ContainsFunc(p.syncer.Plan.Related, (*plan.Entry).Gates) {
		return nil
	}
	content := write.Content
	if p.current != nil {
		content = p.current.Content()
		write.Change.Apply(content)
	}
	next, err := object.Parse(string(object.Encode(content)))
	if err != nil {
		return err
	}
	uses := p.related(decide.Step{})
	uses.Primary.Copy = p.current
	return uses.Admit(ctx, next)
}

// inputs takes the copy, which may be nil, and where it is or will be.
func (p *pass) inputs(copied *object.Object, at object.Key) draft.Inputs {
	return draft.Inputs{
		Plan: p.syncer.Plan, Keeper: p.syncer.Keeper, Tenant: p.names, Source: p.conformed(), Enforced: p.schema != nil,
		Copy: copied, Key: at, Record: p.facts.Record, Referents: referents{p.scope.View},
	}
}

// payload returns what is sent to the copy, which is nil if it is to be created.
func (p *pass) payload(ctx context.Context, current *object.Object, at object.Key) (_ map[string]any, err error) {
	if current == nil && p.syncer.Plan.Unconverted {
		return nil, errUnconverted
	}
	p.current = current
	p.draft, err = p.inputs(current, at).Draft(ctx)
	return p.draft.Payload, err
}
