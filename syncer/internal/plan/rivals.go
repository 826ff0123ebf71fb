package plan

import (
	"cmp"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
)

// A Contender is a definition with the names that it wants among the tenants' resources.
type Contender struct {
	*v1alpha1.PublishedResource

	// Resource and Kind are empty while the kind is unknown.
	Resource schema.GroupResource
	Kind     string
}

// Contend works out a definition's names from those that its kind has in the service cluster, which may be nil.
func Contend(definition *v1alpha1.PublishedResource, source *apiextensionsv1.CustomResourceDefinitionNames) Contender {
	if source == nil {
		return Contender{PublishedResource: definition}
	}
	group, names := publishedNames(&definition.Spec, *source)
	return Contender{definition, schema.GroupResource{Group: group, Resource: names.Plural}, names.Kind}
}

// published returns the resource that tenants were last offered, which differs from the wanted one after an edit.
func (c Contender) published() schema.GroupResource { return ResourceOf(c.Status.ResourceSchemaName) }

// Offers reports whether the definition publishes a resource, or is about to.
func (c Contender) Offers(resource schema.GroupResource) bool {
	return !resource.Empty() && (c.Resource == resource || c.published() == resource)
}

// MayOffer is a quick test, which needs no CRD, of whether a definition [Contender.Offers] anything in a group.
func MayOffer(definition *v1alpha1.PublishedResource, group string) bool {
	return publishedGroup(&definition.Spec) == group || ResourceOf(definition.Status.ResourceSchemaName).Group == group
}

// Clashes reports whether two definitions want, or have published, one resource or one kind.
func (c Contender) Clashes(other Contender) bool {
	return c.wantsSame(other) || c.Offers(other.Resource) || c.Offers(other.published())
}

func (c Contender) wantsSame(other Contender) bool {
	sameKind := c.Resource.Group == other.Resource.Group && c.Kind == other.Kind
	return c.Kind != "" && (c.Resource == other.Resource || sameKind)
}

// Rival returns an older definition to which this one must yield, and the resource that it has.
func (c Contender) Rival(all []Contender) (name string, resource schema.GroupResource) {
	// Ages are in seconds. Within one, whoever has published goes first.
	rank := func(contender Contender) int {
		if contender.published() == c.Resource {
			return 0
		}
		return 1
	}
	for _, rival := range all {
		age := rival.CreationTimestamp.Compare(c.CreationTimestamp.Time)
		older := rival.Name != c.Name && cmp.Or(age, rank(rival)-rank(c), strings.Compare(rival.Name, c.Name)) < 0
		// A rival that has not been judged yet is waited for, but it displaces nobody.
		verdict := Verdict(rival.PublishedResource)
		stands := verdict == metav1.ConditionTrue || verdict != metav1.ConditionFalse && rank(c) > 0
		switch {
		case older && rival.published() == c.Resource:
			return rival.Name, c.Resource
		case older && stands && rival.wantsSame(c):
			return rival.Name, rival.Resource
		}
	}
	return "", resource
}

// Verdict returns the status of a definition's Valid condition, if that is about its present spec.
func Verdict(definition *v1alpha1.PublishedResource) metav1.ConditionStatus {
	valid := meta.FindStatusCondition(definition.Status.Conditions, v1alpha1.ConditionValid)
	if valid == nil || valid.ObservedGeneration != definition.Generation {
		return metav1.ConditionUnknown
	}
	return valid.Status
}

// KindOf returns the kind that a definition publishes, as the service cluster names it.
func KindOf(spec *v1alpha1.PublishedResourceSpec) schema.GroupKind {
	return schema.GroupKind{Group: spec.Resource.APIGroup, Kind: spec.Resource.Kind}
}

// Moves reports whether an edit gives a definition another kind on either side, or another published resource.
// Each contender has the names of one revision, as far as they are known.
func (c Contender) Moves(former Contender) bool {
	renamed := former.Kind != "" && (former.Kind != c.Kind || former.Resource != c.Resource)
	return renamed || KindOf(&former.Spec) != KindOf(&c.Spec)
}
