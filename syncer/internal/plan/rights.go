package plan

import (
	_ "embed"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

//go:embed rights.yaml
var rightsFile []byte

// Verbs lists what the agent needs on each kind of resource in the service cluster.
var Verbs = func() (verbs struct {
	Copies, StatusOfCopies, Originals, LabelledNamespaces, SelectedNamespaces []string
}) {
	utilruntime.Must(yaml.UnmarshalStrict(rightsFile, &verbs))
	return verbs
}()

// Rights returns what the plan needs in the service cluster, beyond what every agent has.
func (p *Plan) Rights() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{}
	if !p.Sync {
		return rules
	}
	grant := func(resource schema.GroupVersionResource, suffix string, verbs []string) {
		group, name := resource.Group, resource.Resource+suffix
		covers := func(r rbacv1.PolicyRule) bool { return r.APIGroups[0] == group && r.Resources[0] == name }
		i := slices.IndexFunc(rules, covers)
		if i < 0 {
			i, rules = len(rules), append(rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{name}})
		}
		for _, verb := range verbs {
			if !slices.Contains(rules[i].Verbs, verb) {
				rules[i].Verbs = append(rules[i].Verbs, verb)
			}
		}
	}
	grant(p.Service.GroupVersionResource, "", Verbs.Copies)
	if p.Naming.LabelsNamespaces() {
		grant(object.Namespaces, "", Verbs.LabelledNamespaces)
	}
	for _, entry := range p.Related {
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
