package command

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/reference"
)

// referents implements [reference.Copies] with lists that are read once. It is safe for concurrent use.
type referents struct {
	list func(kind object.Type) ([]*object.Object, error)

	mu    sync.Mutex
	kinds map[schema.GroupResource]*referentKind
}

type referentKind struct {
	byPlace map[record.Place]*object.Object
	index   record.Listed
	err     error
}

func newReferentKind() *referentKind {
	return &referentKind{byPlace: map[record.Place]*object.Object{}, index: record.Listed{}}
}

func (k *referentKind) add(obj *object.Object) {
	k.byPlace[record.PlaceOf(obj.Key)] = obj
	k.index.Add(obj)
}

func (s *service) newReferents(ctx context.Context) *referents {
	list := func(kind object.Type) ([]*object.Object, error) {
		all, _, err := s.List(ctx, apiserver.Query{Resource: kind.GroupVersionResource, MetadataOnly: true}, kind.Kind)
		return all, err
	}
	return &referents{list: list, kinds: map[schema.GroupResource]*referentKind{}}
}

func (r *referents) of(kind object.Type) *referentKind {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kinds[kind.GroupResource()] == nil {
		found := newReferentKind()
		var all []*object.Object
		all, found.err = r.list(kind)
		for _, obj := range all {
			found.add(obj)
		}
		r.kinds[kind.GroupResource()] = found
	}
	return r.kinds[kind.GroupResource()]
}

// expect has an object seen as it is about to be.
func (r *referents) expect(kind object.Type, obj *object.Object) { r.of(kind).add(obj) }

func (r *referents) Standing(kind object.Type, landmark string) ([]*object.Object, error) {
	found := r.of(kind)
	return slices.DeleteFunc(slices.Clone(found.index.Find(landmark)), func(obj *object.Object) bool {
		return record.Landmark(obj) == "" || found.byPlace[record.PlaceOf(obj.Key)] != obj
	}), found.err
}

func (r *referents) Get(kind object.Type, at record.Place) (*object.Object, error) {
	found := r.of(kind)
	return found.byPlace[at], found.err
}

// link gives a plan the definitions that its references name: one of some that are edited, or else the one in force.
func (s *service) link(ctx context.Context, p *plan.Plan, edited ...compiled) *plan.Plan {
	in := compiler{service: *s}
	return p.Linked(func(name string) *plan.Referent {
		if other := in.named(ctx, edited, name); other.source != nil {
			return plan.ReferentOf(&other.definition.Spec, other.source)
		}
		return nil
	})
}

// rules returns a plan with all that it takes to foresee its passes.
func (s *service) rules(
	ctx context.Context, p *plan.Plan, keeper record.Keeper, named reference.Copies, edited ...compiled,
) (draft.Rules, error) {
	published, err := admission.Enforce(p.AsServed(), p.Tenant.Version)
	return draft.Rules{Plan: s.link(ctx, p, edited...), Keeper: keeper, Referents: named, Published: published}, err
}
