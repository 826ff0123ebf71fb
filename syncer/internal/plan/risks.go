package plan

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// risks looks for ways in which one tenant could get at what is not theirs. It
// goes by the text of the rules, so it can err in either direction.
func (p *Plan) risks(spec *v1alpha1.PublishedResourceSpec) []string {
	if !p.Sync {
		return nil
	}
	naming := ptr.Deref(spec.Naming, v1alpha1.Naming{})
	ownNamespace := p.Service.Namespaced && (naming.Namespace == "" || namesTenant(naming.Namespace))
	ownName := namesTenant(naming.Name) || naming.Name == "" && !p.Tenant.Namespaced

	var risks []string
	if !ownNamespace && !ownName {
		risks = append(risks, "spec.naming: two tenants can get the same name, and then the second is refused. "+
			"Put .ClusterName into the name or the namespace.")
	}
	chosenByTenant := strings.Contains(naming.Namespace, "$") || strings.Contains(naming.Namespace, "Object")
	if !ownNamespace && len(naming.NamespaceLabels) > 0 && chosenByTenant {
		risks = append(risks, "spec.naming.namespaceLabels: a tenant's text chooses the namespace, "+
			"so a tenant can have these labels put on any. Put .ClusterName into naming.namespace.")
	}
	if p.Namespaces.Tended() && !p.Service.Namespaced {
		risks = append(risks, "spec.namespaces: the copies are cluster-scoped, so this has no effect.")
	} else if !ownNamespace && len(p.Namespaces.Seeds) > 0 {
		risks = append(risks, "spec.namespaces.seed: tenants can share a namespace, and its seeds are made for the first. "+
			"Put .ClusterName into naming.namespace.")
	}
	for i, related := range spec.Related {
		origin, names, namespaces := p.entries[i].Origin, related.Object.Locator, related.Object.Namespace
		shared := !ownNamespace
		if namespaces != nil {
			shared = !locatesOwn(*namespaces, origin, ownNamespace, "namespace")
		}
		danger := "read another tenant's or the provider's object by naming it"
		if origin == object.TenantSide {
			danger = "take a name that another tenant needs, or point their own copy at another's object"
		}
		if shared && takesTenantText(names, origin) && !locatesOwn(names, origin, ownName, "name") {
			risks = append(risks, fmt.Sprintf(
				"spec.related[%d].object: a tenant's text chooses an object in a namespace that is not theirs alone, "+
					"so a tenant can %s. Give each tenant a namespace, or put .ClusterName into the name.", i, danger))
		}
		if shared && namespaces != nil && takesTenantText(*namespaces, origin) {
			risks = append(risks, fmt.Sprintf(
				"spec.related[%d].object.namespace: a tenant's text chooses a namespace of the service cluster, "+
					"so a tenant can reach other tenants' and the provider's. Build it from .ClusterName.", i))
		}
	}
	return risks
}

// namingNotes describes what default naming does that operators may not expect.
func (p *Plan) namingNotes(spec *v1alpha1.PublishedResourceSpec) (notes []string) {
	naming := ptr.Deref(spec.Naming, v1alpha1.Naming{})
	if p.Sync && naming.Name == "" {
		notes = append(notes, "spec.naming.name: default names can start with a digit, "+
			"which some operators refuse; a Service's name cannot.")
	}
	if p.Sync && naming.Namespace == "" && p.Tenant.Namespaced && p.Service.Namespaced {
		notes = append(notes, "spec.naming.namespace: by default all of a tenant's namespaces merge into one, "+
			"so objects that sources name, such as Secrets, can clash.")
	}
	return notes
}

// NamespacePerTenant reports whether the rule for namespaces names the tenant, as the default one does.
func (n Naming) NamespacePerTenant() bool {
	return n.namespace.pattern == "" || namesTenant(n.namespace.pattern)
}

// JoinsTenantText reports whether namespaces are named by the tenant together with a text that the tenant chooses.
func (n Naming) JoinsTenantText() bool {
	pattern := n.namespace.pattern
	return namesTenant(pattern) && (strings.Contains(pattern, "$remoteName") || strings.Contains(pattern, "Object"))
}

func namesTenant(rule string) bool {
	return strings.Contains(rule, "ClusterName") || strings.Contains(rule, "ClusterPath")
}

// locatorText returns the part of a locator that picks the object in the service cluster.
func locatorText(locator v1alpha1.Locator, origin object.Side) string {
	switch {
	case locator.Reference != nil:
		return "Object." + locator.Reference.Path
	case locator.Selector != nil && origin == object.TenantSide:
		return cmp.Or(locator.Selector.Rewrite.Template, &v1alpha1.Template{}).Template
	case locator.Selector != nil:
		return fmt.Sprint(locator.Selector.MatchLabels)
	default:
		return cmp.Or(locator.Template, &v1alpha1.Template{}).Template
	}
}

// takesTenantText trusts only the status, which the provider's operator writes.
func takesTenantText(locator v1alpha1.Locator, origin object.Side) bool {
	if origin == object.TenantSide && locator.Reference == nil && locator.Selector != nil {
		return true // The tenant names what is selected.
	}
	text := locatorText(locator, origin)
	return strings.Count(text, "Object") > strings.Count(text, "Object.status.")
}

// locatesOwn reports whether a locator names the tenant, or rests only on a
// metadata field of the copy that is already the tenant's own.
func locatesOwn(locator v1alpha1.Locator, origin object.Side, fieldIsOwn bool, field string) bool {
	text := locatorText(locator, origin)
	uses := strings.Count(text, "Object.metadata."+field)
	onlyThatField := uses > 0 && uses == strings.Count(text, "Object") && !strings.Contains(text, "RemoteObject")
	return namesTenant(text) || fieldIsOwn && onlyThatField
}
