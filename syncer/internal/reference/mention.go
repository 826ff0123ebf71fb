package reference

import (
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A mention is one name at a reference's path. It has a namespace if one stands beside it.
type mention struct {
	plan.Reference
	record.Place
}

func (m mention) String() string {
	const longest = 320 // No object has a longer name.
	kind, name := "the object", object.Key{Namespace: m.Namespace, Name: m.Name}.String()
	if m.Referent != nil {
		kind = "the " + m.Referent.Kind
	}
	return fmt.Sprintf("%s %q", kind, failure.Shorten(name, longest))
}

type renamer func(m mention) (record.Place, error)

// Rewrite replaces each name in a payload as a function says.
func Rewrite(
	references []plan.Reference, payload map[string]any, rename func(plan.Reference, record.Place) (record.Place, error),
) error {
	return Resolver{References: references}.each(payload, false, func(m mention) (record.Place, error) {
		return rename(m.Reference, m.Place)
	})
}

// each replaces every name in some content, for the references in status or for the others. It stops at an error.
func (r Resolver) each(content map[string]any, inStatus bool, rename renamer) error {
	for _, reference := range r.References {
		if reference.InStatus() != inStatus {
			continue
		}
		if err := (walk{reference, rename}).into(content, reference.Path); err != nil {
			return err
		}
	}
	return nil
}

func mentionsIn(content map[string]any, reference plan.Reference) (found []mention) {
	_ = Resolver{References: []plan.Reference{reference}}.each(content, false, func(m mention) (record.Place, error) {
		found = append(found, m)
		return m.Place, nil
	})
	return found
}

type walk struct {
	reference plan.Reference
	rename    renamer
}

func (w walk) into(value any, path object.Path) (err error) {
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			err = w.into(value[i], path)
		}
	case map[string]any:
		if len(path) > 1 {
			return w.into(value[path[0]], path[1:])
		}
		return w.field(value, path[0])
	}
	return err
}

// field also rewrites a namespace beside a name, which would otherwise lead the operator anywhere.
func (w walk) field(holder map[string]any, key string) error {
	namespace, _ := holder["namespace"].(string)
	if key != "name" {
		namespace = ""
	}
	replace := func(value any, store func(name string)) error {
		name, _ := value.(string)
		switch {
		case name == "" && w.reference.InStatus(), (value == nil || value == "") && namespace == "":
			return nil
		case name == "": // With only a namespace, an operator may look for a name of its own choosing.
			return failure.Public(w.reference.Path.String() + " must be a name")
		}
		renamed, err := w.rename(mention{w.reference, record.Place{Namespace: namespace, Name: name}})
		store(renamed.Name)
		if namespace != "" {
			holder["namespace"] = renamed.Namespace
		}
		return err
	}
	names, isList := holder[key].([]any)
	if !isList {
		return replace(holder[key], func(name string) { holder[key] = name })
	}
	for i := range names {
		if err := replace(names[i], func(name string) { names[i] = name }); err != nil {
			return err
		}
	}
	return nil
}
