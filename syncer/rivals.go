package syncer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/publish"
)

// An offer is a resource that a definition publishes, or is about to.
type offer struct {
	schema.GroupResource

	kind string
	// published is set for what the definition has put into the export.
	published bool
}

type offers []offer

func (o offer) overlaps(other offer) bool {
	return o.Group == other.Group && (o.Resource == other.Resource || o.kind != "" && o.kind == other.kind)
}

func (o offers) overlap(other offer) bool { return slices.ContainsFunc(o, other.overlaps) }

// offers is worked out from the cache alone, so that every replica agrees on it, before anything runs.
func (d *directory) offers(def *definition) offers {
	var result offers
	if name := def.Status.ResourceSchemaName; name != "" {
		result = append(result, offer{GroupResource: publish.ResourceOf(name), published: true})
	}
	kind := kindOfSpec(&def.Spec)
	var names apiextensionsv1.CustomResourceDefinitionNames
	if source := d.crdOf(kind); source != nil {
		names = source.Spec.Names
	} else if versions := builtin.Scheme.VersionsForGroupKind(kind); len(versions) > 0 {
		plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(versions[0].Version))
		names.Kind, names.Plural = kind.Kind, plural.Resource
	} else {
		return result
	}
	group, names := plan.PublishedNames(&def.Spec, names)
	return append(result, offer{GroupResource: schema.GroupResource{Group: group, Resource: names.Plural}, kind: names.Kind})
}

// checkRivals fails if an older definition offers the same resource or kind.
func (d *directory) checkRivals(def *definition, p *plan.Plan) error {
	wanted := offer{GroupResource: p.Tenant.GroupResource(), kind: p.Tenant.Kind}
	// Ages are in seconds. Within one, whoever has published goes first.
	rank := func(contender *definition) int {
		if publish.ResourceOf(contender.Status.ResourceSchemaName) == wanted.GroupResource {
			return 0
		}
		return 1
	}
	for _, rival := range d.definitions() {
		order := cmp.Or(rival.CreationTimestamp.Compare(def.CreationTimestamp.Time), rank(&rival)-rank(def), strings.Compare(rival.Name, def.Name))
		if rival.Name == def.Name || order > 0 {
			continue
		}
		for _, offered := range d.offers(&rival) {
			// A rival that has not been judged yet is waited for, but it displaces nobody.
			verdict := verdictOn(&rival)
			if offered.overlaps(wanted) && (offered.published || verdict == metav1.ConditionTrue || verdict != metav1.ConditionFalse && rank(def) > 0) {
				return fmt.Errorf("spec.projection: the older PublishedResource %s publishes %s; choose another group, or another kind and plural",
					rival.Name, offered.GroupResource)
			}
		}
	}
	return nil
}

// verdictOn returns the status of a definition's Valid condition, if that is about its present spec.
func verdictOn(def *definition) metav1.ConditionStatus {
	if valid := meta.FindStatusCondition(def.Status.Conditions, v1alpha1.ConditionValid); valid != nil && valid.ObservedGeneration == def.Generation {
		return valid.Status
	}
	return metav1.ConditionUnknown
}

// provides reports whether a definition offers a resource, so that the export need not claim it.
func (d *directory) provides(resource schema.GroupResource) bool {
	return slices.ContainsFunc(d.definitions(), func(def definition) bool { return d.offers(&def).overlap(offer{GroupResource: resource}) })
}

// mayBePrimary is false for the resources that no agent syncs: built-in ones, and those published here with sync off.
func (d *directory) mayBePrimary(resource schema.GroupResource) bool {
	return !builtin.Scheme.IsGroupRegistered(resource.Group) && !slices.ContainsFunc(d.definitions(), func(def definition) bool {
		return def.Spec.Synchronization != nil && !def.Spec.Synchronization.Enabled && d.offers(&def).overlap(offer{GroupResource: resource})
	})
}

// resourceLocks lets one child at a time serve a published resource. It is the
// winner of a conflict waiting for the loser to drain, and is otherwise free.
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
