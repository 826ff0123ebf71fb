package object

import (
	"bytes"
	"cmp"
	"crypto/sha1" //nolint:gosec // See SHA1.
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime"
)

// Change is a JSON Patch. Unlike a merge patch it can store a null, and unlike
// server-side apply it does not care what lists contain.
type Change struct {
	Operations []Operation
	// Status sends the change to the status subresource.
	Status bool
	DryRun bool
	// Narrow is set if the change rests on nothing but the fields that it writes and those that are Given.
	// An edit to any other is then no conflict.
	Narrow bool
	Given  []Path
}

// Operation is one step of a JSON Patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Empty reports whether there is nothing to send.
func (c Change) Empty() bool { return len(c.Operations) == 0 }

// Narrowly returns the change as one that is Narrow.
func (c Change) Narrowly(given ...Path) Change {
	c.Narrow, c.Given = true, given
	return c
}

// Preconditions returns the tests that hold while an object has what a narrow change rests on.
func (c Change) Preconditions(read *Object) []Operation {
	paths := append([]Path{{"metadata", "uid"}}, c.Given...)
	for _, operation := range c.Operations {
		paths = append(paths, ParsePointer(operation.Path))
	}
	tests := make([]Operation, len(paths))
	for i, path := range paths {
		pointer, value := "", gjson.Parse(read.JSON)
		for _, key := range path {
			if !value.Exists() { // A server can test for a missing field only within one that exists.
				break
			}
			pointer, value = Pointer(pointer, key), value.Get(gjson.Escape(key))
		}
		tests[i] = Operation{Op: "test", Path: pointer, Value: json.RawMessage(cmp.Or(value.Raw, "null"))}
	}
	return tests
}

// Apply makes the change to some content, as a server would.
func (c Change) Apply(content map[string]any) {
	for _, operation := range c.Operations {
		if path := ParsePointer(operation.Path); operation.Op == "remove" {
			path.Remove(content)
		} else {
			path.Set(content, operation.Value)
		}
	}
}

// Diff returns the change that turns one content into another. Lists are single values.
func Diff(from, to map[string]any) Change {
	operations := diff("", from, to)
	slices.SortFunc(operations, func(a, b Operation) int { return strings.Compare(a.Path, b.Path) })
	return Change{Operations: operations}
}

func diff(pointer string, from, to map[string]any) (operations []Operation) {
	for key := range from {
		if _, kept := to[key]; !kept {
			operations = append(operations, Operation{Op: "remove", Path: Pointer(pointer, key)})
		}
	}
	for key, after := range to {
		before, existed := from[key]
		beforeMap, wasMap := before.(map[string]any)
		afterMap, isMap := after.(map[string]any)
		switch {
		case wasMap && isMap:
			operations = append(operations, diff(Pointer(pointer, key), beforeMap, afterMap)...)
		case !existed || !Equal(before, after):
			operations = append(operations, Operation{Op: "add", Path: Pointer(pointer, key), Value: after})
		}
	}
	return operations
}

// Edit returns the change that a function makes to the object's content.
func (o *Object) Edit(edit func(content map[string]any)) Change {
	before := o.Content()
	after := runtime.DeepCopyJSON(before)
	edit(after)
	return Diff(before, after)
}

// EditMetadata is [Object.Edit] for a function that needs only the metadata. It spares decoding the rest.
func (o *Object) EditMetadata(edit func(content map[string]any)) Change {
	return o.WithoutBody().Edit(edit)
}

// With returns the object as a change would leave it.
func (o *Object) With(change Change) *Object {
	content := o.Content()
	change.Apply(content)
	changed, err := Parse(string(Encode(content)))
	if err != nil {
		panic(err) // No change takes the metadata away.
	}
	changed.Key, changed.UID, changed.Version = o.Key, o.UID, o.Version
	changed.inherit(o)
	return changed
}

// CopyMaps copies some content, but shares its lists, which may be huge. Whoever edits one must copy it first.
func CopyMaps(content map[string]any) map[string]any {
	copied := make(map[string]any, len(content))
	for key, value := range content {
		if child, isMap := value.(map[string]any); isMap {
			value = CopyMaps(child)
		}
		copied[key] = value
	}
	return copied
}

// Equal compares unstructured values as JSON, to which 1 and 1.0 are the same.
func Equal(a, b any) bool {
	if text, ok := a.(string); ok {
		return text == b
	}
	return bytes.Equal(Encode(a), Encode(b))
}

// Encode returns the JSON of unstructured content or of a plain struct, neither of which can fail to encode.
func Encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("encode a %T: %w", value, err))
	}
	return encoded
}

// Digest returns 64 bits of the SHA-256 of a value's JSON.
func Digest(value any) string {
	sum := sha256.Sum256(Encode(value))
	return base64.RawURLEncoding.EncodeToString(sum[:8])
}

// SHA1 returns a text's SHA-1 in hex. It only makes api-syncagent's names and labels, and protects nothing.
func SHA1(text string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(text))) } //nolint:gosec // See above.
