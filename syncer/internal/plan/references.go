package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Reference is one compiled item of a definition's references.
type Reference struct {
	Path       object.Path
	Definition string
	// Referent is nil while that definition, or its kind, is unknown.
	Referent *Referent

	at *field.Path
}

// InStatus reports whether the reference turns names back.
func (r Reference) InStatus() bool { return r.Path[0] == "status" }

// A Referent is a definition as the references to it see it.
type Referent struct {
	// Published and Kind are what tenants have. Namespaced is their scope.
	Published  schema.GroupResource
	Kind       string
	Namespaced bool
	Copies     object.Type
	// NamespaceRule is its naming.namespace.
	NamespaceRule string
	Syncs         bool
}

// ReferentOf takes a definition's spec, and its kind in the service cluster.
func ReferentOf(spec *v1alpha1.PublishedResourceSpec, source *object.CRD) *Referent {
	group, names := publishedNames(spec, source.Spec.Names)
	scope := cmp.Or(ptr.Deref(spec.Projection, v1alpha1.Projection{}).Scope, string(source.Spec.Scope))
	return &Referent{
		Published: schema.GroupResource{Group: group, Resource: names.Plural}, Kind: names.Kind,
		Namespaced:    scope == string(apiextensionsv1.NamespaceScoped),
		Copies:        typeOf(source, syncedOf(source).Name, syncedOf(source)),
		NamespaceRule: ptr.Deref(spec.Naming, v1alpha1.Naming{}).Namespace,
		Syncs:         spec.Synchronization == nil || spec.Synchronization.Enabled,
	}
}

// Is reports whether tenants have the referent as a kind.
func (r *Referent) Is(kind schema.GroupKind) bool {
	return kind == schema.GroupKind{Group: r.Published.Group, Kind: r.Kind}
}

func compileReferences(spec []v1alpha1.ObjectReference, at *field.Path, faults *expr.Faults) (references []Reference) {
	for i, given := range spec {
		r := Reference{Path: object.ParseDotted(given.Path), Definition: given.Definition, at: at.Index(i)}
		if given.Definition == "" {
			faults.Add(r.at.Child("definition"), "name the PublishedResource of the kind that the field names")
		}
		switch {
		case !checkPlainPath(given.Path, r.at.Child("path"), faults):
		case slices.ContainsFunc(references, func(other Reference) bool { return slices.Equal(other.Path, r.Path) }):
			faults.Add(r.at.Child("path"), "an earlier reference has this path")
		default:
			references = append(references, r)
		}
	}
	return references
}

// checkPaths takes the schema that mutations see, and the tenants'. A misspelt path would leave tenants' names
// as they are, and so let them name anything.
func (r Reference) checkPaths(mutated, tenant *props, written []object.Path, faults checker) {
	found, _ := lookUp(mutated, r.Path)
	switch {
	case found == nil:
		faults.misfit(r.at.Child("path"), "the kind has no field %s%s", r.Path, hint(r.Path.String()))
	case !takes(itemsOf(found), "string"):
		faults.misfit(r.at.Child("path"), "%s is no name; add the field that has the name", r.Path)
	case !r.InStatus() && r.Path[len(r.Path)-1] == "name":
		beside := r.Path[:len(r.Path)-1].Child("kind")
		kind, _ := lookUp(tenant, beside)
		if kind != nil && kind.Type == "string" && len(kind.Enum) != 1 && !isAmong(written, beside) {
			faults.Warn(r.at.Child("path"), "tenants can set %s, and so reach another kind of object by the copy's name; "+
				"hide that field, or allow one value", beside)
		}
	}
}

// Linked returns the plan with the definitions that its references name. find returns nil for one that is unknown.
func (p *Plan) Linked(find func(definition string) *Referent) *Plan {
	if len(p.References) == 0 {
		return p
	}
	linked := *p
	linked.References = slices.Clone(p.References)
	var warnings []string
	for i := range linked.References {
		r := &linked.References[i]
		r.Referent = find(r.Definition)
		if doubt := p.doubtAbout(*r); doubt != "" && p.Sync {
			warnings = append(warnings, fmt.Sprintf("%s: %s", r.at.Child("definition"), doubt))
		}
	}
	linked.lasting, linked.Warnings = slices.Concat(p.lasting, warnings), slices.Concat(p.Warnings, warnings)
	linked.Fingerprint = object.Digest([]any{p.Fingerprint, linked.References})
	return &linked
}

func (p *Plan) doubtAbout(r Reference) string {
	sameRule := func(a, b string) bool {
		plain := strings.NewReplacer(" ", "", "$remoteClusterName", "{{.ClusterName}}")
		return plain.Replace(cmp.Or(a, "$remoteClusterName")) == plain.Replace(cmp.Or(b, "$remoteClusterName"))
	}
	switch to := r.Referent; {
	case to == nil:
		return fmt.Sprintf("no definition %s is known, or its kind is not, so an object that uses the field waits",
			r.Definition)
	case !to.Syncs:
		return r.Definition + " makes no copies, so an object that uses the field waits"
	case r.InStatus() || !to.Copies.Namespaced || !p.Service.Namespaced:
		return ""
	case !sameRule(to.NamespaceRule, p.Naming.namespace.pattern), namesObject.MatchString(to.NamespaceRule):
		return fmt.Sprintf("naming would put the two in different namespaces. A new copy joins the one of %s that it "+
			"names, and one that is elsewhere fails; give both definitions one naming.namespace for each tenant or "+
			"each of their namespaces", r.Definition)
	}
	return ""
}

// namesObject matches a naming rule that goes by more of an object than its namespace.
var namesObject = regexp.MustCompile(`\$remoteName(Hash|\b)|Object\.(spec|metadata\.(name|labels|annotations|uid))\b`)

// Refers reports whether a spec, which may be invalid, has a reference to a definition.
func Refers(spec *v1alpha1.PublishedResourceSpec, definition string) bool {
	return slices.ContainsFunc(spec.References, func(r v1alpha1.ObjectReference) bool {
		return r.Definition == definition
	})
}

// Referents returns the resources of the copies that references name.
func (p *Plan) Referents() (resources []schema.GroupVersionResource) {
	for _, r := range p.References {
		if r.Referent != nil {
			resources = append(resources, r.Referent.Copies.GroupVersionResource)
		}
	}
	return resources
}
