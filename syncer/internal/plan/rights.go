package plan

import (
	_ "embed"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

//go:embed rights.yaml
var rightsFile []byte

// Verbs lists what the agent needs on each kind of resource in the service cluster.
var Verbs = func() (verbs struct {
	Copies, StatusOfCopies, Originals, LabelledNamespaces, SelectedNamespaces []string
	Referents, RelayedEvents, Seeds, RemovedNamespaces, ContentsOfNamespaces  []string
}) {
	utilruntime.Must(yaml.UnmarshalStrict(rightsFile, &verbs))
	return verbs
}()

// Grants are RBAC rules, one for each resource.
type Grants []rbacv1.PolicyRule

// Add grants some verbs on a resource, or with a suffix on its subresource.
func (g *Grants) Add(resource schema.GroupVersionResource, suffix string, verbs []string) {
	group, name := resource.Group, resource.Resource+suffix
	i := slices.IndexFunc(*g, func(r rbacv1.PolicyRule) bool { return r.APIGroups[0] == group && r.Resources[0] == name })
	if i < 0 {
		i, *g = len(*g), append(*g, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{name}})
	}
	for _, verb := range verbs {
		if rule := &(*g)[i]; !slices.Contains(rule.Verbs, verb) {
			rule.Verbs = append(rule.Verbs, verb)
		}
	}
}

// Rights returns what the plan needs in the service cluster, beyond what every agent has.
func (p *Plan) Rights() []rbacv1.PolicyRule {
	rules := Grants{}
	if !p.Sync {
		return rules
	}
	grant := rules.Add
	grant(p.Service.GroupVersionResource, "", Verbs.Copies)
	if p.Naming.LabelsNamespaces() || p.Namespaces.Tended() {
		grant(object.Namespaces, "", Verbs.LabelledNamespaces)
	}
	for _, seed := range p.Namespaces.Seeds {
		resource, _ := meta.UnsafeGuessKindToResource(seed.Kind)
		grant(resource, "", Verbs.Seeds)
	}
	if p.Namespaces.RemoveEmpty {
		grant(object.Namespaces, "", Verbs.RemovedNamespaces)
		grant(schema.GroupVersionResource{Group: rbacv1.APIGroupAll, Resource: rbacv1.ResourceAll}, "",
			Verbs.ContentsOfNamespaces)
	}
	if len(p.Feedback.EventTypes) > 0 {
		grant(schema.GroupVersionResource{Resource: "events"}, "", Verbs.RelayedEvents)
	}
	for _, resource := range p.Referents() {
		grant(resource, "", Verbs.Referents)
	}
	for _, entry := range p.entries {
		if entry.Origin == object.TenantSide {
			grant(entry.Copy, "", Verbs.Copies)
			if entry.SyncStatus {
				grant(entry.Copy, "/status", Verbs.StatusOfCopies)
			}
			continue
		}
		grant(entry.Original, "", Verbs.Originals)
		if entry.Namespaces.Selects() {
			grant(object.Namespaces, "", Verbs.SelectedNamespaces)
		}
	}
	return rules
}

// Synced returns the resources in which the plan leaves something: copies on one side, finalizers on the other.
func (p *Plan) Synced() (resources v1alpha1.SyncedResources) {
	resources.Service = []string{p.Service.GroupResource().String()}
	resources.Tenant = []string{p.Tenant.GroupResource().String()}
	for _, entry := range p.Related {
		if entry.Origin == object.TenantSide {
			resources.Service = append(resources.Service, entry.Copy.GroupResource().String())
			resources.Tenant = append(resources.Tenant, entry.Original.GroupResource().String())
		}
	}
	return resources
}
