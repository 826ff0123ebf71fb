package impact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// valueLimit bounds a value that is shown, in bytes.
const valueLimit = 120

// A Field is one difference in an object. From and To are JSON, and empty for a field that is not there.
type Field struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// FieldOf describes an operation on an object. Of a Secret it gives no value.
func FieldOf(obj *object.Object, operation object.Operation, secret bool) Field {
	path := object.ParsePointer(operation.Path)
	show := func(text string) string {
		if secret && text != "" {
			return "(withheld)"
		}
		return failure.Shorten(text, valueLimit)
	}
	value := gjson.Parse(obj.JSON)
	for _, key := range path {
		value = value.Get(gjson.Escape(key))
	}
	f := Field{Path: path.String(), From: show(value.Raw)}
	if operation.Op != "remove" {
		f.To = show(string(object.Encode(operation.Value)))
	}
	return f
}

func (f Field) String() string {
	return fmt.Sprintf("%s: %s -> %s", f.Path, cmp.Or(f.From, "(none)"), cmp.Or(f.To, "(none)"))
}

// A Group is the objects that are affected alike.
type Group struct {
	Kind Kind `json:"kind"`
	// Fields and Cause are those of the first object. The others differ in the same fields, or for a like cause.
	Fields []Field `json:"fields,omitempty"`
	Cause  string  `json:"cause,omitempty"`
	// Varies is set if the others have other values in them.
	Varies  bool     `json:"varies,omitempty"`
	Objects []string `json:"objects"`
}

// Likeness is equal for the effects of one group.
func (e Effect) Likeness() string {
	parts := []string{string(e.Kind), failure.Gist(e.Cause)}
	for _, f := range e.Fields {
		parts = append(parts, f.Path)
	}
	return strings.Join(parts, "\x00")
}

// Groups sorts effects by their likeness. Its zero value is empty.
type Groups struct {
	all    []*Group
	byLike map[string]*Group
}

// Add takes an effect, and the name of its object.
func (g *Groups) Add(effect Effect, name string) {
	if g.byLike == nil {
		g.byLike = map[string]*Group{}
	}
	group := g.byLike[effect.Likeness()]
	if group == nil {
		group = &Group{Kind: effect.Kind, Fields: effect.Fields, Cause: effect.Cause}
		g.all, g.byLike[effect.Likeness()] = append(g.all, group), group
	}
	group.Varies = group.Varies || !slices.Equal(group.Fields, effect.Fields)
	group.Objects = append(group.Objects, name)
}

// Sorted puts refusals first, and the largest groups of each kind.
func (g *Groups) Sorted() []*Group {
	order := []Kind{Refused, Changed, Created, Deselected, Misfit}
	return slices.SortedStableFunc(slices.Values(g.all), func(a, b *Group) int {
		return cmp.Or(slices.Index(order, a.Kind)-slices.Index(order, b.Kind), len(b.Objects)-len(a.Objects))
	})
}
