// Package merge decides what a copy should contain, given what its source
// contains now and what was sent last time. Its functions are pure.
package merge

import (
	"maps"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// absent stands for the digest of a field that is not there.
const absent = "-"

var emptyMap = object.Digest(map[string]any{})

// placeholders are the digests of null and "".
var placeholders = []string{object.Digest(nil), object.Digest("")}

// Merger holds what a merge goes by, besides the contents.
type Merger struct {
	Mode record.Mode
	// Shape may be nil. Every list is then a single value.
	Shape *object.Shape
	// Edited is set if the tenant may have edited the source since the last write.
	Edited bool
}

// Apply merges desired content into a copy's content, in place, given what was sent before.
// It touches no other field, and returns what the record should say afterwards.
func (m Merger) Apply(content, desired map[string]any, sent record.Sent) (record.Sent, error) {
	fields, err := record.Describe(desired, m.Mode)
	if err != nil {
		return record.Sent{}, err
	}
	return m.apply(content, desired, fields, sent)
}

// apply takes over the description of what is desired.
func (m Merger) apply(content, desired map[string]any, fields record.Fields, sent record.Sent) (record.Sent, error) {
	for pointer := range sent.Fields {
		if _, stays := fields[pointer]; !stays {
			m.withdraw(content, desired, pointer, sent)
		}
	}
	next := record.Sent{Fields: fields}
	for _, pointer := range slices.Sorted(maps.Keys(fields)) {
		f := field{Merger: m, content: content, pointer: pointer, path: object.ParsePointer(pointer), sent: sent}
		f.value, _ = f.path.Get(desired)
		f.unchanged = sent.Fields.Has(pointer, fields[pointer])
		if err := f.merge(&next); err != nil {
			return record.Sent{}, err
		}
	}
	return next, nil
}

// within returns the merger for the items of the list at a path.
func (m Merger) within(path object.Path) Merger {
	m.Shape = m.Shape.At(path).Item()
	return m
}

// A field is one desired value on its way into some content.
type field struct {
	Merger

	content map[string]any
	pointer string
	path    object.Path
	value   any
	// sent covers the whole content. unchanged is set if it has this value for the field.
	sent      record.Sent
	unchanged bool
}

func (f field) merge(next *record.Sent) error {
	adopted := f.unchanged && slices.Contains(f.sent.Adopted, f.pointer)
	defaulted := f.defaulted()
	items, keyed := f.keyedItems(f.path, f.value)
	if f.unchanged && (adopted || defaulted || keyed || f.accepted()) {
		next.Fields[f.pointer] = f.sent.Fields[f.pointer]
	}
	if adopted {
		next.Adopted = append(next.Adopted, f.pointer)
	}
	if defaulted {
		next.Defaulted = append(next.Defaulted, f.pointer)
		if !f.unchanged {
			next.Fields[f.pointer] = entryFor(f.content, f.path, f.value)
		}
		return nil
	}
	if keyed {
		return f.mergeItems(items, next)
	}
	switch onlyDefaults := f.noteBare(next); {
	case adopted, onlyDefaults:
	case !f.unchanged, f.Mode != record.Keep && !f.accepted():
		set(f.content, f.path, f.value)
	}
	return nil
}

// accepted reports whether the field still has what the server made of the last write.
func (f field) accepted() bool {
	_, stored, altered := strings.Cut(f.sent.Fields[f.pointer], ":")
	return f.Mode == record.Correct && altered && stored == digestAt(f.content, f.path)
}

// withdraw takes away a field that has left the source.
func (m Merger) withdraw(content, desired map[string]any, pointer string, sent record.Sent) {
	path, digest := object.ParsePointer(pointer), record.SentDigest(sent.Fields[pointer])
	present, _ := path.Get(content)
	defaulted := slices.Contains(sent.Defaulted, pointer)
	switch {
	case defaulted && !m.Edited, !m.Shape.Takes(path):
	case (defaulted || slices.Contains(placeholders, digest)) && digest != object.Digest(present):
		// We have put no value there, so this is another writer's.
	case withdrawItems(content, path, sent.Lists[pointer]):
	default:
		if twin := m.Shape.At(path).TwinOf(path); twin != nil && holds(content, twin, present) {
			twin.Remove(content)
		}
		remove(content, desired, path, digest == emptyMap)
	}
}

// Accept notes, for the mode [record.Correct], what the server stored in answer to a
// write. Defaults and webhooks then do not pass for drift.
func Accept(stored, desired map[string]any, sent record.Sent) record.Sent {
	return compare(stored, desired, sent, false)
}

// compare notes where a copy differs from what it is recorded to have. With adopt set, it is to stay so.
func compare(stored, desired map[string]any, sent record.Sent, adopt bool) record.Sent {
	next := sent
	next.Fields, next.Lists = make(record.Fields, len(sent.Fields)), maps.Clone(sent.Lists)
	for _, pointer := range slices.Sorted(maps.Keys(sent.Fields)) {
		path := object.ParsePointer(pointer)
		value, _ := path.Get(desired)
		next.Fields[pointer] = record.SentDigest(sent.Fields[pointer])
		if holds(stored, path, value) {
			continue
		}
		next.Fields[pointer] += ":" + digestAt(stored, path)
		if adopt {
			next.Adopted = append(next.Adopted, pointer)
		}
		if list := sent.Lists[pointer]; list.Keys != nil {
			present, _ := path.Get(stored)
			next.Lists[pointer] = compareItems(present, value, list, adopt)
		}
	}
	return next
}

// entryFor describes a value that is not written, in a way that keeps every release from correcting the copy.
func entryFor(content map[string]any, path object.Path, value any) string {
	return object.Digest(value) + ":" + digestAt(content, path)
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
			path.Set(content, value)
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
		if _, isMap := value.(map[string]any); isMap { // It is empty, and other fields may come to lie within it.
			value = map[string]any{}
		}
		path.Set(content, value)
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
