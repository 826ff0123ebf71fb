package plan

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// BreakingChanges lists what could break tenants if the plan's CRD replaced the one that they have.
// A version counts as dropped even though it is carried along.
func (p *Plan) BreakingChanges(served *object.CRD) (changes []string) {
	next := p.Publication.CRD.Spec
	if served.Spec.Scope != next.Scope {
		changes = append(changes, fmt.Sprintf("the scope changes to %s", next.Scope))
	}
	if served.Spec.Names.Kind != next.Names.Kind {
		changes = append(changes, "the kind changes to "+next.Names.Kind)
	}
	note := func(label string, before, after object.CRDVersion) {
		if refusesWrites(after) {
			if !refusesWrites(before) {
				changes = append(changes, label+" no longer takes writes, as it differs from "+p.Tenant.Version)
			}
			return
		}
		if hasStatus(before) && !hasStatus(after) {
			changes = append(changes, label+" loses the status subresource")
		}
		for _, change := range compare("", schemaOf(before), schemaOf(after)) {
			changes = append(changes, label+" "+strings.TrimLeft(change, ". "))
		}
	}
	for _, before := range served.Spec.Versions {
		after := versionNamed(next.Versions, before.Name)
		switch {
		case !before.Served:
		case after == nil, !after.Served, isCarried(*after) && !isCarried(before):
			changes = append(changes, fmt.Sprintf("the version %s is dropped", before.Name))
		default:
			note(before.Name, before, *after)
		}
	}
	// Tenants' objects are never converted, so they must fit whichever version they are read in.
	if synced := syncedOf(served); synced.Name != p.Tenant.Version {
		note("from "+synced.Name+" to "+p.Tenant.Version+",", synced, *versionNamed(next.Versions, p.Tenant.Version))
	}
	return changes
}

func compare(path string, before, after *props) (changes []string) {
	was, is := ptr.Deref(before, props{}), ptr.Deref(after, props{})
	if is.Type != was.Type && is.Type != "" && (was.Type != "integer" || is.Type != "number") {
		return []string{fmt.Sprintf("%s changes its type to %s", path, is.Type)}
	}
	for _, narrowing := range narrowings(was, is) {
		changes = append(changes, path+" "+narrowing)
	}
	for _, name := range is.Required {
		if !slices.Contains(was.Required, name) && is.Properties[name].Default == nil {
			changes = append(changes, path+"."+name+" is newly required")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was.Properties)) {
		if property, kept := is.Properties[name]; kept {
			changes = append(changes, compare(path+"."+name, new(was.Properties[name]), &property)...)
		} else if !isOpen(is) {
			changes = append(changes, path+"."+name+" is dropped")
		}
	}
	if was.Items != nil && is.Items != nil {
		changes = append(changes, compare(path+"[]", was.Items.Schema, is.Items.Schema)...)
	}
	if was.AdditionalProperties != nil && is.AdditionalProperties != nil {
		changes = append(changes, compare(path+".*", was.AdditionalProperties.Schema, is.AdditionalProperties.Schema)...)
	}
	return changes
}

func isOpen(schema props) bool { return ptr.Deref(schema.XPreserveUnknownFields, false) }

// narrowings lists the ways in which one field may take fewer values than it did.
// Patterns, formats, CEL rules and nested schemas are compared as text, so any new one counts.
func narrowings(was, is props) (found []string) {
	note := func(narrower bool, format string, arguments ...any) {
		if narrower {
			found = append(found, fmt.Sprintf(format, arguments...))
		}
	}
	lostKeys := isOpen(was) || was.AdditionalProperties != nil && is.AdditionalProperties == nil
	note(lostKeys && !isOpen(is), "no longer takes any key")
	note(was.Nullable && !is.Nullable, "no longer takes null")
	note(len(was.Enum) == 0 && len(is.Enum) > 0, "now takes only listed values")
	for _, value := range lostValues(was, is) {
		note(true, "no longer takes %s", value.Raw)
	}
	before := boundsOf(was)
	for i, bound := range boundsOf(is) {
		tighter := bound.room < before[i].room || bound.room == before[i].room && bound.exclusive && !before[i].exclusive
		note(tighter, "has a tighter %s", bound.name)
	}
	note(is.MultipleOf != nil && (was.MultipleOf == nil || math.Mod(*was.MultipleOf, *is.MultipleOf) != 0),
		"must be a multiple of %v", ptr.Deref(is.MultipleOf, 0))
	note(is.Pattern != "" && is.Pattern != was.Pattern, "must match %s", is.Pattern)
	widest := is.Format == "" || is.Format == "int64" || is.Format == "double"
	note(!widest && is.Format != was.Format, "must have the format %s", is.Format)
	nested := func(p props) props { return props{AllOf: p.AllOf, AnyOf: p.AnyOf, OneOf: p.OneOf, Not: p.Not} }
	unchanged := object.Equal(nested(is), nested(was)) || object.Equal(nested(is), props{})
	note(!unchanged && !is.XIntOrString, "has a new allOf, anyOf, oneOf or not")
	for _, rule := range is.XValidations {
		same := func(old apiextensionsv1.ValidationRule) bool {
			return slices.Equal(strings.Fields(old.Rule), strings.Fields(rule.Rule))
		}
		note(!slices.ContainsFunc(was.XValidations, same), "has the new rule %q", rule.Rule)
	}
	return found
}

// lostValues returns those of one enum's values that another leaves out.
func lostValues(was, is props) []apiextensionsv1.JSON {
	return slices.DeleteFunc(slices.Clone(was.Enum), func(value apiextensionsv1.JSON) bool {
		equal := func(other apiextensionsv1.JSON) bool { return bytes.Equal(other.Raw, value.Raw) }
		return len(is.Enum) == 0 || slices.ContainsFunc(is.Enum, equal)
	})
}

// A bound is tighter the less room it leaves. The room of a lower bound is its negative.
type bound struct {
	name      string
	room      float64
	exclusive bool
}

func boundsOf(schema props) []bound {
	atMost := func(count *int64) float64 { return float64(ptr.Deref(count, math.MaxInt64)) }
	atLeast := func(count *int64) float64 { return -float64(ptr.Deref(count, 0)) }
	return []bound{
		{"maximum", ptr.Deref(schema.Maximum, math.Inf(1)), schema.ExclusiveMaximum && schema.Maximum != nil},
		{"minimum", -ptr.Deref(schema.Minimum, math.Inf(-1)), schema.ExclusiveMinimum && schema.Minimum != nil},
		{"maxLength", atMost(schema.MaxLength), false}, {"minLength", atLeast(schema.MinLength), false},
		{"maxItems", atMost(schema.MaxItems), false}, {"minItems", atLeast(schema.MinItems), false},
		{"maxProperties", atMost(schema.MaxProperties), false}, {"minProperties", atLeast(schema.MinProperties), false},
	}
}
