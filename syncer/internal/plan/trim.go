package plan

import (
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A trimmer takes hidden fields out of a CRD's versions.
type trimmer struct {
	// filled are the paths that spec mutations write.
	filled []object.Path
	at     *field.Path
	faults checker
	seen   []string // the faults that an earlier version had too
}

func (t *trimmer) fault(path object.Path, problem string) {
	if message := path.String() + " is hidden, but " + problem; !slices.Contains(t.seen, message) {
		t.seen = append(t.seen, message)
		t.faults.misfit(t.at, "%s", message)
	}
}

func (t *trimmer) version(m *mask, v *object.CRDVersion) {
	t.schema(m, v.Schema.OpenAPIV3Schema, nil)
	hidden := func(jsonPath string) bool { return m.hidesPath(object.ParseJSONPath(jsonPath)) }
	v.AdditionalPrinterColumns = slices.DeleteFunc(v.AdditionalPrinterColumns,
		func(column apiextensionsv1.CustomResourceColumnDefinition) bool { return hidden(column.JSONPath) })
	if v.Subresources != nil && v.Subresources.Scale != nil {
		if scale := v.Subresources.Scale; hidden(scale.SpecReplicasPath) || hidden(scale.StatusReplicasPath) {
			v.Subresources.Scale = nil
		}
	}
}

// schema returns the names of the fields that it has removed, at any depth.
func (t *trimmer) schema(m *mask, schema *props, path object.Path) (removed []string) {
	if m == nil {
		return nil
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		for _, key := range schema.XListMapKeys {
			if m.hides(key) {
				t.fault(path.Child(key), "it is the key of its list")
			}
		}
		removed = t.schema(m, schema.Items.Schema, path)
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property, where := schema.Properties[name], path.Child(name)
		if !m.hides(name) {
			removed = append(removed, t.schema(m.children[name], &property, where)...)
			schema.Properties[name] = property
			continue
		}
		needed := slices.Contains(schema.Required, name) && property.Default == nil && where[0] != "status"
		if needed && !fills(t.filled, where, &property) {
			t.fault(where, "it is required, and neither a default nor a spec mutation fills it")
		}
		delete(schema.Properties, name)
		removed = append(removed, name)
	}
	schema.Required = slices.DeleteFunc(schema.Required, m.hides)
	if len(removed) > 0 {
		forget(schema, m, removed)
	}
	return removed
}

// forget drops what else a schema says of removed fields. The service cluster still enforces it on the copy.
func forget(schema *props, m *mask, removed []string) {
	schema.AllOf, schema.AnyOf, schema.OneOf, schema.Not = nil, nil, nil, nil
	schema.Example, schema.MinProperties = nil, nil
	schema.XValidations = slices.DeleteFunc(schema.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
		text := rule.Rule + rule.MessageExpression + rule.FieldPath
		escapes := strings.Contains(text, "__") // An escaped name could be that of any field.
		return escapes || slices.ContainsFunc(removed, func(name string) bool { return strings.Contains(text, name) })
	})
	var fallback any
	if schema.Default != nil && utiljson.Unmarshal(schema.Default.Raw, &fallback) == nil {
		m.trim(fallback)
		schema.Default.Raw = object.Encode(fallback)
	}
}
