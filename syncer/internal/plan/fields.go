package plan

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
)

type props = apiextensionsv1.JSONSchemaProps

// A mask says which fields tenants see. A path passes through lists, and so
// applies to each of their items. The nil mask hides nothing.
type mask struct {
	children map[string]*mask
	// included is set where an include ends, and closed on the way there: only listed children show.
	included, closed, excluded bool
}

var pathKey = regexp.MustCompile(`(?:\\.|[^.\\])+`)

func splitPath(path string) []string {
	keys := pathKey.FindAllString(path, -1)
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(key, `\`, "")
	}
	return keys
}

var envelope = []string{"apiVersion", "kind", "metadata"}

// compileMask checks each path against the schemas, of which there are none if the kind is unknown.
func compileMask(fields *v1alpha1.FieldSelection, schemas []*props, at *field.Path, faults *expr.Faults) *mask {
	if fields == nil || len(fields.Include)+len(fields.Exclude) == 0 {
		return nil
	}
	root := &mask{}
	add := func(path string, at *field.Path, including bool) {
		keys := splitPath(path)
		switch _, err := expr.CompilePath(path); {
		case err != nil || len(keys) == 0:
			faults.Add(at, "%q is not a path such as spec.size", path)
		case slices.Contains(keys, "*"), slices.Contains(keys, "#"):
			faults.Add(at, "a path has no wildcards; it passes through lists by itself, and through maps by key")
		case slices.Contains(envelope, keys[0]):
			faults.Add(at, "%s cannot be hidden; use spec.propagation for labels and annotations", keys[0])
		case len(schemas) > 0 && !slices.ContainsFunc(schemas, func(schema *props) bool { return describes(schema, keys) }):
			faults.Add(at, "the kind has no field %s; a path passes through lists without an index", path)
		default:
			root.add(keys, including)
		}
	}
	for i, path := range fields.Include {
		add(path, at.Child("include").Index(i), true)
	}
	for _, whole := range append([]string{"spec", "status"}, envelope...) {
		if root.closed && root.children[whole] == nil {
			root.add([]string{whole}, true)
		}
	}
	for i, path := range fields.Exclude {
		add(path, at.Child("exclude").Index(i), false)
	}
	return root
}

func (m *mask) add(keys []string, including bool) {
	if len(keys) == 0 {
		m.included, m.excluded = m.included || including, m.excluded || !including
		m.closed = m.closed && !m.included
		return
	}
	if including && m.included || !including && m.hides(keys[0]) {
		return
	}
	if m.children == nil {
		m.children = map[string]*mask{}
	}
	if m.children[keys[0]] == nil {
		m.children[keys[0]] = &mask{}
	}
	m.closed = m.closed || including
	m.children[keys[0]].add(keys[1:], including)
}

func (m *mask) hides(key string) bool {
	if child := m.children[key]; child != nil {
		return child.excluded
	}
	return m.closed
}

// hidesPath reports whether a field, or one above it, is hidden.
func (m *mask) hidesPath(keys []string) bool {
	return m != nil && len(keys) > 0 && (m.hides(keys[0]) || m.children[keys[0]].hidesPath(keys[1:]))
}

// trim removes the hidden fields from content, in place.
func (m *mask) trim(content any) {
	if m == nil {
		return
	}
	switch content := content.(type) {
	case []any:
		for _, item := range content {
			m.trim(item)
		}
	case map[string]any:
		maps.DeleteFunc(content, func(key string, _ any) bool { return m.hides(key) })
		for key, value := range content {
			m.children[key].trim(value)
		}
	}
}

func itemsOf(schema *props) *props {
	for schema.Items != nil && schema.Items.Schema != nil {
		schema = schema.Items.Schema
	}
	return schema
}

// describes reports whether a schema lets objects have a field.
func describes(schema *props, keys []string) bool {
	if schema = itemsOf(schema); len(keys) == 0 {
		return true
	}
	if property, found := schema.Properties[keys[0]]; found {
		return describes(&property, keys[1:])
	}
	if values := schema.AdditionalProperties; values != nil && values.Schema != nil {
		// A field of the map's values is no key of the map: hiding it as one would hide nothing.
		_, isField := itemsOf(values.Schema).Properties[keys[0]]
		return !isField && describes(values.Schema, keys[1:])
	}
	return schema.AdditionalProperties != nil || ptr.Deref(schema.XPreserveUnknownFields, false)
}

// A trimmer takes hidden fields out of a CRD's versions.
type trimmer struct {
	// filled are the paths that spec mutations write.
	filled [][]string
	at     *field.Path
	faults *expr.Faults
	seen   []string // the faults that an earlier version had too
}

func newTrimmer(mutation *v1alpha1.Mutation, at *field.Path, faults *expr.Faults) *trimmer {
	t := &trimmer{at: at, faults: faults}
	for _, step := range ptr.Deref(mutation, v1alpha1.Mutation{}).Spec {
		switch {
		case step.Delete != nil:
		case step.Regex != nil:
			t.filled = append(t.filled, splitPath(step.Regex.Path))
		case step.Template != nil:
			t.filled = append(t.filled, splitPath(step.Template.Path))
		case step.CEL != nil:
			t.filled = append(t.filled, splitPath(step.CEL.Path))
		}
	}
	return t
}

var listIndex = regexp.MustCompile(`\[.*?\]`)

// fieldNames splits a simple JSONPath, and drops its list indexes.
func fieldNames(path string) []string { return splitPath(listIndex.ReplaceAllString(path, ".")) }

func (t *trimmer) fault(path []string, problem string) {
	if message := strings.Join(path, ".") + " is hidden, but " + problem; !slices.Contains(t.seen, message) {
		t.seen = append(t.seen, message)
		t.faults.Add(t.at, "%s", message)
	}
}

func (t *trimmer) version(m *mask, v *crdVersion) {
	if m == nil || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
		return
	}
	t.schema(m, v.Schema.OpenAPIV3Schema, nil)
	v.AdditionalPrinterColumns = slices.DeleteFunc(v.AdditionalPrinterColumns, func(column apiextensionsv1.CustomResourceColumnDefinition) bool {
		return m.hidesPath(fieldNames(column.JSONPath))
	})
	if v.Subresources != nil && v.Subresources.Scale != nil {
		if scale := v.Subresources.Scale; m.hidesPath(fieldNames(scale.SpecReplicasPath)) || m.hidesPath(fieldNames(scale.StatusReplicasPath)) {
			v.Subresources.Scale = nil
		}
	}
}

// schema returns the names of the fields that it has removed, at any depth.
func (t *trimmer) schema(m *mask, schema *props, path []string) (removed []string) {
	if m == nil {
		return nil
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		for _, key := range schema.XListMapKeys {
			if m.hides(key) {
				t.fault(append(path, key), "it is the key of its list")
			}
		}
		removed = t.schema(m, schema.Items.Schema, path)
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property, where := schema.Properties[name], append(slices.Clip(path), name)
		if !m.hides(name) {
			removed = append(removed, t.schema(m.children[name], &property, where)...)
			schema.Properties[name] = property
			continue
		}
		if slices.Contains(schema.Required, name) && property.Default == nil && where[0] != "status" && !t.fills(where, &property) {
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

// fills reports whether mutations write a field whole, or write into it all that it requires.
func (t *trimmer) fills(path []string, schema *props) bool {
	startsWith := func(whole, start []string) bool {
		return len(whole) >= len(start) && slices.Equal(whole[:len(start)], start)
	}
	if slices.ContainsFunc(t.filled, func(written []string) bool { return startsWith(path, written) }) {
		return true
	}
	return slices.ContainsFunc(t.filled, func(written []string) bool { return startsWith(written, path) }) &&
		!slices.ContainsFunc(schema.Required, func(name string) bool {
			property := schema.Properties[name]
			return property.Default == nil && !t.fills(append(slices.Clip(path), name), &property)
		})
}

// forget drops what else a schema says of removed fields. The service cluster still enforces it on the copy.
func forget(schema *props, m *mask, removed []string) {
	schema.AllOf, schema.AnyOf, schema.OneOf, schema.Not, schema.Example, schema.MinProperties = nil, nil, nil, nil, nil, nil
	schema.XValidations = slices.DeleteFunc(schema.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
		text := rule.Rule + rule.MessageExpression + rule.FieldPath
		return slices.ContainsFunc(removed, func(name string) bool { return strings.Contains(text, name) || strings.Contains(text, "__") })
	})
	var fallback any
	if schema.Default != nil && utiljson.Unmarshal(schema.Default.Raw, &fallback) == nil {
		m.trim(fallback)
		schema.Default.Raw, _ = json.Marshal(fallback) // Decoded JSON always encodes.
	}
}
