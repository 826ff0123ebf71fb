package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Publication is a kind as it is offered to tenants.
type Publication struct {
	CRD *object.CRD
	// Revision names the CRD's content as api-syncagent does, so that a takeover publishes nothing new.
	Revision string
	// Definition and SourceGeneration say what the CRD was made from.
	Definition       string
	SourceGeneration int64
}

// Publish names a CRD's content.
func Publish(crd *object.CRD, definition string, sourceGeneration int64) *Publication {
	spec := crd.Spec
	spec.Conversion = nil
	digest := object.SHA1(string(object.Encode(spec)) + "\n")
	revision := fmt.Sprintf("v%.8s.%s.%s", digest, spec.Names.Plural, spec.Group)
	return &Publication{crd, revision, definition, sourceGeneration}
}

// AsServed returns a CRD without what an APIResourceSchema cannot say, so that every tenant has the same.
func AsServed(published *object.CRD) *object.CRD {
	crd := published.DeepCopy()
	crd.Spec.Conversion, crd.Spec.PreserveUnknownFields = nil, false
	for i := range crd.Spec.Versions {
		crd.Spec.Versions[i].SelectableFields = nil
	}
	return crd
}

// AsServed returns the CRD that tenants have under the plan. While a schema is held, that is not its publication.
func (p *Plan) AsServed() *object.CRD {
	crd := *p.Publication.CRD
	crd.Spec = p.served.Spec
	return AsServed(&crd)
}

// ResourceOf returns the resource of a [Publication.Revision].
func ResourceOf(revision string) schema.GroupResource {
	_, resource, _ := strings.Cut(revision, ".")
	return schema.ParseGroupResource(resource)
}

// A Need is another resource of the tenants that a child must reach.
type Need struct {
	schema.GroupResource

	// IdentityHash is as the definition gives it.
	IdentityHash string
}

// Needs may include resources that the agent publishes itself.
func (p *Plan) Needs() []Need {
	needs := []Need{{GroupResource: corev1.Resource("events")}}
	if p.NamespaceFilter != nil || len(p.Related) > 0 {
		needs = append(needs, Need{GroupResource: object.Namespaces.GroupResource()})
	}
	for _, entry := range p.Related {
		if need := entry.need(); !slices.Contains(needs, need) {
			needs = append(needs, need)
		}
	}
	return needs
}

// Asks reports whether a spec has an entry that needs something. The spec may be invalid.
func Asks(spec *v1alpha1.PublishedResourceSpec, need Need) bool {
	return slices.ContainsFunc(spec.Related, func(related v1alpha1.RelatedResource) bool {
		return !related.StatusOnly && resourcesOf(related).need() == need
	})
}
