package kcp

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// document is the content of an APIExport in v1alpha1 or v1alpha2. It is edited
// unstructured, so that fields which this release does not know survive.
type document map[string]any

var spec = object.Path{"spec"}

func (d document) isV1alpha1() bool { return d["apiVersion"] == "apis.kcp.io/v1alpha1" }

func (d document) entriesField() string {
	if d.isV1alpha1() {
		return "latestResourceSchemas"
	}
	return "resources"
}

func (d document) list(field string) []any {
	list, _ := spec.Map(d)[field].([]any)
	return list
}

func text(item any, field string) string {
	fields, _ := item.(map[string]any)
	value, _ := fields[field].(string)
	return value
}

// schemaOf returns the schema that an entry names, in either version.
func schemaOf(entry any) string {
	name, _ := entry.(string)
	return cmp.Or(name, text(entry, "schema"))
}

func resourceOf(entry any) schema.GroupResource { return plan.ResourceOf(schemaOf(entry)) }

// schemas returns the names of the schemas that the export offers.
func (d document) schemas() (names []string) {
	for _, entry := range d.list(d.entriesField()) {
		names = append(names, schemaOf(entry))
	}
	return names
}

// schemaFor returns the one for a resource, or "".
func (d document) schemaFor(resource schema.GroupResource) string {
	for _, name := range d.schemas() {
		if plan.ResourceOf(name) == resource {
			return name
		}
	}
	return ""
}

// has reports whether an offer would change nothing.
func (d document) has(offer tenancy.Offer) bool {
	_, signed := object.Annotations.Map(d)[record.AgentKey]
	lacking := func(need plan.Need) bool { return d.lacks(d.list("permissionClaims"), need) }
	return signed && d.schemaFor(plan.ResourceOf(offer.Serve)) == offer.Serve && !slices.ContainsFunc(offer.Needs, lacking)
}

// offer makes a schema the export's only one for its resource. Other entries stay.
func (d document) offer(schemaName string) {
	resource := plan.ResourceOf(schemaName)
	if d.schemaFor(resource) == schemaName {
		return
	}
	entries := slices.DeleteFunc(d.list(d.entriesField()), func(entry any) bool { return resourceOf(entry) == resource })
	if d.isV1alpha1() {
		entries = append(entries, schemaName)
	} else {
		entries = append(entries, map[string]any{
			"group": resource.Group, "name": resource.Resource, "schema": schemaName,
			"storage": map[string]any{"crd": map[string]any{}},
		})
	}
	byResource := func(a, b any) int { return cmp.Compare(resourceOf(a).String(), resourceOf(b).String()) }
	slices.SortStableFunc(entries, byResource)
	spec.MakeMap(d)[d.entriesField()] = entries
}

// sign names the agent on an export that has no name yet, or that it is changing anyway.
// If it always did, two agents would overwrite each other's name for ever.
func (d document) sign(agent string, changing bool) {
	if _, signed := object.Annotations.Map(d)[record.AgentKey]; changing || !signed {
		object.Annotations.MakeMap(d)[record.AgentKey] = agent
	}
}
