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
	order := copier.Order{
		Goal: f.Goal(step.Action, p.names.ClusterPath),
		Into: s.copies, Copy: cmp.Or(f.Copy, f.Occupant), Key: f.Place, Origin: f.Source,
		Payload: func(current *object.Object) (map[string]any, error) { return p.payload(ctx, current) },
		Note:    p.note,
	}
	var objection error // It is the agent's own, as opposed to the service cluster's.
	order.Confirm = func(write merge.Write) error {
		objection = p.clear(ctx, step, write)
		return objection
	}
	order.Mode, order.Version, order.Shape = s.Plan.Rules.Mode, s.Plan.Rules.Version(f.Source), s.Plan.Shape
	relinks := f.Record.Source != nil && f.Record.Owner.UID != order.Record.Owner.UID
	recreates := step.Action == decide.Create && f.Recreates()
	if order.Copy != nil && f.Record.Owner.UID != order.Record.Owner.UID {
		s.heldAt.Forget(f.Source.UID) // A copy that is older than its source is not deleted on the proof of a race.
	}
	if order.Copy != nil {
		order.Key = order.Copy.Key
		p.fail(p.prepareNamespace(ctx, order.Copy.Namespace))
	}

	writing := ctx
	if !s.Plan.BuiltIn { // The CRD can be changing under the plan.
		writing = apiserver.Strictly(ctx)
	}
	copied, wrote, err := s.copier.Sync(writing, order)
	if err == nil {
		p.obstruct(failure.Pruned(p.pruned))
	} else if objection == nil {
		err = p.quote(err, order.Key)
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
	if err := p.checkSchema(ctx, p.current); err != nil {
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

// payload returns what is sent to the copy, which is nil if it is to be created.
func (p *pass) payload(ctx context.Context, current *object.Object) (payload map[string]any, err error) {
	compiled, source := p.syncer.Plan, p.conformed()
	if current == nil && compiled.Unconverted {
		return nil, errUnconverted
	}
	p.current = current
	target := plan.Target{Tenant: p.names, Copy: current, Type: compiled.Service, Key: p.facts.Place}
	if current != nil {
		target.Key = current.Key
	}
	if payload, p.mutated, err = compiled.Rules.Payload(ctx, source, target); err != nil {
		return nil, err
	}
	p.pruned = compiled.Fit(payload, source)
	if p.notes.References, err = p.resolve(payload, target); err != nil {
		return nil, err
	}
	if p.notes.Fixed, err = p.checkImmutables(); err != nil {
		return nil, err
	}
	p.notes.Amounts, err = p.measure(ctx)
	return payload, err
}

// note adds to a record what has come with the payload.
func (p *pass) note(rec *record.Record) {
	rec.References, rec.Amounts, rec.Fixed = p.notes.References, p.notes.Amounts, p.notes.Fixed
}
