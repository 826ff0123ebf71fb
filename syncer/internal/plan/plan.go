// Package plan compiles a definition into everything that its child needs.
// Compiling is pure, and a plan never changes.
package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

// Plan is a compiled definition.
type Plan struct {
	// Fingerprint covers the definition's UID and spec, and the source CRD's UID and schema.
	Fingerprint string

	Publication *Publication
	// Tenant and Service are the types of the sources and of their copies.
	Tenant, Service object.Type
	// Shape describes the copies. BuiltIn is set if their kind has no CRD.
	Shape   *object.Shape
	BuiltIn bool
	// Unconverted is set while tenants stay on a version that the service cluster has replaced by a different one.
	Unconverted bool
	offer       offer
	// served is the CRD that Tenant is a version of.
	served *object.CRD

	Sync, Retain, HoldMissing bool
	// ForbidOrphaning is set if a tenant may not ask for a copy's dependents to be left behind.
	ForbidOrphaning bool
	// TenantPaths is set if rules and marks get the tenant's readable name.
	TenantPaths bool
	Naming      Naming
	// ResourceFilter is always set. NamespaceFilter is nil if namespaces need not be read.
	ResourceFilter, NamespaceFilter labels.Selector
	Rules                           Rules
	// Related are the entries that are copied, and Lookups those that status mutations read. entries are all.
	Related, Lookups, entries []*Entry
	References                []Reference
	Quotas                    []Quota
	Feedback                  Feedback
	Namespaces                Namespaces
	// Rollout is nil if changed rules reach every copy at once. shaping is a digest of those rules.
	Rollout *rollout.Policy
	shaping string
	// Requests are the keys of the annotations that the operator consumes.
	Requests []string
	// Immutable are the fields of which the provider's schema says that they cannot change.
	Immutable []Immutable
	// Region is as [RegionOf] returns it.
	Region record.Region

	// Warnings are risks in a definition that is valid. Of them, lasting hold whichever schema tenants have.
	Warnings, lasting []string
	// Notes are surprises that are worth knowing before it is applied.
	Notes []string
}

// Compile reports every fault of a definition at once. source describes its
// kind in the service cluster. If that is nil, only the faults are returned.
// Faults come together with what would have been warnings, of the type [Doubt].
func Compile(def *v1alpha1.PublishedResource, source *object.CRD, reserved record.Reserved) (*Plan, field.ErrorList) {
	var (
		spec    = &def.Spec
		at      = field.NewPath("spec")
		faults  = &expr.Faults{}
		filter  = ptr.Deref(spec.Filter, v1alpha1.Filter{})
		syncing = ptr.Deref(spec.Synchronization, v1alpha1.Synchronization{Enabled: true})
		offered = ptr.Deref(spec.Projection, v1alpha1.Projection{})
	)
	p := &Plan{Sync: syncing.Enabled, Retain: syncing.Deletion == v1alpha1.DeletionRetain}
	p.TenantPaths, p.HoldMissing = spec.EnableWorkspacePaths, syncing.MissingCopy == v1alpha1.MissingCopyHold
	check := checker{faults, hasRun(def)}
	shared := Rules{Reserved: reserved, keys: compileKeyFilters(spec.Propagation, at.Child("propagation"), faults)}
	if syncing.Drift == v1alpha1.DriftCorrect {
		shared.Mode = record.Correct
	}
	p.ForbidOrphaning = shared.keys["annotations"].denies(record.PropagationAnnotation)
	primary := shared
	primary.into = object.ServiceSide
	own := &reshaper{source: source, faults: check}
	own.fragments = compileFragments(offered.Schema, at.Child("projection", "schema"), faults)
	own.fields = compileMask(offered.Fields, source, own.fragments, at.Child("projection", "fields"), check)
	primary.fields, primary.Digest = own.fields, object.Digest(offered.Fields)
	primary.keys, p.Requests = withRequests(shared.keys, spec.Propagation, at.Child("propagation", "requests"), faults)
	p.Feedback = compileFeedback(spec.Feedback, at.Child("feedback"), faults)

	checkProjection(spec, at, faults)
	if source != nil {
		p.project(def, own, at, check)
	}
	own.apply(&primary)
	p.Immutable = immutables(own.fragments)
	p.References = compileReferences(spec.References, at.Child("references"), faults)
	p.Quotas = compileQuotas(spec.Quotas, at.Child("quotas"), faults)
	p.Namespaces = compileNamespaces(spec.Namespaces, at.Child("namespaces"), faults)
	p.Rollout = compileRollout(spec.Rollout, at.Child("rollout"), faults)
	p.Naming = compileNaming(ptr.Deref(spec.Naming, v1alpha1.Naming{}), at.Child("naming"), faults)
	objects := cmp.Or(filter.Resource, &metav1.LabelSelector{})
	p.ResourceFilter = compileSelector(objects, at.Child("filter", "resource"), faults)
	if filter.Namespace != nil {
		p.NamespaceFilter = compileSelector(filter.Namespace, at.Child("filter", "namespace"), faults)
	}
	p.Region = RegionOf(def)
	p.Rules = primary.derive(spec.Mutation, object.IsSecret(p.Service.GroupVersionResource), at.Child("mutation"), faults)
	p.compileRelated(spec, shared, at.Child("related"), faults)
	hasAmount := slices.ContainsFunc(p.Quotas, func(q Quota) bool { return q.Key != "" })
	if p.Rules.Mode == record.Follow && (hasAmount || len(p.References) > 0) {
		faults.Add(at.Child("resource"), "Secrets can have neither references nor amounts, which would record their values")
	}
	p.checkReadings(at.Child("related"), faults)
	if p.Publication != nil && p.Sync {
		p.checkShape(at, check)
		p.checkPaths(check)
		own.warnOfUnfilled(p.Rules.status)
	}
	if len(faults.List) > 0 || source == nil {
		return nil, withDoubts(faults)
	}

	p.Notes, p.lasting = append(p.namingNotes(spec), own.notes()...), slices.Concat(faults.Warnings, p.risks(spec))
	p.Warnings = slices.Concat(p.lasting, p.Warnings)
	p.shaping = object.Digest([]any{p.Rules.Digest, spec.References, offered.Schema, p.TenantPaths, p.Shape})
	p.Fingerprint = object.Digest([]any{def.UID, spec, source.UID, p.Publication.Revision, p.Service, p.Shape, p.Warnings})
	return p, nil
}

// RegionOf returns a definition's share of its resource, for [record.Keeper.Within].
func RegionOf(def *v1alpha1.PublishedResource) record.Region {
	filter := ptr.Deref(def.Spec.Filter, v1alpha1.Filter{})
	return record.Region{Definition: object.Digest(def.UID), Filtered: filter != v1alpha1.Filter{}}
}

// Doubt is the type of an entry among faults that is none itself.
const Doubt field.ErrorType = "Doubt"

func withDoubts(faults *expr.Faults) field.ErrorList {
	list := faults.List
	for _, warning := range faults.Warnings {
		if path, detail, _ := strings.Cut(warning, ": "); len(list) > 0 {
			list = append(list, &field.Error{Type: Doubt, Field: path, Detail: detail})
		}
	}
	return list
}

// A checker also takes the faults that lie between a definition and its CRD.
type checker struct {
	*expr.Faults

	// proven is set for a spec that has run before.
	proven bool
}

// hasRun reports whether a definition's spec is its last valid one, but for its rollout and the approval of a schema.
func hasRun(def *v1alpha1.PublishedResource) bool {
	if def.Status.LastValid == nil {
		return false
	}
	last := def.Status.LastValid.Spec
	last.ApprovedSchema, last.Rollout = def.Spec.ApprovedSchema, def.Spec.Rollout
	return equality.Semantic.DeepEqual(last, def.Spec)
}

// misfit is only a warning for a proven spec. It is the CRD that has changed then, and that must not stop the sync.
func (c checker) misfit(at *field.Path, format string, arguments ...any) {
	if c.proven {
		c.Warn(at, format, arguments...)
	} else {
		c.Add(at, format, arguments...)
	}
}

func compileSelector(selector *metav1.LabelSelector, at *field.Path, faults *expr.Faults) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	faults.Check(at, err)
	return compiled
}
