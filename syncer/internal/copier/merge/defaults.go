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
		return f.unchanged || !f.Edited && f.isDefault()
	}
	_, wasSent := f.sent.Fields[f.pointer]
	return !wasSent && f.sent.Fields != nil && f.isDefault()
}

// isDefault reports whether a default can have put the value there: that of its field, or of a map above it.
// A default fills only a field that the source lacked, in a parent that it had.
func (f field) isDefault() bool {
	shape, parent := f.Shape, ""
	for i, key := range f.path {
		if shape.Field(key) == nil {
			return false
		}
		_, listed := shape.Fields[key]
		pointer := object.Pointer(parent, key)
		shape = shape.Field(key)
		if listed && shape.Default != nil && holds(map[string]any{key: shape.Default}, f.path[i:], f.value) &&
			!f.sentWithin(pointer, f.sent.Defaulted) && (parent == "" || f.sentWithin(parent, nil)) {
			return true
		}
		parent = pointer
	}
	return false
}

// sentWithin reports whether the record lists a field, or one within it, apart from some.
func (f field) sentWithin(pointer string, except []string) bool {
	if _, sent := f.sent.Fields[pointer]; sent {
		return !slices.Contains(except, pointer)
	}
	for sent := range f.sent.Fields {
		if strings.HasPrefix(sent, pointer+"/") && !slices.Contains(except, sent) {
			return true
		}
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
	// An edit from a former default to the present one leaves the bare list as it was.
	before := f.sent.Lists[f.pointer].Bare
	if f.unchanged || f.Edited && before != "" || bare != cmp.Or(before, record.SentDigest(f.sent.Fields[f.pointer])) {
		return false
	}
	if slices.Contains(f.sent.Adopted, f.pointer) {
		next.Adopted = append(next.Adopted, f.pointer)
		return true
	}
	present, _ := f.path.Get(f.content)
	return f.Mode == record.Keep && object.Digest(shape.Bare(present)) != bare
}
