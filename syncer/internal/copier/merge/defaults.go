package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A server applies defaults whenever an object is read. A new schema therefore
// changes sources that no tenant has touched, and this file tells that from an edit.

// defaulted reports whether the field has its value from a default that came after the copy was made.
func (f field) defaulted() bool {
	if slices.Contains(f.sent.Defaulted, f.pointer) {
		return f.unchanged || !f.Edited && f.isDefault(func(string) bool { return true })
	}
	if _, wasSent := f.sent.Fields[f.pointer]; wasSent || f.sent.Fields == nil {
		return false
	}
	// A default fills only a parent that is there. If the parent is new as well, the tenant has added it.
	return f.isDefault(func(parent string) bool {
		for pointer := range f.sent.Fields {
			if strings.HasPrefix(pointer+"/", parent+"/") {
				return true
			}
		}
		return parent == ""
	})
}

// isDefault reports whether the value is the default of its field, or part of that of a map above it.
// The default counts only if fills accepts the pointer of the map that it is put into.
func (f field) isDefault(fills func(parent string) bool) bool {
	shape, parent := f.Shape, ""
	for i, key := range f.path {
		if shape = shape.Field(key); shape == nil {
			return false
		}
		if shape.Default != nil && holds(map[string]any{key: shape.Default}, f.path[i:], f.value) && fills(parent) {
			return true
		}
		parent = object.Pointer(parent, key)
	}
	return false
}

// noteBare records a list without keys as it would be with no defaults. It reports whether only
// defaults have changed it, and writing it would cost the copy an edit that has been made there.
func (f field) noteBare(next *record.Sent) bool {
	shape := f.Shape.At(f.path)
	if _, isList := f.value.([]any); !isList || shape == nil || !shape.Defaults || f.Mode == record.Follow {
		return false
	}
	bare := object.Digest(shape.Bare(f.value))
	if bare != record.SentDigest(next.Fields[f.pointer]) {
		note(next, f.pointer, record.List{Bare: bare})
	}
	before := cmp.Or(f.sent.Lists[f.pointer].Bare, record.SentDigest(f.sent.Fields[f.pointer]))
	if f.unchanged || bare != before {
		return false
	}
	if slices.Contains(f.sent.Adopted, f.pointer) {
		next.Adopted = append(next.Adopted, f.pointer)
		return true
	}
	present, _ := f.path.Get(f.content)
	return f.Mode == record.Keep && object.Digest(shape.Bare(present)) != bare
}
