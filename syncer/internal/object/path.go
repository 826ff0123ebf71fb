package object

import (
	"regexp"
	"slices"
	"strings"
)

// Path leads to a field, key by key. Every syntax for paths is parsed into it.
type Path []string

// The maps of an object's metadata.
var (
	Labels      = Path{"metadata", "labels"}
	Annotations = Path{"metadata", "annotations"}
)

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

	dottedKey = regexp.MustCompile(`(?:\\.|[^.\\])+`)
	escape    = regexp.MustCompile(`\\(.)`)
	brackets  = regexp.MustCompile(`\[.*?\]`)
	fieldKey  = regexp.MustCompile(`\[([^\]]*)\]|([^.\[]+)`)
)

// ParsePointer reads a JSON Pointer, as in records and patches: /spec/size.
func ParsePointer(text string) Path {
	path := strings.Split(strings.TrimPrefix(text, "/"), "/")
	for i, key := range path {
		if strings.Contains(key, "~") { // The replacer copies even a key that it leaves as it is.
			path[i] = pointerUnescaper.Replace(key)
		}
	}
	return path
}

// ParseDotted reads a path as in definitions: metadata.labels.example\.com/team.
func ParseDotted(text string) Path {
	path := dottedKey.FindAllString(text, -1)
	for i, key := range path {
		path[i] = escape.ReplaceAllString(key, "$1")
	}
	return path
}

// ParseJSONPath reads a printer column's path, and drops what picks items from lists: .spec.users[0].name.
func ParseJSONPath(text string) Path { return ParseDotted(brackets.ReplaceAllString(text, ".")) }

// ParseField reads a path as in validation errors, where an index is a key like any other: spec.related[0].object.
func ParseField(text string) (path Path) {
	for _, match := range fieldKey.FindAllStringSubmatch(text, -1) {
		path = append(path, match[1]+match[2])
	}
	return path
}

// Pointer appends a key to a JSON Pointer.
func Pointer(parent, key string) string { return parent + "/" + pointerEscaper.Replace(key) }

// String joins the keys with dots, for messages.
func (p Path) String() string { return strings.Join(p, ".") }

// Child returns a new path that is one key longer.
func (p Path) Child(key string) Path { return append(slices.Clip(p), key) }

// Within reports whether the path leads to another one's field, or into it.
func (p Path) Within(other Path) bool {
	return len(p) >= len(other) && slices.Equal(p[:len(other)], other)
}

// Get returns the value at the path in some content.
func (p Path) Get(content map[string]any) (value any, found bool) {
	value = content
	for _, key := range p {
		parent, _ := value.(map[string]any)
		value, found = parent[key]
		if !found {
			return nil, false
		}
	}
	return value, true
}

// Map returns the map at the path, or nil.
func (p Path) Map(content map[string]any) map[string]any {
	value, _ := p.Get(content)
	found, _ := value.(map[string]any)
	return found
}

// MakeMap returns the map at the path, and makes it if need be.
func (p Path) MakeMap(content map[string]any) map[string]any {
	for _, key := range p {
		child, isMap := content[key].(map[string]any)
		if !isMap {
			child = map[string]any{}
			content[key] = child
		}
		content = child
	}
	return content
}

// Set stores a value at the path.
func (p Path) Set(content map[string]any, value any) {
	p[:len(p)-1].MakeMap(content)[p[len(p)-1]] = value
}

// Remove deletes the value at the path, if there is one.
func (p Path) Remove(content map[string]any) { delete(p[:len(p)-1].Map(content), p[len(p)-1]) }
