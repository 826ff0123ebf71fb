package plan

import (
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file holds the paths in a definition's rules against the schemas. A misspelt one would silently do nothing.

var (
	anything = props{XPreserveUnknownFields: new(true)}
	textMap  = props{
		Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &props{Type: "string"}},
	}

	metadataSchema = props{Type: "object", Properties: map[string]props{
		"labels": textMap, "annotations": textMap, "name": anything, "namespace": anything, "generateName": anything,
		"uid": anything, "resourceVersion": anything, "generation": anything, "finalizers": anything,
		"creationTimestamp": anything, "deletionTimestamp": anything, "deletionGracePeriodSeconds": anything,
		"ownerReferences": anything, "managedFields": anything, "selfLink": anything,
	}}
	// configSchema fits Secrets and ConfigMaps.
	configSchema = props{Type: "object", Properties: map[string]props{
		"data": textMap, "stringData": textMap, "binaryData": textMap,
		"type": {Type: "string"}, "immutable": {Type: "boolean"},
	}}
)

// relatedSchema takes anything for the kinds whose schemas are unknown when a definition is compiled.
func relatedSchema(resource schema.GroupVersionResource) *props {
	if isConfig(resource) {
		return &configSchema
	}
	return &anything
}

// lookUp returns the schema of a field, or nil if objects cannot have it.
// lists has the positions of the keys that follow a list without an index.
func lookUp(schema *props, path object.Path) (found *props, lists []int) {
	for i, key := range path {
		switch item := itemOf(schema); {
		case item != nil && expr.IsIndex(key):
			schema = item
			continue
		case item != nil:
			schema, lists = itemsOf(schema), append(lists, i)
		}
		property, listed := schema.Properties[key]
		switch wholeObject := i == 0 || schema.XEmbeddedResource; {
		case wholeObject && key == "metadata":
			schema = &metadataSchema
		case listed:
			schema = &property
		case valuesOf(schema) != nil:
			schema = valuesOf(schema)
		case isOpen(*schema), schema.AdditionalProperties != nil, wholeObject && slices.Contains(envelope, key):
			schema = &anything
		default:
			return nil, lists
		}
	}
	return schema, lists
}

// takes reports whether a field can hold a value of a JSON type. A double may turn out to be whole.
func takes(schema *props, typ string) bool {
	numeric := func(name string) bool { return name == "integer" || name == "number" }
	if schema.XIntOrString && typ != "" {
		return typ == "string" || numeric(typ)
	}
	return typ == "" || schema.Type == "" || schema.Type == typ || numeric(schema.Type) && numeric(typ)
}

// checkPaths also tells the mutations where the lists are.
func (p *Plan) checkPaths(check checker) {
	faults, tenant := check.Faults, schemaOf(*versionNamed(p.served.Spec.Versions, p.Tenant.Version))
	primary := schemaOf(*versionNamed(p.offer.source.Spec.Versions, p.Service.Version))
	if p.offer.source.Spec.PreserveUnknownFields {
		primary = &anything
	}
	primary = p.Rules.withAdded(primary, tenant)
	p.Rules.bind(primary, faults)
	for _, reference := range p.References {
		reference.checkPaths(primary, tenant, p.written(), check)
	}
	for _, entry := range p.entries {
		if isConfig(entry.Original) {
			entry.Rules.bind(relatedSchema(entry.Copy), faults)
		}
		for _, locator := range []*Locator{entry.Names, entry.Namespaces} {
			if locator != nil {
				locator.checkPaths(primary, faults)
			}
		}
	}
}

// hint guesses what is wrong with a path that leads nowhere.
func hint(path string) string {
	switch {
	case strings.Contains(path, "["):
		return "; an index is written as in users.0.name"
	case strings.Contains(path, "/"), strings.HasPrefix(path, "data."):
		return `; a dot within a key is written as \.`
	default:
		return "; check the spelling"
	}
}

func (r Rules) bind(schema *props, faults *expr.Faults) {
	check := func(target expr.Target) []int {
		path, whole := target.Query.Path()
		found, lists := lookUp(schema, path)
		searchesAt := slices.Index(path, "#")
		switch query := string(target.Query); {
		case found == nil && target.Writes:
			faults.Warn(target.At, "the kind has no field %s, so what is written there is not sent%s", query, hint(query))
		case found == nil:
			faults.Warn(target.At, "the kind has no field %s, so nothing is deleted%s", query, hint(query))
		case itemOf(found) != nil && !whole && strings.Contains(query, ".*"):
			faults.Warn(target.At, "* finds nothing in a list; leave it out to reach every item")
		case target.Query.Searches() && len(lists) > 0 && slices.Max(lists) > searchesAt:
			faults.Warn(target.At, "after a search, a path finds nothing in a list unless it has an index")
		case whole && !takes(found, target.Type):
			faults.Warn(target.At, "%s takes no %s, so objects will be refused; write it with cel, as the schema's type",
				query, target.Type)
		}
		return lists
	}
	r.spec.Bind(check)
	r.status.Bind(func(target expr.Target) []int {
		if path, _ := target.Query.Path(); len(path) > 0 && path[0] != "status" {
			faults.Warn(target.At, "only the status goes back, so a path here starts with status")
			return nil
		}
		return check(target)
	})
}

// A reading is a field of the primary that a locator reads.
type reading struct {
	at   *field.Path
	path object.Path
	// isName is set if its value is taken as it is.
	isName bool
}

// noteReadings takes nil for a template that has not compiled.
func (l *Locator) noteReadings(template *expr.Template, at *field.Path) {
	if template == nil {
		return
	}
	for _, chain := range template.Reads {
		if slices.Contains([]string{"Object", "LocalObject", "RemoteObject"}, chain[0]) {
			l.readings = append(l.readings, reading{at: at, path: chain[1:]})
		}
	}
}

func (l *Locator) checkPaths(primary *props, faults *expr.Faults) {
	for _, read := range l.readings {
		switch found, _ := lookUp(primary, read.path); {
		case found == nil:
			faults.Warn(read.at, "the kind has no field %s, so it names nothing%s", read.path, hint(read.path.String()))
		case read.isName && itemsOf(found).Type == "object":
			faults.Warn(read.at, "%s is an object, not a name; add the field that has the name", read.path)
		}
	}
}
