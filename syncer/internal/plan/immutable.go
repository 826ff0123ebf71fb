package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A tenant with a cluster of their own can take a rule out of their CRD. Most rules are then checked
// on the stored object, but one about a change needs the former value. A digest does for the commonest.

// Immutable is a field with the rule self == oldSelf, and the provider's words for a change.
type Immutable struct {
	Path    object.Path
	Message string
}

var unchanged = []string{"self==oldSelf", "oldSelf==self"}

// immutables finds them outside lists.
func immutables(fragments []fragment) (found []Immutable) {
	var visit func(path object.Path, schema *props)
	visit = func(path object.Path, schema *props) {
		for _, rule := range schema.XValidations {
			if len(path) > 0 && path[0] != "status" && slices.Contains(unchanged, strings.Join(strings.Fields(rule.Rule), "")) {
				found = append(found, Immutable{path, cmp.Or(rule.Message, "it cannot change")})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
			visit(path.Child(name), new(schema.Properties[name]))
		}
	}
	for _, f := range fragments {
		visit(f.path, f.schema)
	}
	return found
}

// Fixed returns a digest for each immutable field that a source has. It fails if one differs from an earlier digest.
func (p *Plan) Fixed(source *object.Object, earlier map[string]string) (map[string]string, error) {
	if len(p.Immutable) == 0 || p.Rules.Mode == record.Follow {
		return nil, nil
	}
	digests, content := map[string]string{}, source.Content()
	for _, field := range p.Immutable {
		value, found := field.Path.Get(content)
		if !found {
			continue
		}
		name := field.Path.String()
		if digests[name] = object.Digest(value); earlier[name] != "" && earlier[name] != digests[name] {
			return nil, failure.Public(name + " has been changed: " + field.Message)
		}
	}
	return digests, nil
}
