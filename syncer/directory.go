package syncer

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
)

const (
	ownCRD = "publishedresources.syncagent.kcp.io"
	byKind = "kind"
)

type crd = apiextensionsv1.CustomResourceDefinition

// A directory knows the definitions and CRDs of the service cluster, from the
// manager's cache. What it returns is shared, and must not be modified.
type directory struct {
	cache                       cache.Cache
	definitionEvents, crdEvents cache.Informer
	// customGroups holds every API group in which a CRD has been seen.
	customGroups sync.Map
}

func newDirectory(ctx context.Context, from cache.Cache) (*directory, error) {
	d := &directory{cache: from}
	var definitionErr, crdErr error
	d.definitionEvents, definitionErr = from.GetInformer(ctx, &definition{})
	d.crdEvents, crdErr = from.GetInformer(ctx, &crd{})
	if err := errors.Join(definitionErr, crdErr); err != nil {
		return nil, err
	}
	return d, from.IndexField(ctx, &crd{}, byKind, func(object client.Object) []string {
		d.customGroups.Store(object.(*crd).Spec.Group, true)
		return []string{kindOfCRD(object.(*crd)).String()}
	})
}

// outlineCRD drops schemas from the cache. Some clusters have hundreds of
// megabytes of them, and validation reads the one that it needs.
func outlineCRD(object any) (any, error) {
	if outlined, ok := object.(*crd); ok && outlined.Name != ownCRD {
		outlined.ManagedFields, outlined.Annotations, outlined.Spec.Versions, outlined.Spec.Conversion = nil, nil, nil, nil
	}
	return object, nil
}

func kindOfCRD(c *crd) schema.GroupKind {
	return schema.GroupKind{Group: c.Spec.Group, Kind: c.Spec.Names.Kind}
}

func kindOfSpec(spec *v1alpha1.PublishedResourceSpec) schema.GroupKind {
	return schema.GroupKind{Group: spec.Resource.APIGroup, Kind: spec.Resource.Kind}
}

func (d *directory) ready() error {
	if !d.definitionEvents.HasSynced() || !d.crdEvents.HasSynced() {
		return errors.New("PublishedResources and CRDs have not been listed yet; check the agent's rights on them")
	}
	return nil
}

// The lookups below cannot fail or block once the directory is ready, which is before any child exists.

func (d *directory) definitions() []definition {
	var list v1alpha1.PublishedResourceList
	if d.ready() == nil {
		_ = d.cache.List(context.Background(), &list, client.UnsafeDisableDeepCopy)
	}
	return list.Items
}

// crdOf returns the outline of a kind's established CRD, or nil.
func (d *directory) crdOf(kind schema.GroupKind) *crd {
	var list apiextensionsv1.CustomResourceDefinitionList
	_ = d.cache.List(context.Background(), &list, client.MatchingFields{byKind: kind.String()}, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if apihelpers.IsCRDConditionTrue(&list.Items[i], apiextensionsv1.Established) {
			return &list.Items[i]
		}
	}
	return nil
}

// hasOwnStatus is false while the installed CRD is api-syncagent's, which prunes all but the schema's name.
func (d *directory) hasOwnStatus() bool {
	var own crd
	_ = d.cache.Get(context.Background(), client.ObjectKey{Name: ownCRD}, &own, client.UnsafeDisableDeepCopy)
	return slices.ContainsFunc(own.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		_, found := v.Schema.OpenAPIV3Schema.Properties["status"].Properties["lastValid"]
		return found
	})
}

// notify calls recheck for each definition whose verdict a change elsewhere can alter.
func (d *directory) notify(recheck func(name string)) error {
	recheckRivals := func(changed *definition) {
		offered := d.offers(changed)
		for _, other := range d.definitions() {
			if other.Name != changed.Name && slices.ContainsFunc(d.offers(&other), offered.overlap) {
				recheck(other.Name)
			}
		}
	}
	_, definitionErr := d.definitionEvents.AddEventHandler(onChange(recheckRivals, func(before, after *definition) bool {
		if before.Status.ResourceSchemaName != after.Status.ResourceSchemaName {
			recheck(after.Name) // The schema is served now, so a standby can warm its watch.
			return true
		}
		return before.Generation != after.Generation || verdictOn(before) != verdictOn(after)
	}))

	recheckUsers := func(changed *crd) {
		for _, user := range d.definitions() {
			previous, _ := lastValid(&user)
			if changed.Name == ownCRD || kindOfSpec(&user.Spec) == kindOfCRD(changed) || previous != nil && kindOfSpec(&previous.Spec) == kindOfCRD(changed) {
				recheck(user.Name)
				recheckRivals(&user)
			}
		}
	}
	_, crdErr := d.crdEvents.AddEventHandler(onChange(recheckUsers, func(before, after *crd) bool { return before.ResourceVersion != after.ResourceVersion }))
	return errors.Join(definitionErr, crdErr)
}

// onChange handles additions, deletions, and both sides of the updates that matter.
func onChange[T client.Object](handle func(T), matters func(before, after T) bool) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, initial bool) {
			if !initial {
				handle(object.(T))
			}
		},
		UpdateFunc: func(before, after any) {
			if matters(before.(T), after.(T)) {
				handle(before.(T))
				handle(after.(T))
			}
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			handle(object.(T))
		},
	}
}
