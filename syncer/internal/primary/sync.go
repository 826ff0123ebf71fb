package primary

import (
	"cmp"
	"context"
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

func (p *pass) hold(ctx context.Context) error {
	err := p.setHolds(ctx, record.HoldsOn(p.facts.Source, record.Primary).With(record.Primary))
	if err == nil && !p.facts.HeldBefore {
		p.event(ctx, "ObjectAccepted", "The provider has taken charge of the object.")
	}
	return err
}

func (p *pass) setHolds(ctx context.Context, holds record.Holds) error {
	held, err := p.site.Sources.Patch(ctx, p.facts.Source, holds.Change(p.facts.Source))
	p.facts.Source, p.wrote = held, p.wrote || held != p.facts.Source
	return failure.Wrap(err, "change the finalizers")
}

// writeCopy creates, adopts or updates the copy.
func (p *pass) writeCopy(ctx context.Context, step decide.Step) error {
	s, f := p.syncer, &p.facts
	order := copier.Order{
		Goal: f.Goal(step.Action, p.names.ClusterPath),
		Into: s.copies, Copy: cmp.Or(f.Copy, f.Occupant), Key: f.Place, Again: f.HeldBefore,
		Payload: func(current *object.Object) (payload map[string]any, err error) {
			target := plan.Target{Copy: current, Type: s.Plan.Service, Key: f.Place}
			payload, p.mutated, err = s.Plan.Rules.Payload(f.Source, target)
			return payload, err
		},
		Confirm: func() error { return confirm(ctx, step.Confirm, p.site.Sources, f.Source) },
	}
	order.Mode, order.Version = s.Plan.Rules.Mode, s.Plan.Rules.Version(f.Source)
	if order.Copy != nil {
		p.fail(p.labelNamespace(ctx, order.Copy.Namespace))
	} else if err := p.labelNamespace(ctx, f.Place.Namespace); err != nil {
		return err
	}

	copied, wrote, err := s.copier.Sync(ctx, order)
	if step.Action == decide.Create && failure.IsUnanswered(err) {
		p.remember(decide.Memory{Unanswered: time.Now()})
	}
	switch {
	case !wrote:
		return err
	case f.Record.Source != nil && f.Record.Owner.UID != order.Record.Owner.UID:
		p.warn(ctx, "ObjectRelinked", "The object has been linked to the copy of an earlier object with its name.")
	case step.Action == decide.Create:
		p.event(ctx, "ObjectPlaced", "The provider has made its copy.")
	default:
		p.event(ctx, "ObjectSynced", "The provider has updated its copy.")
	}
	f.Copy, p.wrote = copied, true
	f.Record, _ = record.Read(copied)
	s.lostUses.Forget(f.Source.Key)
	return err
}

func confirm(ctx context.Context, needed bool, cache *apiserver.Cache, obj *object.Object) error {
	if !needed {
		return nil
	}
	return cache.Confirm(ctx, obj)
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
	missing, err := p.syncer.Plan.NamespaceLabels(p.facts.Source, p.names, present)
	if err != nil || len(missing) == 0 {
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
func (p *pass) carryStatus(ctx context.Context, inSync bool) error {
	s, f := p.syncer, &p.facts
	status, err := s.Plan.Rules.Status(f.Copy, cmp.Or(p.mutated, f.Source.JSON))
	if err != nil {
		return err
	}
	typ := s.Plan.Tenant
	if s.Settings.ForeignKinds {
		typ = p.site.Sources.Type()
	}
	// A restored copy starts counting again, so it can be younger than its record says.
	since := min(f.Record.Since, f.Copy.Generation())
	seenLatest := func(observed int64) bool { return inSync && observed >= since }
	source, err := s.copier.SyncStatus(ctx, copier.StatusOrder{
		Into: p.site.Sources, Object: f.Source, Subresource: typ.HasStatus,
		Status: func(generation int64) any {
			return merge.TranslateStatus(status, f.Source.Status(), generation, seenLatest)
		},
		Confirm: func() error { return confirm(ctx, !p.site.CopyHorizon.Passed(), s.copies, f.Copy) },
	})
	if source != f.Source {
		f.Source, p.wrote = source, true
		p.event(ctx, "ObjectStatusSynced", "The status has been updated.")
	}
	return err
}
