package merge

import (
	"cmp"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Goal describes one copy as it should be, but for its content.
type Goal struct {
	// Record is what to record. Its Fields and Seen are those of the last write.
	Record record.Record
	Marks  record.Marks
	Mode   record.Mode
	// Version names what the payload is made from, for the mode [record.Follow].
	Version string
	// Adopt records the payload as sent without sending it.
	Adopt bool
}

// A Write is a planned request, together with the record that it stores.
type Write struct {
	// Content is set for a creation, and Change for an update.
	Content map[string]any
	Change  object.Change
	Record  record.Record
	// Repair is set if the source has nothing new, and the write only undoes someone else's.
	Repair bool
}

// Compose plans the creation of a copy.
func (g Goal) Compose(payload map[string]any, kind schema.GroupVersionKind, key object.Key) (write Write, err error) {
	write.Record = g.Record
	write.Record.Since, write.Record.Seen = 1, g.Version
	write.Record.Fields, err = record.Describe(payload, g.Mode)
	if err != nil {
		return Write{}, err
	}
	write.Content = object.Named(payload, kind, key)
	return write, stamp(write.Content, key, g.Marks, write.Record)
}

// Revise plans the update of a copy. The change is empty if the copy is settled.
func (g Goal) Revise(current *object.Object, payload map[string]any) (Write, error) {
	if g.settled(current, payload) {
		return Write{}, nil
	}
	content := current.Content()
	merged, err := Apply(content, payload, g.Record.Fields, g.Mode)
	if err != nil {
		return Write{}, err
	}
	if g.Adopt {
		merged.Content = current.Content()
	}

	rec := g.Record
	rec.Fields, rec.Seen, rec.Since = merged.Fields, g.Version, cmp.Or(rec.Since, current.Generation())
	for _, operation := range object.Diff(content, merged.Content).Operations {
		if !strings.HasPrefix(operation.Path, "/metadata/") {
			rec.Since = current.Generation() + 1
		}
	}
	if err := stamp(merged.Content, current.Key, g.Marks, rec); err != nil {
		return Write{}, err
	}
	sameDigest := func(a, b string) bool { return record.SentDigest(a) == record.SentDigest(b) }
	repair := rec.Seen == g.Record.Seen && maps.EqualFunc(rec.Fields, g.Record.Fields, sameDigest)
	return Write{Change: object.Diff(content, merged.Content), Record: rec, Repair: repair}, nil
}

// settled answers the commonest case without decoding the copy. Under
// [record.Keep] its content matters only once the source has changed.
func (g Goal) settled(current *object.Object, payload map[string]any) bool {
	if g.Mode != record.Keep || !g.Marks.AreOn(current) {
		return false
	}
	if fields, err := record.Describe(payload, g.Mode); err != nil || !maps.Equal(fields, g.Record.Fields) {
		return false
	}
	encoded, err := g.Record.Encode(current.Key)
	return err == nil && encoded == current.Annotation(record.Annotation)
}

// Amend plans a write of a copy's marks and record, and of nothing else. The change is empty if the copy has them.
func Amend(current *object.Object, marks record.Marks, rec record.Record) (change object.Change, err error) {
	change = current.EditMetadata(func(content map[string]any) { err = stamp(content, current.Key, marks, rec) })
	if !change.Empty() && record.Paused(current) {
		return object.Change{}, record.ErrPaused
	}
	return change, err
}

func stamp(content map[string]any, key object.Key, marks record.Marks, rec record.Record) error {
	encoded, err := rec.Encode(key)
	if err == nil {
		marks.Apply(content)
		object.Annotations.MakeMap(content)[record.Annotation] = encoded
	}
	return err
}

// Unedited reports, without reading a Secret's values, whether we were the last to write each that was sent.
func Unedited(secret *object.Object, sent record.Fields) bool {
	for pointer := range sent {
		switch path := object.ParsePointer(pointer); {
		case path[0] == "metadata", path[0] == "type", path[0] == "immutable":
		case path[0] != "data", len(path) != 2, !secret.OwnsData(path[1]):
			return false
		}
	}
	return true
}
