package syncer

import (
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// contender is worked out from the cache alone, so that every replica agrees on it, before anything runs.
func (d *directory) contender(def *definition) plan.Contender {
	kind := plan.KindOf(&def.Spec)
	if source := d.crdOf(kind); source != nil {
		return plan.Contend(def, &source.Spec.Names)
	}
	if versions := builtin.Scheme.VersionsForGroupKind(kind); len(versions) > 0 {
		plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(versions[0].Version))
		return plan.Contend(def, &apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural.Resource})
	}
	return plan.Contend(def, nil)
}

func (d *directory) contenders() (all []plan.Contender) {
	for _, def := range d.definitions() {
		all = append(all, d.contender(def))
	}
	return all
}

// Provides reports whether a definition offers a resource, so that tenants need not grant it.
func (d *directory) Provides(resource schema.GroupResource) bool {
	return slices.ContainsFunc(d.definitions(), func(def *definition) bool {
		return plan.MayOffer(def, resource.Group) && d.contender(def).Offers(resource)
	})
}

// mayBePrimary is false for the resources that no agent syncs: built-in ones, and those published here with sync off.
func (d *directory) mayBePrimary(resource schema.GroupResource) bool {
	unsynced := func(c plan.Contender) bool {
		return c.Spec.Synchronization != nil && !c.Spec.Synchronization.Enabled && c.Offers(resource)
	}
	return !builtin.Scheme.IsGroupRegistered(resource.Group) && !slices.ContainsFunc(d.contenders(), unsynced)
}

// resourceLocks lets one child at a time serve a published resource. Only the
// winner of a conflict ever waits, for the loser to drain.
type resourceLocks struct {
	held sync.Map // schema.GroupResource → a channel that closes on unlock
}

// lock blocks until the resource is free, or gives up when abort closes.
func (l *resourceLocks) lock(resource schema.GroupResource, abort <-chan struct{}) (unlock func(), locked bool) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(resource, mine)
		if !taken {
			return func() {
				l.held.Delete(resource)
				close(mine)
			}, true
		}
		select {
		case <-theirs.(chan struct{}):
		case <-abort:
			return nil, false
		}
	}
}
