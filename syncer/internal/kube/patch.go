package kube

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Change is a JSON Patch. Unlike a merge patch it can store a null, and unlike
// server-side apply it does not care what lists contain.
type Change struct {
	Operations []Operation
	// Status sends the change to the status subresource.
	Status bool
	DryRun bool
}

// Operation is one step of a JSON Patch.
type Operation struct {
	Op   string `json:"op"`
	Path string `json:"path"`
	// Value is a pointer to the value, so that a null is not omitted.
	Value any `json:"value,omitempty"`
}

// Empty reports whether there is nothing to send.
func (c Change) Empty() bool { return len(c.Operations) == 0 }

// Diff returns the change that turns one content into another. Lists are single values.
func Diff(from, to map[string]any) Change {
	operations := diff("", from, to)
	slices.SortFunc(operations, func(a, b Operation) int { return strings.Compare(a.Path, b.Path) })
	return Change{Operations: operations}
}

func diff(path string, from, to map[string]any) []Operation {
	var operations []Operation
	for key := range from {
		if _, kept := to[key]; !kept {
			operations = append(operations, Operation{Op: "remove", Path: Pointer(path, key)})
		}
	}
	for key, after := range to {
		before, existed := from[key]
		beforeMap, wasMap := before.(map[string]any)
		afterMap, isMap := after.(map[string]any)
		switch {
		case wasMap && isMap:
			operations = append(operations, diff(Pointer(path, key), beforeMap, afterMap)...)
		case !existed || !Equal(before, after):
			operations = append(operations, Operation{Op: "add", Path: Pointer(path, key), Value: new(after)})
		}
	}
	return operations
}

// Edit returns the change that a function makes to an object's content.
func Edit(object *Object, edit func(content map[string]any)) (Change, error) {
	return editJSON(object.JSON, edit)
}

// EditMetadata is [Edit] for a function that needs only the content's metadata, and so spares decoding the rest.
func EditMetadata(object *Object, edit func(content map[string]any)) (Change, error) {
	return editJSON(`{"metadata":`+object.metadata+`}`, edit)
}

func editJSON(text string, edit func(content map[string]any)) (Change, error) {
	before, err := Decode(text)
	if err != nil {
		return Change{}, err
	}
	after := runtime.DeepCopyJSON(before)
	edit(after)
	return Diff(before, after), nil
}

// Equal compares unstructured values as JSON, to which 1 and 1.0 are the same.
func Equal(a, b any) bool {
	if text, ok := a.(string); ok {
		return text == b
	}
	encodedA, errA := json.Marshal(a)
	encodedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// Pointer appends a key to a JSON Pointer.
func Pointer(parent, key string) string { return parent + "/" + pointerEscaper.Replace(key) }

// PointerKeys splits a JSON Pointer into its keys.
func PointerKeys(pointer string) []string {
	keys := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for i, key := range keys {
		keys[i] = pointerUnescaper.Replace(key)
	}
	return keys
}

// Submap returns the map at a path in some content, making it if need be.
func Submap(content map[string]any, path ...string) map[string]any {
	for _, key := range path {
		child, isMap := content[key].(map[string]any)
		if !isMap {
			child = map[string]any{}
			content[key] = child
		}
		content = child
	}
	return content
}

// Lookup returns the value at a path in some content.
func Lookup(content map[string]any, path ...string) (value any, found bool) {
	value = content
	for _, key := range path {
		parent, _ := value.(map[string]any)
		if value, found = parent[key]; !found {
			return nil, false
		}
	}
	return value, true
}

// LookupMap returns the map at a path in some content, or nil.
func LookupMap(content map[string]any, path ...string) map[string]any {
	value, _ := Lookup(content, path...)
	found, _ := value.(map[string]any)
	return found
}
