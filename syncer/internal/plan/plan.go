// Package plan compiles a definition into everything that its child needs.
// Compiling is pure, and a plan never changes.
package plan

import (
	"cmp"
	"encoding/json"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// Plan is a compiled definition.
type Plan struct {
	// Fingerprint covers the definition's UID and spec, and the source CRD's UID and schema.
	Fingerprint string

	// CRD is the kind as tenants see it, and Schema the same for kcp.
	CRD    *apiextensionsv1.CustomResourceDefinition
	Schema *apisv1alpha1.APIResourceSchema
	// Tenant and Service are the types of the sources and of their copies.
	Tenant, Service kube.Type

	Sync           bool
	WorkspacePaths bool
	Naming         Naming
	// ResourceFilter is always set. NamespaceFilter is nil if namespaces need not be read.
	ResourceFilter, NamespaceFilter labels.Selector
	Rules                           Rules
	Related                         []*Entry

	// Warnings are risks in a definition that is valid.
	Warnings []string
}

// Rules say how one kind of object is turned into its copy.
type Rules struct {
	Spec, Status expr.Mutation
	Mode         merge.Mode
	// Digest is equal for rules that make equal copies.
	Digest string
}

// rulesRevision is part of every [Rules] digest. Raise it when a release changes
// what is copied, so that Secrets, which have no digests of their own, follow.
const rulesRevision = 1

// Payload returns what is sent to a copy, and the JSON of the mutated source
// that it is cut from. copied comes from [Rules.Counterpart].
func (r Rules) Payload(source *kube.Object, copied string) (payload map[string]any, mutated string, err error) {
	if mutated, err = r.Spec.Apply(source.JSON, copied); err != nil {
		return nil, "", err
	}
	content, err := kube.Decode(mutated)
	return link.Payload(content), mutated, err
}

// Counterpart returns the JSON of a copy. If there is none yet, it is the
// source's content under the type and at the key that the copy will have.
func (r Rules) Counterpart(source, copied *kube.Object, typ kube.Type, key kube.Key) string {
	if copied != nil {
		return copied.JSON
	}
	if len(r.Spec) == 0 {
		return "" // Nothing will look at it.
	}
	content, _ := source.Content()                                                             // It has been parsed before.
	encoded, _ := json.Marshal(kube.Dress(link.Payload(content), typ.GroupVersionKind(), key)) // Decoded JSON always encodes.
	return string(encoded)
}

// Version names the inputs of [Rules.Payload], for a copy that records no digests.
func (r Rules) Version(source *kube.Object) string {
	return merge.Digest([]string{string(source.UID), source.Version, r.Digest})
}

// Compile reports every fault of a definition at once. source describes its
// kind in the service cluster. If that is nil, only the faults are returned.
func Compile(definition *v1alpha1.PublishedResource, source *apiextensionsv1.CustomResourceDefinition) (*Plan, field.ErrorList) {
	var (
		spec   = &definition.Spec
		at     = field.NewPath("spec")
		faults = &expr.Faults{}
		filter = ptr.Deref(spec.Filter, v1alpha1.Filter{})
		sync   = ptr.Deref(spec.Synchronization, v1alpha1.Synchronization{Enabled: true})
	)
	p := &Plan{Sync: sync.Enabled, WorkspacePaths: spec.EnableWorkspacePaths}

	checkProjection(spec, at, faults)
	if source != nil {
		p.project(spec, source, at, faults)
	}
	p.Naming = compileNaming(ptr.Deref(spec.Naming, v1alpha1.Naming{}), at.Child("naming"), faults)
	p.ResourceFilter = compileSelector(cmp.Or(filter.Resource, &metav1.LabelSelector{}), at.Child("filter", "resource"), faults)
	if filter.Namespace != nil {
		p.NamespaceFilter = compileSelector(filter.Namespace, at.Child("filter", "namespace"), faults)
	}
	p.Rules = compileRules(spec, spec.Mutation, p.Service.IsSecret(), at.Child("mutation"), faults)
	p.compileRelated(spec, at.Child("related"), faults)
	if len(faults.List) > 0 || source == nil {
		return nil, faults.List
	}

	p.Warnings, p.Schema.Annotations[DefinitionAnnotation] = p.risks(spec), definition.Name
	p.Fingerprint = fmt.Sprint(definition.UID, "/", merge.Digest(spec), "/", source.UID, "/", p.Schema.Name, "/", merge.Digest(p.Service))
	return p, nil
}

func compileRules(spec *v1alpha1.PublishedResourceSpec, mutation *v1alpha1.Mutation, secret bool, at *field.Path, faults *expr.Faults) Rules {
	steps := ptr.Deref(mutation, v1alpha1.Mutation{})
	rules := Rules{
		Spec:   expr.CompileMutation(steps.Spec, at.Child("spec"), faults),
		Status: expr.CompileMutation(steps.Status, at.Child("status"), faults),
	}
	switch {
	case secret:
		rules.Mode = merge.Follow
	case spec.Synchronization != nil && spec.Synchronization.Drift == v1alpha1.DriftCorrect:
		rules.Mode = merge.Correct
	}
	rules.Digest = merge.Digest([]any{rulesRevision, steps, rules.Mode})
	return rules
}

func compileSelector(selector *metav1.LabelSelector, at *field.Path, faults *expr.Faults) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	faults.Check(at, err)
	return compiled
}
