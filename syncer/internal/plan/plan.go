// Package plan compiles a definition into everything that its child needs.
// Compiling is pure, and a plan never changes.
package plan

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Plan is a compiled definition.
type Plan struct {
	// Fingerprint covers the definition's UID and spec, and the source CRD's UID and schema.
	Fingerprint string

	Publication *Publication
	// Tenant and Service are the types of the sources and of their copies.
	Tenant, Service object.Type
	// serviceTypes holds the type in the service cluster for each published version.
	serviceTypes map[string]object.Type

	Sync, Retain bool
	// TenantPaths is set if rules and marks get the tenant's readable name.
	TenantPaths bool
	Naming      Naming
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
func Compile(def *v1alpha1.PublishedResource, source *object.CRD, reserved record.Reserved) (*Plan, field.ErrorList) {
	var (
		spec    = &def.Spec
		at      = field.NewPath("spec")
		faults  = &expr.Faults{}
		filter  = ptr.Deref(spec.Filter, v1alpha1.Filter{})
		syncing = ptr.Deref(spec.Synchronization, v1alpha1.Synchronization{Enabled: true})
		fields  = ptr.Deref(spec.Projection, v1alpha1.Projection{}).Fields
	)
	p := &Plan{Sync: syncing.Enabled, Retain: syncing.Deletion == v1alpha1.DeletionRetain}
	p.TenantPaths = spec.EnableWorkspacePaths
	shared := Rules{Reserved: reserved, keys: compileKeyFilters(spec.Propagation, at.Child("propagation"), faults)}
	if syncing.Drift == v1alpha1.DriftCorrect {
		shared.Mode = record.Correct
	}
	primary := shared
	primary.fields = compileMask(fields, source, at.Child("projection", "fields"), faults)
	primary.Digest = object.Digest(fields)

	checkProjection(spec, at, faults)
	if source != nil {
		p.project(def, source, primary.fields, at, faults)
	}
	p.Naming = compileNaming(ptr.Deref(spec.Naming, v1alpha1.Naming{}), at.Child("naming"), faults)
	objects := cmp.Or(filter.Resource, &metav1.LabelSelector{})
	p.ResourceFilter = compileSelector(objects, at.Child("filter", "resource"), faults)
	if filter.Namespace != nil {
		p.NamespaceFilter = compileSelector(filter.Namespace, at.Child("filter", "namespace"), faults)
	}
	p.Rules = primary.derive(spec.Mutation, object.IsSecret(p.Service.GroupVersionResource), at.Child("mutation"), faults)
	p.compileRelated(spec, shared, at.Child("related"), faults)
	if len(faults.List) > 0 || source == nil {
		return nil, faults.List
	}

	p.Notes, p.Warnings = p.namingNotes(spec), p.risks(spec)
	p.Fingerprint = object.Digest([]any{def.UID, spec, source.UID, p.Publication.Revision, p.Service})
	return p, nil
}

func compileSelector(selector *metav1.LabelSelector, at *field.Path, faults *expr.Faults) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	faults.Check(at, err)
	return compiled
}
