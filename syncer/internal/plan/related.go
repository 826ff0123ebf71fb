package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Entry is one compiled item of a definition's related list.
type Entry struct {
	// Identifier is as written. ID is the same, made unique within the definition.
	Identifier, ID string
	Origin         object.Side
	// Original and Copy are the resources on the origin's side and on the other.
	Original, Copy schema.GroupVersionResource
	// Cleanup is empty for what tenants supply, whose copies always go with their last user.
	Cleanup    v1alpha1.CleanupPolicy
	SyncStatus bool
	// AllowForeign and Required are as in [v1alpha1.RelatedResource].
	AllowForeign, Required bool
	// ChosenByTenant is set if a tenant can change which objects it names for a copy that exists.
	ChosenByTenant bool
	Rules          Rules
	// Namespaces is nil if the primaries' own namespaces are meant.
	Names, Namespaces *Locator

	identityHash string
	statusOnly   bool
}

// On returns the entry's resource on one side.
func (e *Entry) On(side object.Side) schema.GroupVersionResource {
	if side == e.Origin {
		return e.Original
	}
	return e.Copy
}

// From returns where the originals are.
func (e *Entry) From() object.Resource { return e.Origin.Resource(e.Original) }

// Into returns where the copies are.
func (e *Entry) Into() object.Resource { return e.Origin.Opposite().Resource(e.Copy) }

// Use returns the entry's use of a pair of names within a pair of namespaces.
func (e *Entry) Use(within, names Pair) record.Use {
	return record.Use{
		Entry: e.ID, Origin: e.Origin, Cleanup: e.Cleanup,
		Original: record.NewRef(e.Original, within.Original, names.Original),
		Copy:     record.NewRef(e.Copy, within.Copy, names.Copy),
	}
}

// Gates reports whether a primary can have to wait for what it names through the entry.
func (e *Entry) Gates() bool {
	return e.Origin == object.TenantSide && !e.Names.Selects() && (e.Required || !e.AllowForeign)
}

// Destinations returns each resource that an entry copies into, once.
func (p *Plan) Destinations() (resources []object.Resource) {
	for _, entry := range p.Related {
		same := func(other object.Resource) bool {
			return other.Side == entry.Into().Side && other.GroupResource() == entry.Copy.GroupResource()
		}
		if !slices.ContainsFunc(resources, same) {
			resources = append(resources, entry.Into())
		}
	}
	return resources
}

// Supplies returns each resource of which tenants supply originals, once.
func (p *Plan) Supplies() (resources []schema.GroupVersionResource) {
	for _, entry := range p.Related {
		if entry.Origin == object.TenantSide && !slices.Contains(resources, entry.Original) {
			resources = append(resources, entry.Original)
		}
	}
	return resources
}

// Selects reports whether the entry finds its originals, or their namespaces, by label.
func (e *Entry) Selects() bool { return e.Names.Selects() || e.Namespaces.Selects() }

func (p *Plan) compileRelated(spec *v1alpha1.PublishedResourceSpec, shared Rules, at *field.Path, faults *expr.Faults) {
	namesakes := map[string]int{}
	for i, related := range spec.Related {
		entry := compileEntry(shared, related, at.Index(i), faults)
		namesakes[entry.Identifier]++
		if namesakes[entry.Identifier] > 1 {
			entry.ID = fmt.Sprintf("%s#%d", entry.Identifier, namesakes[entry.Identifier])
		}
		// The scope of other kinds is known only once they are watched.
		clusterScoped := p.Publication != nil && (!p.Tenant.Namespaced || !p.Service.Namespaced)
		if clusterScoped && entry.Namespaces == nil && isConfig(entry.Original) {
			faults.Add(at.Index(i).Child("object", "namespace"), "it is needed, because the primary is cluster-scoped")
		}
		p.entries = append(p.entries, entry)
		if !entry.statusOnly {
			p.Related = append(p.Related, entry)
		}
	}
}

func isConfig(resource schema.GroupVersionResource) bool {
	return resource.Group == "" && (resource.Resource == "secrets" || resource.Resource == "configmaps")
}

func (e *Entry) need() Need { return Need{e.On(object.TenantSide).GroupResource(), e.identityHash} }

// resourcesOf returns an entry without its rules.
func resourcesOf(related v1alpha1.RelatedResource) *Entry {
	entry := &Entry{
		Identifier: related.Identifier, ID: related.Identifier, Origin: object.TenantSide,
		Original:   schema.GroupVersionResource{Group: related.Group, Version: related.Version, Resource: related.Resource},
		SyncStatus: related.SyncStatus, identityHash: related.IdentityHash, statusOnly: related.StatusOnly,
	}
	if related.Origin == v1alpha1.SideService {
		entry.Origin = object.ServiceSide
	}
	if related.Kind != "" {
		entry.Original = schema.GroupVersionResource{Version: "v1", Resource: strings.ToLower(related.Kind) + "s"}
	}
	projection := ptr.Deref(related.Projection, v1alpha1.RelatedProjection{})
	entry.Copy = schema.GroupVersionResource{
		Group:    cmp.Or(projection.Group, entry.Original.Group),
		Version:  cmp.Or(projection.Version, entry.Original.Version),
		Resource: cmp.Or(projection.Resource, entry.Original.Resource),
	}
	return entry
}

func compileEntry(shared Rules, related v1alpha1.RelatedResource, at *field.Path, faults *expr.Faults) *Entry {
	entry := resourcesOf(related)
	checkResource(entry.Original, at, faults)
	if entry.Copy != entry.Original {
		checkResource(entry.Copy, at.Child("projection"), faults)
	}

	if entry.Origin == object.ServiceSide {
		entry.Cleanup = cmp.Or(related.CleanupPolicy, v1alpha1.CleanupOrphan)
		if related.Cleanup && related.CleanupPolicy == "" {
			entry.Cleanup = v1alpha1.CleanupOnPrimaryDeletion
		}
		problems := validation.IsQualifiedName(record.AnnouncementPrefix + related.Identifier + ".0")
		if len(problems) > 0 {
			faults.Add(at.Child("identifier"), "it becomes part of an annotation's key: %s", problems[0])
		}
	}

	if entry.statusOnly && (entry.Origin != object.ServiceSide || object.IsSecret(entry.Original)) {
		faults.Add(at.Child("statusOnly"), "it applies only with origin service, and not to Secrets")
	}
	names := related.Object.Locator
	entry.ChosenByTenant = takesTenantText(names, entry.Origin) && !locatesOwn(names, entry.Origin, true, "name")
	entry.AllowForeign, entry.Required = related.AllowForeign, related.Required
	if entry.Origin == object.ServiceSide || related.Object.Selector != nil {
		const only = "it applies only with origin tenant, and an object that is found by reference or template"
		if entry.AllowForeign {
			faults.Add(at.Child("allowForeign"), only)
		}
		if entry.Required {
			faults.Add(at.Child("required"), only)
		}
	}

	secret := object.IsSecret(entry.Original) || object.IsSecret(entry.Copy)
	entry.Rules = shared.derive(related.Mutation, secret, at.Child("mutation"), faults)
	entry.Rules.into = entry.Origin.Opposite()
	entry.Names = compileLocator(related.Object.Locator, entry, checkName, at.Child("object"), faults)
	if locator := related.Object.Namespace; locator != nil {
		entry.Namespaces = compileLocator(*locator, entry, checkNamespace, at.Child("object", "namespace"), faults)
	}
	return entry
}

func checkResource(resource schema.GroupVersionResource, at *field.Path, faults *expr.Faults) {
	if resource.Group != "" && len(validation.IsDNS1123Subdomain(resource.Group)) > 0 {
		faults.Add(at.Child("group"), "%q is not an API group", resource.Group)
	}
	if len(validation.IsDNS1035Label(resource.Version)) > 0 {
		faults.Add(at.Child("version"), "%q is not an API version, such as v1", resource.Version)
	}
	if len(validation.IsDNS1035Label(resource.Resource)) > 0 {
		faults.Add(at.Child("resource"), "%q is not a lower-case plural, such as secrets", resource.Resource)
	}
}
