// Package plan compiles a definition into everything that its child needs.
// Compiling is pure, and a plan never changes.
package plan

import (
	"cmp"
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

	// serviceTypes holds the type in the service cluster for each published version.
	serviceTypes map[string]kube.Type

	Sync, Retain   bool
	WorkspacePaths bool
	Naming         Naming
	// ResourceFilter is always set. NamespaceFilter is nil if namespaces need not be read.
	ResourceFilter, NamespaceFilter labels.Selector
	Rules                           Rules
	Related                         []*Entry

	// Warnings are risks in a definition that is valid.
	Warnings []string
	// Notes are surprises that are worth knowing before it is applied.
	Notes []string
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
	p := &Plan{Sync: sync.Enabled, Retain: sync.Deletion == v1alpha1.DeletionRetain, WorkspacePaths: spec.EnableWorkspacePaths}
	shared := Rules{keys: compileKeyFilters(spec.Propagation, at.Child("propagation"), faults)}
	if sync.Drift == v1alpha1.DriftCorrect {
		shared.Mode = merge.Correct
	}
	fields := ptr.Deref(spec.Projection, v1alpha1.Projection{}).Fields
	primary := shared
	primary.fields, primary.Digest = compileMask(fields, schemasOf(source), at.Child("projection", "fields"), faults), merge.Digest(fields)

	checkProjection(spec, at, faults)
	if source != nil {
		p.project(spec, source, primary.fields, at, faults)
	}
	p.Naming = compileNaming(ptr.Deref(spec.Naming, v1alpha1.Naming{}), at.Child("naming"), faults)
	p.ResourceFilter = compileSelector(cmp.Or(filter.Resource, &metav1.LabelSelector{}), at.Child("filter", "resource"), faults)
	if filter.Namespace != nil {
		p.NamespaceFilter = compileSelector(filter.Namespace, at.Child("filter", "namespace"), faults)
	}
	p.Rules = primary.derive(spec.Mutation, p.Service.IsSecret(), at.Child("mutation"), faults)
	p.compileRelated(spec, shared, at.Child("related"), faults)
	if len(faults.List) > 0 || source == nil {
		return nil, faults.List
	}

	p.Notes = p.traps(spec)
	p.Warnings, p.Schema.Annotations[DefinitionAnnotation] = p.risks(spec), definition.Name
	p.Fingerprint = fmt.Sprint(definition.UID, "/", merge.Digest(spec), "/", source.UID, "/", p.Schema.Name, "/", merge.Digest(p.Service))
	return p, nil
}

func schemasOf(source *apiextensionsv1.CustomResourceDefinition) (schemas []*props) {
	if source == nil {
		return nil
	}
	for _, v := range source.Spec.Versions {
		if v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
			schemas = append(schemas, v.Schema.OpenAPIV3Schema)
		}
	}
	return schemas
}

func compileSelector(selector *metav1.LabelSelector, at *field.Path, faults *expr.Faults) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	faults.Check(at, err)
	return compiled
}
