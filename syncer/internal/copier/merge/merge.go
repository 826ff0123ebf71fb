// Package merge decides what a copy should contain, given what its source
// contains now and what was sent last time. Its functions are pure.
package merge

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// absent stands for the digest of a field that is not there.
const absent = "-"

var emptyMap = object.Digest(map[string]any{})

// Result is the outcome of [Apply].
type Result struct {
	// Content is what the copy should become.
	Content map[string]any
	// Fields is what the record should say once it has.
	Fields record.Fields
}

// Apply merges desired content into a copy's current content, given the fields
// that were sent before. It touches no other field, and none of its arguments.
func Apply(current, desired map[string]any, sent record.Fields, mode record.Mode) (Result, error) {
	fields, err := record.Describe(desired, mode)
	if err != nil {
		return Result{}, err
	}
	result := Result{Content: runtime.DeepCopyJSON(current), Fields: fields}

	for pointer, entry := range sent {
		if _, stays := fields[pointer]; !stays {
			remove(result.Content, desired, object.ParsePointer(pointer), record.SentDigest(entry) == emptyMap)
		}
	}
	for _, pointer := range slices.Sorted(maps.Keys(fields)) {
		path := object.ParsePointer(pointer)
		entry, wasSent := sent[pointer]
		lastSent, stored, altered := strings.Cut(entry, ":")
		unchanged := wasSent && lastSent == fields[pointer]
		if unchanged && mode == record.Keep {
			continue
		}
		value, _ := path.Get(desired)
		if unchanged && altered && mode == record.Correct && stored == digestAt(current, path) {
			fields[pointer] = entry
			continue
		}
		set(result.Content, path, value)
	}
	return result, nil
}

// Accept notes, for the mode [record.Correct], what the server stored in answer to a
// write. Defaults, pruning and webhooks then do not pass for drift.
func Accept(stored, desired map[string]any, sent record.Fields) record.Fields {
	fields := make(record.Fields, len(sent))
	for pointer, entry := range sent {
		path := object.ParsePointer(pointer)
		fields[pointer] = record.SentDigest(entry)
		if value, _ := path.Get(desired); !holds(stored, path, value) {
			fields[pointer] += ":" + digestAt(stored, path)
		}
	}
	return fields
}

// Rewind returns the content that was last sent, as far as it can be known:
// what is desired now where the digests agree, and the copy's value elsewhere.
func Rewind(current, desired map[string]any, sent record.Fields) map[string]any {
	content := map[string]any{}
	for _, pointer := range slices.Sorted(maps.Keys(sent)) {
		path, from := object.ParsePointer(pointer), current
		if digestAt(desired, path) == record.SentDigest(sent[pointer]) {
			from = desired
		}
		if value, found := path.Get(from); record.SentDigest(sent[pointer]) == emptyMap {
			path.MakeMap(content)
		} else if found {
			set(content, path, value)
		}
	}
	return content
}

func digestAt(content map[string]any, path object.Path) string {
	if value, found := path.Get(content); found {
		return object.Digest(value)
	}
	return absent
}

// holds reports whether a field has its value. An empty map asks only that there be a map.
func holds(content map[string]any, path object.Path, value any) bool {
	present, found := path.Get(content)
	if _, wantMap := value.(map[string]any); wantMap {
		_, isMap := present.(map[string]any)
		return isMap
	}
	return found && object.Equal(present, value)
}

func set(content map[string]any, path object.Path, value any) {
	if !holds(content, path, value) {
		path.Set(content, runtime.DeepCopyJSONValue(value))
	}
}

// remove deletes a field, and then each map above it that is left empty and
// that the source no longer has. A map with another writer's keys stays.
func remove(content, desired map[string]any, path object.Path, wasEmptyMap bool) {
	key := path[0]
	child, isMap := content[key].(map[string]any)
	desiredChild, wanted := desired[key].(map[string]any)
	switch {
	case len(path) > 1 && !isMap:
		return
	case len(path) > 1:
		remove(child, desiredChild, path[1:], wasEmptyMap)
	case !wasEmptyMap:
		delete(content, key)
		return
	}
	if isMap && len(child) == 0 && !wanted {
		delete(content, key)
	}
}
