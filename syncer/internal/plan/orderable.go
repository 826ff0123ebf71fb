package plan

import (
	"maps"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file goes from a copy back to what its source may be.

// KeepOrderable takes out of an object's content what tenants do not see, and the metadata that the rules write.
func (p *Plan) KeepOrderable(content map[string]any) {
	p.Rules.fields.trim(content)
	p.Rules.added.trim(content)
	for _, path := range p.written() {
		if path[0] == "metadata" {
			path.Remove(content)
		}
	}
}

// A Choice is a field that only tenants have, and that takes one of a few values.
type Choice struct {
	Path   object.Path
	Values []any
	// Required is set if it has no default, and cannot be left out.
	Required bool
}

// Choices returns those outside lists.
func (p *Plan) Choices() (choices []Choice) {
	var visit func(path object.Path, parent *props)
	visit = func(path object.Path, parent *props) {
		for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
			schema := parent.Properties[name]
			choice := Choice{Path: path.Child(name), Required: slices.Contains(parent.Required, name) && schema.Default == nil}
			for _, value := range schema.Enum {
				choice.Values = append(choice.Values, defaultOf(&props{Default: &value}))
			}
			if schema.Type == "boolean" && len(schema.Enum) == 0 {
				choice.Values = []any{false, true}
			}
			added := slices.ContainsFunc(p.Rules.addedPaths, choice.Path.Within)
			if added && len(choice.Values) > 0 && choice.Path[0] != "status" {
				choices = append(choices, choice)
			}
			visit(choice.Path, &schema)
		}
	}
	visit(nil, schemaOf(*versionNamed(p.served.Spec.Versions, p.Tenant.Version)))
	return choices
}
