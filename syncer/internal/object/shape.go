package object

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// Shape is what the schemas of a kind say about one field. The nil shape knows nothing, and takes anything.
type Shape struct {
	Fields map[string]*Shape
	// Values is the shape of a map's values, and Items that of a list's items.
	Values, Items *Shape
	// Open is set if the service cluster also stores fields that are not listed.
	Open bool
	// Keys are the fields that tell a list's items apart.
	Keys []string
	// Default is what tenants' objects show if they leave the field out. Defaults is set if any field within has one.
	Default  any
	Defaults bool
	// Hidden is set for a field that tenants do not have.
	Hidden bool
	// Twin is another name under which the server also stores the field.
	Twin string
}

// Field returns the shape of what a map holds under a key.
func (s *Shape) Field(key string) *Shape {
	if s == nil {
		return nil
	}
	if field, listed := s.Fields[key]; listed {
		return field
	}
	return s.Values
}

// Item returns the shape of a list's items.
func (s *Shape) Item() *Shape {
	if s == nil {
		return nil
	}
	return s.Items
}

// At follows a path through maps.
func (s *Shape) At(path Path) *Shape {
	for _, key := range path {
		s = s.Field(key)
	}
	return s
}

// TwinOf returns the path of the field's twin, given its own, or nil.
func (s *Shape) TwinOf(path Path) Path {
	if s == nil || s.Twin == "" {
		return nil
	}
	return path[:len(path)-1].Child(s.Twin)
}

// Takes reports whether the service cluster stores a field.
func (s *Shape) Takes(path Path) bool {
	if s == nil || len(path) == 0 {
		return true
	}
	_, listed := s.Fields[path[0]]
	return (listed || s.Open || s.Values != nil) && s.Field(path[0]).Takes(path[1:])
}

// Prune removes from a value, in place, what the service cluster would not store.
// It returns the paths of that, which pass through lists.
func (s *Shape) Prune(value any) []Path {
	return s.strip(value, func(parent *Shape, key string, _ any) bool { return !parent.Takes(Path{key}) })
}

// Bare returns a value without the fields that have their defaults.
func (s *Shape) Bare(value any) any {
	value = runtime.DeepCopyJSONValue(value)
	s.strip(value, func(parent *Shape, key string, value any) bool {
		field := parent.Field(key)
		return field != nil && field.Default != nil && Equal(field.Default, value)
	})
	return value
}

// Visible returns a map without the fields that tenants do not have.
func (s *Shape) Visible(content map[string]any) map[string]any {
	content = runtime.DeepCopyJSON(content)
	s.strip(content, func(parent *Shape, key string, _ any) bool {
		field := parent.Field(key)
		return field != nil && field.Hidden
	})
	return content
}

func (s *Shape) strip(value any, unwanted func(parent *Shape, key string, value any) bool) (removed []Path) {
	if s == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			removed = append(removed, s.Items.strip(item, unwanted)...)
		}
	case map[string]any:
		for key, child := range value {
			if unwanted(s, key, child) {
				delete(value, key)
				removed = append(removed, Path{key})
				continue
			}
			for _, path := range s.Field(key).strip(child, unwanted) {
				removed = append(removed, slices.Insert(path, 0, key))
			}
		}
	}
	return removed
}
