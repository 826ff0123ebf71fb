package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// BreakingChanges lists what could break tenants if the plan's schema replaced another.
func (p *Plan) BreakingChanges(served *apisv1alpha1.APIResourceSchema) []string {
	var changes []string
	next := p.Schema.Spec
	if served.Spec.Scope != next.Scope {
		changes = append(changes, fmt.Sprintf("the scope changes to %s", next.Scope))
	}
	if served.Spec.Names.Kind != next.Names.Kind {
		changes = append(changes, fmt.Sprintf("the kind changes to %s", next.Names.Kind))
	}
	note := func(label string, before, after apisv1alpha1.APIResourceVersion) {
		was, _ := before.GetSchema() // kcp has validated one, and we have encoded the other.
		is, _ := after.GetSchema()
		for _, change := range compare("", ptr.Deref(was, props{}), ptr.Deref(is, props{})) {
			changes = append(changes, label+" "+strings.TrimPrefix(change, "."))
		}
	}
	find := func(name string) int {
		return slices.IndexFunc(next.Versions, func(v apisv1alpha1.APIResourceVersion) bool { return v.Name == name && v.Served })
	}
	for _, before := range served.Spec.Versions {
		if i := find(before.Name); before.Served && i < 0 {
			changes = append(changes, fmt.Sprintf("the version %s is dropped", before.Name))
		} else if before.Served {
			note(before.Name, before, next.Versions[i])
		}
	}
	// kcp converts nothing, so objects must fit whichever version they are read in.
	if synced := served.Spec.Versions[syncedVersion(versionsOf(served))]; synced.Name != p.Tenant.Version {
		note("from "+synced.Name+" to "+p.Tenant.Version+",", synced, next.Versions[find(p.Tenant.Version)])
	}
	return changes
}

func versionsOf(published *apisv1alpha1.APIResourceSchema) []crdVersion {
	versions := make([]crdVersion, len(published.Spec.Versions))
	for i, v := range published.Spec.Versions {
		versions[i] = crdVersion{Name: v.Name, Served: v.Served, Storage: v.Storage, Subresources: &v.Subresources}
	}
	return versions
}

func compare(path string, was, is props) (changes []string) {
	if is.Type != was.Type && is.Type != "" && (was.Type != "integer" || is.Type != "number") {
		return []string{fmt.Sprintf("%s changes its type to %s", path, is.Type)}
	}
	open := ptr.Deref(is.XPreserveUnknownFields, false)
	if ptr.Deref(was.XPreserveUnknownFields, false) && !open || was.AdditionalProperties != nil && is.AdditionalProperties == nil && !open {
		changes = append(changes, path+" no longer takes any key")
	}
	for _, value := range was.Enum {
		if len(is.Enum) > 0 && !slices.ContainsFunc(is.Enum, func(other apiextensionsv1.JSON) bool { return string(other.Raw) == string(value.Raw) }) {
			changes = append(changes, fmt.Sprintf("%s no longer takes %s", path, value.Raw))
		}
	}
	for _, name := range is.Required {
		if !slices.Contains(was.Required, name) && is.Properties[name].Default == nil {
			changes = append(changes, path+"."+name+" is newly required")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was.Properties)) {
		if property, kept := is.Properties[name]; kept {
			changes = append(changes, compare(path+"."+name, was.Properties[name], property)...)
		} else if !open {
			changes = append(changes, path+"."+name+" is dropped")
		}
	}
	if was.Items != nil && is.Items != nil {
		changes = append(changes, compare(path+"[]", ptr.Deref(was.Items.Schema, props{}), ptr.Deref(is.Items.Schema, props{}))...)
	}
	if was.AdditionalProperties != nil && is.AdditionalProperties != nil {
		changes = append(changes, compare(path+".*", ptr.Deref(was.AdditionalProperties.Schema, props{}), ptr.Deref(is.AdditionalProperties.Schema, props{}))...)
	}
	return changes
}

// Serving returns the plan for as long as tenants stay on an earlier schema of its resource.
func (p *Plan) Serving(served *apisv1alpha1.APIResourceSchema) *Plan {
	held, versions := *p, versionsOf(served)
	synced := versions[syncedVersion(versions)]
	crd := &apiextensionsv1.CustomResourceDefinition{
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: served.Spec.Group, Names: served.Spec.Names, Scope: served.Spec.Scope},
	}
	held.Tenant = typeOf(crd, synced.Name, synced)
	held.Service = cmp.Or(p.serviceTypes[synced.Name], p.Service)
	return &held
}
