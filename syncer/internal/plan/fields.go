package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

type props = object.Schema

// A mask says which fields tenants see. A path passes through lists, and so
// applies to each of their items. The nil mask hides nothing.
type mask struct {
	children map[string]*mask
	// included is set where an include ends, and closed on the way there: only listed children show.
	included, closed, excluded bool
}

var envelope = []string{"apiVersion", "kind", "metadata"}

// compileMask checks each path against the source's schemas. The source is nil if the kind is unknown.
func compileMask(
	fields *v1alpha1.FieldSelection, source *object.CRD, fragments []fragment, at *field.Path, faults checker,
) *mask {
	if fields == nil || len(fields.Include)+len(fields.Exclude) == 0 {
		return nil
	}
	root := &mask{}
	add := func(path string, at *field.Path, including bool) {
		keys := object.ParseDotted(path)
		switch _, err := expr.CompileQuery(path); {
		case err != nil || len(keys) == 0:
			faults.Add(at, "%q is not a path such as spec.size", path)
		case slices.Contains(keys, "*"), slices.Contains(keys, "#"):
			faults.Add(at, "a path has no wildcards; it passes through lists by itself, and through maps by key")
		case slices.Contains(envelope, keys[0]):
			faults.Add(at, "%s cannot be hidden; use spec.propagation for labels and annotations", keys[0])
		case including && declares(fragments, keys):
			root.add(keys, including)
		default:
			switch presenceIn(source, keys) {
			case misspelt:
				faults.misfit(at, "the kind has no field %s; a path passes through lists without an index", path)
			case unknown: // An operator's upgrade may have dropped it, or be about to bring it.
				faults.Warn(at, "the kind has no field %s, so this has no effect until it has; check the spelling", path)
			case present:
			}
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

func (m *mask) add(keys object.Path, including bool) {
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

// reveal lets a field through that the includes would hide.
func (m *mask) reveal(keys object.Path) {
	switch {
	case m == nil || len(keys) == 0:
	case m.hides(keys[0]):
		m.children[keys[0]] = &mask{included: true}
	default:
		m.children[keys[0]].reveal(keys[1:])
	}
}

func (m *mask) hides(key string) bool {
	if child := m.children[key]; child != nil {
		return child.excluded
	}
	return m.closed
}

// hidesPath reports whether a field, or one above it, is hidden.
func (m *mask) hidesPath(keys object.Path) bool {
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

// A presence says whether objects can have a field. The likelier answers come last.
type presence int

const (
	unknown presence = iota
	// misspelt is for a path that tries to reach a known field in a way that paths cannot.
	misspelt
	present
)

// presenceIn asks every version of a kind. The kind may be nil.
func presenceIn(source *object.CRD, keys object.Path) (best presence) {
	if source == nil {
		return present
	}
	for _, v := range source.Spec.Versions {
		if schemaOf(v) != nil {
			best = max(best, presenceOf(schemaOf(v), keys))
		}
	}
	return best
}

func presenceOf(schema *props, keys object.Path) presence {
	if len(keys) == 0 {
		return present
	}
	items := itemsOf(schema)
	if property, found := items.Properties[keys[0]]; found {
		return presenceOf(&property, keys[1:])
	}
	switch values := items.AdditionalProperties; {
	case values != nil && values.Schema != nil:
		// A field of the map's values is no key of the map: hiding it as one would hide nothing.
		if _, isField := itemsOf(values.Schema).Properties[keys[0]]; isField {
			return misspelt
		}
		return presenceOf(values.Schema, keys[1:])
	case values != nil, isOpen(*items):
		return present
	case items != schema && expr.IsIndex(keys[0]), strings.Contains(keys[0], "["):
		return misspelt
	}
	return unknown
}
