package merge

import (
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Concede plans an update once more, after the server has refused it, without the defaults of a branch that
// the tenant has left: a Deployment's rollingUpdate, say, when its strategy becomes Recreate.
//
// A default is whatever was not sent and has no other owner in managed, the copy's managedFields.
// found is false if there is none to give up.
func (g Goal) Concede(
	current *object.Object, payload map[string]any, refused Write, refusal string, managed []metav1.ManagedFieldsEntry,
) (write Write, found bool) {
	var others ownership
	for _, entry := range managed {
		if !object.IsAgent(entry.Manager) && entry.FieldsV1 != nil {
			fields, _ := object.Decode(string(entry.FieldsV1.GetRawBytes()))
			others = append(others, fields)
		}
	}
	notName := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	c := concession{words: sets.New(strings.FieldsFunc(strings.ToLower(refusal), notName)...)}

	before, after := current.Content(), current.Content()
	refused.Change.Apply(after)
	after = runtime.DeepCopyJSON(after)
	for key, wanted := range payload {
		if key != "metadata" {
			c.visit(place{before[key], after[key], wanted, g.Shape.Field(key), others.field(key)}, topLevel)
		}
	}
	refused.Change = object.Diff(before, after)
	return refused, c.found
}

type concession struct {
	// words are those of the refusal.
	words sets.Set[string]
	found bool
}

// A place is one field as the copy has it, as it would have it, and as it is desired.
type place struct {
	before, after, desired any
	shape                  *object.Shape
	others                 ownership
}

// A role says how much a refusal has to name for a place to count as the union that it is about.
type role int

const (
	// topLevel is for the spec itself, which every refusal names.
	topLevel role = iota
	// unnamed places count if a branch that is new in them is named.
	unnamed
	named
)

// visit gives up defaults within a place.
func (c *concession) visit(p place, its role) {
	if p.shape != nil && p.shape.Keys != nil {
		before, desired := byID(itemsOf(p.before, p.shape.Keys)), byID(itemsOf(p.desired, p.shape.Keys))
		for id, item := range byID(itemsOf(p.after, p.shape.Keys)) {
			c.visit(place{before[id], item, desired[id], p.shape.Items, p.others.item(item)}, unnamed)
		}
	}
	before, _ := p.before.(map[string]any)
	after, _ := p.after.(map[string]any)
	desired, _ := p.desired.(map[string]any)
	if before == nil || desired == nil {
		return
	}
	for key, value := range desired {
		if _, isMap := value.(map[string]any); its == unnamed && isMap && before[key] == nil && c.roleOf(key) == named {
			its = named
		}
	}
	for key, value := range after {
		_, isMap := value.(map[string]any)
		_, wanted := desired[key]
		remnant := isMap && !object.Equal(before[key], value) // We have just taken our own fields out of it.
		switch {
		case wanted:
			c.visit(place{before[key], value, desired[key], p.shape.Field(key), p.others.field(key)}, c.roleOf(key))
		case len(p.others.field(key)) > 0, hides(p.shape, key, value): // It is the provider's, and may be a guard.
		case remnant, (c.roleOf(key) == named || its == named && isMap) && switches(before, after):
			delete(after, key)
			c.found = true
		}
	}
}

func (c *concession) roleOf(key string) role {
	if c.words.Has(strings.ToLower(key)) {
		return named
	}
	return unnamed
}

// hides reports whether a field, or any within it, is hidden from tenants.
func hides(parent *object.Shape, key string, value any) bool {
	whole := map[string]any{key: value}
	return !object.Equal(parent.Visible(whole), whole)
}

// switches reports whether a map changes in a way that can choose a branch: in a string, or by a new map.
func switches(before, after map[string]any) bool {
	for key, value := range after {
		switch value.(type) {
		case string:
			if before[key] != value {
				return true
			}
		case map[string]any:
			if before[key] == nil {
				return true
			}
		}
	}
	return false
}

// ownership holds the parts of managedFields that are about one field, one for each manager with a share in it.
type ownership []map[string]any

func (o ownership) field(key string) ownership {
	return o.narrow(func(element string) bool { return element == "f:"+key })
}

func (o ownership) item(fields map[string]any) ownership {
	return o.narrow(func(element string) bool {
		keys, err := object.Decode(strings.TrimPrefix(element, "k:"))
		for key, value := range keys {
			if !object.Equal(fields[key], value) {
				return false
			}
		}
		return err == nil
	})
}

func (o ownership) narrow(matches func(element string) bool) (within ownership) {
	for _, owned := range o {
		if len(owned) == 0 { // The manager owns the value whole.
			within = append(within, owned)
		}
		for element, child := range owned {
			if fields, isMap := child.(map[string]any); isMap && matches(element) {
				within = append(within, fields)
			}
		}
	}
	return within
}
