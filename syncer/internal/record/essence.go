package record

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Essence changes whenever someone else edits an object's content, labels or annotations, or makes it anew.
// Status, finalizers and our own marks play no part in it.
func Essence(obj *object.Object) object.Hash {
	sum := object.HashOf(obj.UID)
	for key, value := range gjson.Parse(obj.JSON).ForEach {
		if key.Str != "metadata" && key.Str != "status" {
			sum += object.HashOf([...]string{key.Str, value.Raw})
		}
	}
	for _, marks := range []string{"metadata.labels", "metadata.annotations"} {
		for key, value := range obj.Field(marks).ForEach {
			if !IsMark(key.Str) {
				sum += object.HashOf([...]string{marks, key.Str, value.Raw})
			}
		}
	}
	return sum
}

// IsMark reports whether the key of a label or an annotation is one that the agent reserves.
func IsMark(key string) bool {
	return strings.HasPrefix(key, Prefix) || strings.HasPrefix(key, AnnouncementPrefix)
}
