package record

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Sent describes what a copy, or one item of a list in it, has been given.
//
// Fields says enough by itself. Releases that know nothing of the rest drop it
// when they write, so it is never out of date.
type Sent struct {
	Fields Fields `json:"fields"`
	// Lists says more about some of the fields.
	Lists map[string]List `json:"lists,omitempty"`
	// Adopted are the fields in which an adopted object differed from its source.
	// Defaulted are those that a new schema has added to the source. Neither has been written.
	Adopted   []string `json:"adopted,omitempty"`
	Defaulted []string `json:"defaulted,omitempty"`
}

// List describes a list by its items if it has keys, and otherwise by Bare.
type List struct {
	Keys []string `json:"keys,omitempty"`
	// Items is by a digest of the keys' values.
	Items map[string]Sent `json:"items,omitempty"`
	// Bare is a digest of the list without the fields that have their defaults.
	Bare string `json:"bare,omitempty"`
}

// Fields maps the JSON Pointer of each field that was sent to a digest of its
// value. Scalars, lists and empty maps are fields; other maps only hold fields.
//
// If the server stored something else than was sent, the digest may be
// followed by a colon and the digest of that. Under [Follow] there is no digest.
type Fields map[string]string

// SentDigest returns the part of an entry in [Fields] that stands for the value that was sent.
func SentDigest(entry string) string {
	sent, _, _ := strings.Cut(entry, ":")
	return sent
}

// Has reports whether a field was sent with the value that a digest stands for.
func (f Fields) Has(pointer, digest string) bool {
	entry, found := f[pointer]
	return found && SentDigest(entry) == digest
}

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

// Describe lists the fields of some content.
func Describe(content map[string]any, mode Mode) (Fields, error) {
	fields, size := Fields{}, 0
	var walk func(path string, node map[string]any) error
	walk = func(path string, node map[string]any) error {
		for key, value := range node {
			pointer := object.Pointer(path, key)
			child, isMap := value.(map[string]any)
			if len(child) > 0 && len(pointer) < SizeLimit {
				if err := walk(pointer, child); err != nil {
					return err
				}
				continue
			}
			fields[pointer] = ""
			if mode != Follow || isMap {
				fields[pointer] = object.Digest(value)
			}
			// Checking as we go keeps a long key with many children from costing their product.
			size += len(pointer) + len(fields[pointer])
			if size > unpackedLimit || len(pointer) >= SizeLimit {
				return ErrTooLarge
			}
		}
		return nil
	}
	return fields, walk("", content)
}

// Reserved tells the labels and annotations that a tenancy keeps on objects. It may be nil.
type Reserved func(key string) bool

// Payload returns the part of an object's content that is copied. It runs
// after the mutations, so no rule can let a tenant forge a mark.
func (reserved Reserved) Payload(content map[string]any) map[string]any {
	payload := maps.Clone(content)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(payload, field)
	}
	generateName := object.Path{"metadata", "generateName"}
	if prefix, _ := generateName.Get(content); prefix != nil {
		generateName.Set(payload, prefix)
	}
	for _, path := range []object.Path{object.Labels, object.Annotations} {
		for key, value := range path.Map(content) {
			if !IsMark(key) && key != corev1.LastAppliedConfigAnnotation && (reserved == nil || !reserved(key)) {
				path.MakeMap(payload)[key] = value
			}
		}
	}
	return payload
}
