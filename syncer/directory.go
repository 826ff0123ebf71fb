package syncer

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

const (
	ownCRD = "publishedresources.syncagent.kcp.io"
	byKind = "kind"
)

// A directory knows the definitions and CRDs of the service cluster, from the manager's informers.
// It reads their stores, since a list through the cache copies each item. What it returns must not be modified.
type directory struct {
	definitionEvents, crdEvents toolscache.SharedIndexInformer
	// customGroups holds every API group in which a CRD has been seen.
	customGroups sync.Map
}

func newDirectory(ctx context.Context, from cache.Cache) (*directory, error) {
	definitions, definitionErr := from.GetInformer(ctx, &definition{})
	crds, crdErr := from.GetInformer(ctx, &object.CRD{})
	if err := errors.Join(definitionErr, crdErr); err != nil {
		return nil, err
	}
	d := &directory{ // Both are from newInformer.
		definitionEvents: definitions.(toolscache.SharedIndexInformer), crdEvents: crds.(toolscache.SharedIndexInformer),
	}
	return d, errors.Join(
		definitions.AddIndexers(toolscache.Indexers{bySuspended: func(obj any) ([]string, error) {
			return suspendedBy(obj.(*definition)), nil
		}}),
		crds.AddIndexers(toolscache.Indexers{byKind: func(obj any) ([]string, error) {
			kind := kindOfCRD(obj.(*object.CRD))
			d.customGroups.Store(kind.Group, true)
			return []string{kind.String()}, nil
		}}),
	)
}

// outlineCRD drops schemas from the cache. Some clusters have hundreds of
// megabytes of them, and validation reads the one that it needs.
func outlineCRD(obj any) (any, error) {
	if crd, ok := obj.(*object.CRD); ok && crd.Name != ownCRD {
		crd.ManagedFields, crd.Annotations, crd.Spec.Versions, crd.Spec.Conversion = nil, nil, nil, nil
	}
	return obj, nil
}

func kindOfCRD(crd *object.CRD) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
}

func (d *directory) ready() error {
	if !d.definitionEvents.HasSynced() || !d.crdEvents.HasSynced() {
		return errors.New("PublishedResources and CRDs have not been listed yet; check the agent's rights on them")
	}
	return nil
}

// The lookups below cannot fail or block once the directory is ready, which is before any child exists.

func typed[T any](items []any, _ error) []*T {
	all := make([]*T, len(items))
	for i, item := range items {
		all[i] = item.(*T)
	}
	return all
}

// named returns an empty object if there is none.
func named[T any](informer toolscache.SharedIndexInformer, name string) (_ *T, exists bool) {
	if item, exists, _ := informer.GetStore().GetByKey(name); exists {
		return item.(*T), true
	}
	return new(T), false
}

func (d *directory) definitions() []*definition {
	if d.ready() != nil {
		return nil
	}
	return typed[definition](d.definitionEvents.GetStore().List(), nil)
}

// status returns a definition's status as it is now.
func (d *directory) status(name string) definitionStatus {
	def, _ := named[definition](d.definitionEvents, name)
	return def.Status
}

// inForce returns the spec by which a definition makes its copies, or nil if there is no such definition.
func (d *directory) inForce(name string) *v1alpha1.PublishedResourceSpec {
	switch def, exists := named[definition](d.definitionEvents, name); {
	case !exists:
		return nil
	case def.Status.LastValid != nil:
		return &def.Status.LastValid.Spec
	default:
		return &def.Spec
	}
}

// Labels implements [cluster.Definitions].
func (d *directory) Labels(name string) (_ labels.Set, exists bool) {
	def, exists := named[definition](d.definitionEvents, name)
	return def.Labels, exists
}

// crdOf returns the outline of a kind's established CRD, or nil.
func (d *directory) crdOf(kind schema.GroupKind) *object.CRD {
	for _, crd := range typed[object.CRD](d.crdEvents.GetIndexer().ByIndex(byKind, kind.String())) {
		if apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
			return crd
		}
	}
	return nil
}

func (d *directory) own() *object.CRD {
	own, _ := named[object.CRD](d.crdEvents, ownCRD)
	return own
}

// hasOwnStatus is false while the installed CRD is api-syncagent's, which prunes all but the schema's name.
func (d *directory) hasOwnStatus() bool { return d.hasStatusField("lastValid") }

func (d *directory) hasStatusField(name string) bool {
	return slices.ContainsFunc(d.own().Spec.Versions, func(v object.CRDVersion) bool {
		_, found := v.Schema.OpenAPIV3Schema.Properties["status"].Properties[name]
		return found
	})
}

// notify calls recheck for each definition whose verdict a change elsewhere can alter,
// and served for one whose status names another schema.
func (d *directory) notify(recheck, served func(name string)) error {
	recheckOthers := func(changed *definition) {
		contender := d.contender(changed)
		for _, other := range d.contenders() {
			refers := plan.Refers(&other.Spec, changed.Name) ||
				other.Status.LastValid != nil && plan.Refers(&other.Status.LastValid.Spec, changed.Name)
			if other.Name != changed.Name && (refers || contender.Clashes(other)) {
				recheck(other.Name)
			}
		}
	}
	_, definitionErr := d.definitionEvents.AddEventHandler(onChange(recheckOthers, func(before, after *definition) bool {
		if before.Status.ResourceSchemaName != after.Status.ResourceSchemaName {
			served(after.Name)
			return true
		}
		return !equality.Semantic.DeepEqual(before.Spec, after.Spec) || plan.Verdict(before) != plan.Verdict(after) ||
			!equality.Semantic.DeepEqual(before.Status.LastValid, after.Status.LastValid)
	}))

	recheckUsers := func(changed *object.CRD) {
		publishes := func(def *definition) bool { return def != nil && plan.KindOf(&def.Spec) == kindOfCRD(changed) }
		for _, user := range d.definitions() {
			previous, _ := lastValid(user)
			if changed.Name == ownCRD || publishes(user) || publishes(previous) {
				recheck(user.Name)
				recheckOthers(user)
			}
		}
	}
	_, crdErr := d.crdEvents.AddEventHandler(onChange(recheckUsers, func(before, after *object.CRD) bool {
		return before.ResourceVersion != after.ResourceVersion
	}))
	return errors.Join(definitionErr, crdErr)
}

// onChange handles additions, deletions, and both sides of the updates that matter.
func onChange[T client.Object](handle func(T), matters func(before, after T) bool) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, initial bool) {
			if !initial {
				handle(obj.(T))
			}
		},
		UpdateFunc: func(before, after any) {
			if matters(before.(T), after.(T)) {
				handle(before.(T))
				handle(after.(T))
			}
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			handle(obj.(T))
		},
	}
}
