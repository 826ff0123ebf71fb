// Package merge decides what a copy should contain, given what its source
// contains now and what was sent last time. Its functions are pure.
package merge

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// SizeLimit bounds a record, in bytes. It is half of what Kubernetes allows for all annotations.
const SizeLimit = 128 << 10

// ErrTooLarge refuses an object whose record would be past the limit.
var ErrTooLarge = fmt.Errorf("the object has too many fields: listing them takes more than %d KiB", SizeLimit>>10)

// Fields maps the JSON Pointer of each field that was sent to a digest of its
// value. Scalars, lists and empty maps are fields; other maps only hold fields.
//
// If the server stored something else than was sent, the digest may be
// followed by a colon and the digest of that. Under [Follow] there is no digest.
type Fields map[string]string

// Mode says what happens to a field that was sent and then edited on the copy.
type Mode int

const (
	// Keep leaves the edit until the source changes the same field.
	Keep Mode = iota
	// Correct restores the field, but accepts what the server made of our own write.
	Correct
	// Follow restores the field and records no digest, which could give a secret away.
	Follow
)

const absent = "-"

var emptyMap = Digest(map[string]any{})

// Digest returns 64 bits of the SHA-256 of a value's JSON.
func Digest(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("digest of a %T: %w", value, err)) // Only decoded JSON and plain structs get here.
	}
	sum := sha256.Sum256(encoded)
	return base64.RawURLEncoding.EncodeToString(sum[:8])
}

// Describe lists the fields of some content.
func Describe(content map[string]any, mode Mode) (Fields, error) {
	fields, size := Fields{}, 0
	var walk func(path string, node map[string]any) error
	walk = func(path string, node map[string]any) error {
		for key, value := range node {
			pointer := kube.Pointer(path, key)
			child, isMap := value.(map[string]any)
			if len(child) > 0 {
				if err := walk(pointer, child); err != nil {
					return err
				}
				continue
			}
			fields[pointer] = ""
			if mode != Follow || isMap {
				fields[pointer] = Digest(value)
			}
			// Checking as we go keeps a long key with many children from costing their product.
			if size += len(pointer) + len(fields[pointer]); size > SizeLimit {
				return ErrTooLarge
			}
		}
		return nil
	}
	return fields, walk("", content)
}

// Result is the outcome of [Apply].
type Result struct {
	// Content is what the copy should become.
	Content map[string]any
	// Fields is what the record should say once it has.
	Fields Fields
}

// Apply merges desired content into a copy's current content, given the fields
// that were sent before. It touches no other field, and none of its arguments.
func Apply(current, desired map[string]any, sent Fields, mode Mode) (Result, error) {
	fields, err := Describe(desired, mode)
	if err != nil {
		return Result{}, err
	}
	result := Result{Content: runtime.DeepCopyJSON(current), Fields: fields}

	for pointer, entry := range sent {
		if _, stays := fields[pointer]; !stays {
			remove(result.Content, desired, kube.PointerKeys(pointer), SentDigest(entry) == emptyMap)
		}
	}
	for _, pointer := range slices.Sorted(maps.Keys(fields)) {
		path := kube.PointerKeys(pointer)
		entry, wasSent := sent[pointer]
		lastSent, stored, altered := strings.Cut(entry, ":")
		unchanged := wasSent && lastSent == fields[pointer]
		if unchanged && mode == Keep {
			continue
		}
		value, _ := kube.Lookup(desired, path...)
		if unchanged && altered && mode == Correct && stored == digestAt(current, path) {
			fields[pointer] = entry
			continue
		}
		set(result.Content, path, value)
	}
	return result, nil
}

// Accept notes, for the mode [Correct], what the server stored in answer to a
// write. Defaults, pruning and webhooks then do not pass for drift.
func Accept(stored, desired map[string]any, sent Fields) Fields {
	fields := make(Fields, len(sent))
	for pointer, entry := range sent {
		path := kube.PointerKeys(pointer)
		fields[pointer] = SentDigest(entry)
		if value, _ := kube.Lookup(desired, path...); !holds(stored, path, value) {
			fields[pointer] += ":" + digestAt(stored, path)
		}
	}
	return fields
}

// Rewind returns the content that was last sent, as far as it can be known:
// what is desired now where the digests agree, and the copy's value elsewhere.
func Rewind(current, desired map[string]any, sent Fields) map[string]any {
	content := map[string]any{}
	for _, pointer := range slices.Sorted(maps.Keys(sent)) {
		path, from := kube.PointerKeys(pointer), current
		if digestAt(desired, path) == SentDigest(sent[pointer]) {
			from = desired
		}
		if value, found := kube.Lookup(from, path...); SentDigest(sent[pointer]) == emptyMap {
			kube.Submap(content, path...)
		} else if found {
			set(content, path, value)
		}
	}
	return content
}

func digestAt(content map[string]any, path []string) string {
	if value, found := kube.Lookup(content, path...); found {
		return Digest(value)
	}
	return absent
}

// holds reports whether a field has its value. An empty map asks only that there be a map.
func holds(content map[string]any, path []string, value any) bool {
	present, found := kube.Lookup(content, path...)
	if _, wantMap := value.(map[string]any); wantMap {
		_, isMap := present.(map[string]any)
		return isMap
	}
	return found && kube.Equal(present, value)
}

func set(content map[string]any, path []string, value any) {
	if last := len(path) - 1; !holds(content, path, value) {
		kube.Submap(content, path[:last]...)[path[last]] = runtime.DeepCopyJSONValue(value)
	}
}

// remove deletes a field, and then each map above it that is left empty and
// that the source no longer has. A map with another writer's keys stays.
func remove(content, desired map[string]any, path []string, wasEmptyMap bool) {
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

// SentDigest returns the part of an entry in [Fields] that stands for the value that was sent.
func SentDigest(entry string) string {
	sent, _, _ := strings.Cut(entry, ":")
	return sent
}
