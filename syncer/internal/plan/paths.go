package plan

import (
	"slices"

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
func (p *Plan) checkPaths(faults *expr.Faults) {
	primary := schemaOf(*versionNamed(p.offer.source.Spec.Versions, p.Service.Version))
	if p.offer.source.Spec.PreserveUnknownFields {
		primary = &anything
	}
	p.Rules.bind(primary, faults)
	for _, entry := range p.Related {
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

func (r Rules) bind(schema *props, faults *expr.Faults) {
	check := func(target expr.Target) []int {
		path, whole := target.Query.Path()
		found, lists := lookUp(schema, path)
		switch {
		case found == nil && target.Writes:
			faults.Warn(target.At, "the kind has no field %s, so what is written there is not sent", target.Query)
		case found == nil:
			faults.Warn(target.At, "the kind has no field %s, so nothing is deleted; check the spelling", target.Query)
		case whole && !takes(found, target.Type):
			faults.Warn(target.At, "%s takes no %s, so objects will be refused; a cel step can write any type",
				target.Query, target.Type)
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
}

// noteReadings takes nil for a template that has not compiled.
func (l *Locator) noteReadings(template *expr.Template, at *field.Path) {
	if template == nil {
		return
	}
	for _, chain := range template.Reads {
		if slices.Contains([]string{"Object", "LocalObject", "RemoteObject"}, chain[0]) {
			l.readings = append(l.readings, reading{at, chain[1:]})
		}
	}
}

func (l *Locator) checkPaths(primary *props, faults *expr.Faults) {
	for _, read := range l.readings {
		if found, _ := lookUp(primary, read.path); found == nil {
			faults.Warn(read.at, "the kind has no field %s, so it names nothing; check the spelling", read.path)
		}
	}
}
