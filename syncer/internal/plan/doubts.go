package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file warns of fragments that a server takes, and that are unlikely to do what their author means.

// doubtKeywords compares a fragment with the schema that it is laid over.
func (r *reshaper) doubtKeywords(base *props, f fragment) {
	over := f.schema
	above := func(a, b *float64) bool { return a != nil && b != nil && *a > *b }
	if above(over.Maximum, base.Maximum) || above(base.Minimum, over.Minimum) {
		r.faults.Warn(f.at, "it allows more than the operator's CRD, so a copy can be refused")
	}
	if above(over.Minimum, over.Maximum) {
		r.faults.Warn(f.at, "the minimum is above the maximum, so no value will do")
	}
	textual, numeric := over.MaxLength != nil || over.Pattern != "", over.Maximum != nil || over.Minimum != nil
	if textual && !takes(base, "string") || numeric && !takes(base, "number") {
		r.faults.Warn(f.at, "the field has the type %s, on which some of these keywords have no effect", base.Type)
	}
}

// doubtName takes a field that is about to be added beside others.
func (r *reshaper) doubtName(holder *props, path object.Path, f fragment) {
	name, others := path[len(path)-1], slices.Sorted(maps.Keys(holder.Properties))
	if i := slices.IndexFunc(others, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
		r.faults.Warn(f.at, "this adds %s beside the operator's %s; check the spelling", name, others[i])
	}
}

// doubtRequired takes the finished schema.
func (r *reshaper) doubtRequired(root *props) {
	for _, f := range r.fragments {
		for _, name := range f.schema.Required {
			if found, _ := lookUp(root, f.path.Child(name)); found == nil && r.lists(f.path) {
				r.faults.Warn(f.at, "tenants have no field %s, so requiring it refuses every order", name)
			}
		}
	}
}
