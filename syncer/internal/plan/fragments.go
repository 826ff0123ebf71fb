package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// wholeObject is the key of the fragment that applies to the root of the schema.
const wholeObject = "."

var (
	namePath    = object.Path{"metadata", "name"}
	schemaTypes = []string{"string", "integer", "number", "boolean", "array", "object"}
)

// A fragment is one entry of projection.schema.
type fragment struct {
	at     *field.Path
	path   object.Path
	schema *props
}

// compileFragments returns parents before their children.
func compileFragments(spec map[string]apiextensionsv1.JSON, at *field.Path, faults *expr.Faults) (all []fragment) {
	for _, key := range slices.Sorted(maps.Keys(spec)) {
		f, earlier := fragment{at.Key(key), object.ParseDotted(key), &props{}}, len(faults.List)
		if key != wholeObject {
			checkPlainPath(key, f.at, faults)
		}
		if len(f.path) > 0 && slices.Contains(envelope, f.path[0]) && !slices.Equal(f.path, namePath) {
			faults.Add(f.at, "of apiVersion, kind and metadata, a schema can restrict only metadata.name")
		}
		unknown, err := strictjson.UnmarshalStrict(spec[key].Raw, f.schema)
		for _, err := range append(unknown, err) {
			if err != nil {
				faults.Add(f.at, "this is no OpenAPI fragment: %s", strings.TrimPrefix(err.Error(), "json: "))
			}
		}
		object.WalkSchema(f.schema, nil, func(_ *field.Path, part *props) {
			if part.Type != "" && !slices.Contains(schemaTypes, part.Type) {
				faults.Add(f.at, "the type %q is not one of %s", part.Type, strings.Join(schemaTypes, ", "))
			}
			if part.UniqueItems {
				faults.Add(f.at, "Kubernetes takes no uniqueItems; use x-kubernetes-list-type: set")
			}
		})
		if gjson.GetBytes(spec[key].Raw, "nullable").Type == gjson.False {
			faults.Warn(f.at, "nullable: false has no effect; use a CEL rule")
		}
		if len(faults.List) == earlier {
			all = append(all, f)
		}
	}
	return all
}

// checkPlainPath refuses a path that is more than the names of fields.
func checkPlainPath(path string, at *field.Path, faults *expr.Faults) bool {
	query, err := expr.CompileQuery(path)
	keys, whole := query.Path()
	plain := err == nil && whole && len(keys) > 0 && !slices.ContainsFunc(keys, expr.IsIndex) &&
		!strings.Contains(path, "[")
	if !plain {
		faults.Add(at, "%q is not a path such as spec.size, which passes through lists without an index", path)
	}
	return plain
}

// A reshaper lays the provider's fragments over the versions of a CRD from which the hidden fields have been taken.
type reshaper struct {
	source    *object.CRD
	fragments []fragment
	fields    *mask
	faults    checker
	// added are the fields that only tenants have, without those within them.
	added []object.Path
	// tightened are fields of the operator's for which a fragment repeats the type.
	tightened []fragment
}

func (r *reshaper) version(root *props, at *field.Path) {
	if len(r.fragments) == 0 {
		return
	}
	known, earlier := admission.CheckSchema(root), len(r.faults.List)
	for _, f := range r.fragments {
		r.descend(root, nil, f)
	}
	r.doubtRequired(root)
	if len(r.faults.List) > earlier || len(known) > 0 {
		return // A schema that a server has taken with such faults is for a server to judge.
	}
	for _, fault := range admission.CheckSchema(root) {
		where, keyword := r.blame(fault.Field, at)
		r.faults.misfit(where, "%s: %s", keyword, strings.Join(strings.Fields(fault.ErrorBody()), " "))
	}
}

// blame returns the fragment that is nearest to a place in the schema, and the keyword there.
func (r *reshaper) blame(place string, at *field.Path) (_ *field.Path, keyword string) {
	var path object.Path
	keys := object.ParseField(place)
	for i := 0; i < len(keys); i++ {
		if keyword = keys[i]; keyword == "properties" && i+1 < len(keys) {
			i, path = i+1, path.Child(keys[i+1])
		}
	}
	for _, f := range r.fragments {
		if path.Within(f.path) {
			at = f.at
		}
	}
	return at, cmp.Or(keyword, "the schema")
}

// descend goes one key further from a schema at a path, towards the fragment's field.
func (r *reshaper) descend(parent *props, path object.Path, f fragment) {
	if len(path) == len(f.path) {
		r.overlay(parent, f)
		return
	}
	holder, key := itemsOf(parent), f.path[len(path)]
	path = path.Child(key)
	child, found := holder.Properties[key]
	if !found {
		if child, found = r.introduce(holder, path, f); !found {
			return
		}
	}
	r.descend(&child, path, f)
	if holder.Properties == nil {
		holder.Properties = map[string]props{}
	}
	holder.Properties[key] = child
}

// introduce returns the schema from which a field starts that tenants do not have so far, if they are to have it.
func (r *reshaper) introduce(holder *props, path object.Path, f fragment) (start props, wanted bool) {
	if len(path) < len(f.path) {
		start.Type = "object"
	}
	typed, operators := f.schema.Type != "" || f.schema.XIntOrString || isOpen(*f.schema), r.lists(path)
	switch hidden := r.fields.hidesPath(path); {
	case namePath.Within(path):
		return props{Type: cmp.Or(start.Type, "string")}, true
	case holder.AdditionalProperties != nil:
		r.faults.misfit(f.at, "%s is a map, whose keys have no schemas; use additionalProperties or a CEL rule on it",
			path[:len(path)-1])
		return start, false
	case holder.Type != "object" && !isOpen(*holder):
		r.faults.misfit(f.at, "%s has no fields", path[:len(path)-1])
		return start, false
	case operators && !hidden: // Only another version has it.
		return start, false
	case operators: // If an upgrade has brought it, the provider's field of that name stays what it was.
		r.faults.misfit(f.at, "the kind has a field %s, which is hidden; include it, or choose another name", path)
		if !typed {
			return start, false
		}
	case !typed && isOpen(*holder):
		start.XPreserveUnknownFields = new(true)
		return start, true
	case !typed:
		r.faults.misfit(f.at, "the kind has no field %s; check the spelling, or give a type to add it", path)
		return start, false
	}
	if len(path) < len(f.path) && (isOpen(*holder) || len(path) == 1) && !operators { // The operator may use it too.
		start.XPreserveUnknownFields = holder.XPreserveUnknownFields
	} else if !slices.ContainsFunc(r.added, path.Within) {
		r.added = append(r.added, path)
		r.doubtName(holder, path, f)
	}
	return start, true
}

// lists reports whether any version of the operator's CRD names a field.
func (r *reshaper) lists(path object.Path) bool {
	return slices.ContainsFunc(r.source.Spec.Versions, func(v object.CRDVersion) bool {
		schema := schemaOf(v)
		for _, key := range path {
			if schema != nil {
				schema = propertyOf(itemsOf(schema), key)
			}
		}
		return schema != nil
	})
}

// overlay replaces keywords, but adds to the rules, the required fields and what lies within.
func (r *reshaper) overlay(base *props, f fragment) {
	over := *f.schema.DeepCopy()
	if over.Type != "" && (base.Type != "" && base.Type != over.Type || base.XIntOrString) {
		r.faults.misfit(f.at, "the field has the type %s, which cannot change; hide it, and add another",
			cmp.Or(base.Type, "integer or string"))
		return
	}
	if over.Type != "" && len(f.path) > 0 && r.lists(f.path) && over.Properties == nil && over.Items == nil {
		r.tightened = append(r.tightened, f)
	}
	r.doubtKeywords(base, f)
	over.XValidations = slices.Concat(base.XValidations, over.XValidations)
	over.Required = slices.Concat(base.Required, slices.DeleteFunc(over.Required, func(name string) bool {
		return slices.Contains(base.Required, name)
	}))
	within, items, values := over.Properties, itemOf(&over), valuesOf(&over)
	over.Properties, over.Items = nil, nil
	if values != nil && valuesOf(base) != nil {
		over.AdditionalProperties = nil
		r.overlay(valuesOf(base), fragment{f.at, f.path, values})
	}
	replaceKeywords(base, over)

	if items != nil {
		base.Items = cmp.Or(base.Items, &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &props{}})
		r.overlay(base.Items.Schema, fragment{f.at, f.path, items})
	}
	for _, name := range slices.Sorted(maps.Keys(within)) {
		r.descend(base, f.path, fragment{f.at, f.path.Child(name), new(within[name])})
	}
}

// replaceKeywords sets those that another schema has. Decoding straight into base would merge lists and schemas.
func replaceKeywords(base *props, over props) {
	keywords := map[string]json.RawMessage{}
	_ = json.Unmarshal(object.Encode(base), &keywords) // All three are the same JSON object.
	_ = json.Unmarshal(object.Encode(over), &keywords)
	*base = props{}
	_ = json.Unmarshal(object.Encode(keywords), base)
}

// declares reports whether a fragment gives a field, or one above or within it.
func declares(fragments []fragment, path object.Path) bool {
	return slices.ContainsFunc(fragments, func(f fragment) bool {
		return f.path.Within(path) || path.Within(f.path) && presenceOf(f.schema, path[len(f.path):]) == present
	})
}
