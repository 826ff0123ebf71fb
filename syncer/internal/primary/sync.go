package primary

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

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
	err := p.setHolds(ctx, record.HoldsOn(before, record.Primary).With(record.Primary).Change(before).Narrowly(
		record.HoldFields...))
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
		Confirm: func(write merge.Write) error { return p.clear(ctx, step, write) },
	}
	order.Mode, order.Version, order.Shape = s.Plan.Rules.Mode, s.Plan.Rules.Version(f.Source), s.Plan.Shape
	relinks := f.Record.Source != nil && f.Record.Owner.UID != order.Record.Owner.UID
	recreates := step.Action == decide.Create && f.Recreates()
	if order.Copy != nil && f.Record.Owner.UID != order.Record.Owner.UID {
		s.heldAt.Forget(f.Source.UID) // A copy that is older than its source is not deleted on the proof of a race.
	}
	if order.Copy != nil {
		p.fail(p.labelNamespace(ctx, order.Copy.Namespace))
	} else if err := p.labelNamespace(ctx, f.Place.Namespace); err != nil {
		return err
	}

	writing := ctx
	if !s.Plan.BuiltIn { // The CRD can be changing under the plan.
		writing = apiserver.Strictly(ctx)
	}
	copied, wrote, err := s.copier.Sync(writing, order)
	if err == nil {
		p.fail(failure.Pruned(p.pruned))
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
	target := plan.Target{Copy: current, Type: compiled.Service, Key: p.facts.Place}
	payload, p.mutated, err = compiled.Rules.Payload(ctx, source, target)
	p.pruned = compiled.Fit(payload, source)
	return payload, err
}

// labelNamespace sees to it that a copy's namespace exists with the definition's
// labels. A label that is there keeps its value, so that one tenant cannot
// change the policies of a namespace that others share.
func (p *pass) labelNamespace(ctx context.Context, name string) error {
	if name == "" || !p.syncer.Plan.Naming.LabelsNamespaces() {
		return nil
	}
	namespaces := object.ServiceSide.Resource(object.Namespaces)
	cache, err := p.scope.View.Cache(namespaces)
	if err != nil {
		return err
	}
	var present labels.Set
	namespace := cache.Get(p.scope.View.Await(namespaces, "", name))
	if namespace != nil {
		present = namespace.Labels()
	}
	missing, err := p.syncer.Plan.NamespaceLabels(ctx, p.conformed(), p.names, present)
	if err != nil || len(missing) == 0 {
		return err
	}
	if err := p.checkSchema(ctx, p.facts.Copy); err != nil {
		return err
	}

	label := func(content map[string]any) {
		for key, value := range missing {
			object.Labels.MakeMap(content)[key] = value
		}
	}
	if namespace == nil {
		content := object.Named(map[string]any{}, cache.Type().GroupVersionKind(), object.Key{Name: name})
		label(content)
		_, err = cache.Create(ctx, object.Key{}, content)
	} else {
		_, err = cache.Patch(ctx, namespace, namespace.EditMetadata(label))
	}
	if apierrors.IsAlreadyExists(err) {
		return failure.ErrStale
	}
	return failure.Wrap(err, "label the namespace %s", name)
}

// carryStatus gives the source its copy's status.
func (p *pass) carryStatus(ctx context.Context, step decide.Step) error {
	s, f := p.syncer, &p.facts
	status, err := s.Plan.Rules.Status(ctx, f.Copy, cmp.Or(p.mutated, p.conformed().JSON))
	if err != nil {
		return err
	}
	typ := s.Plan.Tenant
	if s.Settings.ForeignKinds {
		typ = p.site.Sources.Type()
	}
	// A restored copy starts counting again, so it can be younger than its record says.
	since := min(f.Record.Since, f.Copy.Generation())
	seenLatest := func(observed int64) bool { return step.InSync && len(p.pruned) == 0 && observed >= since }
	source, err := s.copier.SyncStatus(ctx, copier.StatusOrder{
		Into: p.site.Sources, Object: f.Source, Origin: f.Copy, Subresource: typ.HasStatus,
		Status: func(generation int64) any {
			return merge.TranslateStatus(status, f.Source.Status(), generation, seenLatest)
		},
		Confirm: func() (err error) {
			if step.Confirm {
				err = p.confirm(ctx)
			}
			if err == nil && !p.site.CopyHorizon.Passed() {
				err = s.copies.Confirm(ctx, f.Copy)
			}
			return err
		},
	})
	if source != f.Source {
		p.advance(source)
		p.wrote = true
		p.event(ctx, "ObjectStatusSynced", "The status has been updated.")
	}
	return err
}
