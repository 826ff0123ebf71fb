package plan

import (
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file holds what follows for the rules from the provider's own fields.

// apply lets the added fields through to the mutations, and keeps them from the copies.
func (r *reshaper) apply(rules *Rules) {
	for _, path := range r.added {
		rules.fields.reveal(path)
		if rules.added == nil {
			rules.added = &mask{}
		}
		rules.added.add(path, false)
	}
	rules.addedPaths = r.added
}

// notes tells of rules on the whole object, and of the fragments that read as if they added a field.
func (r *reshaper) notes() (notes []string) {
	for _, f := range r.fragments {
		if len(f.path) == 0 && len(f.schema.XValidations) > 0 {
			notes = append(notes, f.at.String()+": an existing object that breaks a rule here can get no status, "+
				"and cannot finish its deletion. A rule on spec spares it.")
		}
	}
	for _, f := range r.tightened {
		notes = append(notes, f.at.String()+": the kind has this field, so tenants' values are sent to the operator.")
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

func (r *reshaper) warnOfUnfilled(status expr.Mutation) {
	for _, f := range r.fragments {
		fills := func(written object.Path) bool { return written.Within(f.path) || f.path.Within(written) }
		if slices.ContainsFunc(r.added, f.path.Within) && f.path[0] == "status" && f.schema.Default == nil &&
			!slices.ContainsFunc(status.Written(), fills) {
			r.faults.Warn(f.at, "no status mutation fills this field, so it stays empty")
		}
	}
}

// withAdded returns the operator's schema as mutations see it.
func (r Rules) withAdded(service, tenant *props) *props {
	if len(r.addedPaths) == 0 {
		return service
	}
	service = service.DeepCopy()
	for _, path := range r.addedPaths {
		graft(service, tenant, path)
	}
	return service
}

func graft(into, from *props, path object.Path) {
	into, from = itemsOf(into), propertyOf(itemsOf(from), path[0])
	child, found := into.Properties[path[0]]
	switch {
	case from == nil:
		return
	case found && len(path) > 1:
		graft(&child, from, path[1:])
	default:
		child = *from
	}
	if into.Properties == nil {
		into.Properties = map[string]props{}
	}
	into.Properties[path[0]] = child
}

// AsOrdered returns the JSON of a copy with the added fields of its source, which may be nil.
func (r Rules) AsOrdered(copied, source *object.Object) string {
	if source == nil || len(r.addedPaths) == 0 {
		return copied.JSON
	}
	content, ordered := copied.Content(), source.Content()
	for _, path := range r.addedPaths {
		if value, found := path.Get(ordered); found {
			path.Set(content, value)
		}
	}
	return string(object.Encode(content))
}
