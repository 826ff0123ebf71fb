package merge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Goal describes one copy as it should be, but for its content.
type Goal struct {
	// Record is what to record. Its Sent, Seen and Edition are those of the last write.
	Record record.Record
	Marks  record.Marks
	Mode   record.Mode
	// Version names what the payload is made from, for the mode [record.Follow].
	Version string
	// Shape, Edition and Basis are set for a primary. The last two are those of now.
	Shape   *object.Shape
	Edition string
	Basis   record.Basis
	// Adopt records the payload as sent without sending it.
	Adopt bool
}

// A Write is a planned request, together with the record that it stores.
type Write struct {
	// Content is set for a creation, and Change for an update.
	Content map[string]any
	Change  object.Change
	Record  record.Record
	// Result is the copy's content after the Change.
	Result map[string]any
	// Repair is set if the source has nothing new, and the write only undoes someone else's.
	Repair bool
}

// Removes reports whether the write takes content away from the copy.
func (w Write) Removes() bool {
	return slices.ContainsFunc(w.Change.Operations, func(operation object.Operation) bool {
		return operation.Op == "remove" && isContent(operation)
	})
}

// Alters reports whether the write changes more of the copy than its metadata.
func (w Write) Alters() bool { return slices.ContainsFunc(w.Change.Operations, isContent) }

// Visible returns the operations that an operator could act on, which are all but those on our own marks.
func (w Write) Visible() []object.Operation {
	return slices.DeleteFunc(slices.Clone(w.Change.Operations), func(operation object.Operation) bool {
		path := object.ParsePointer(operation.Path)
		return len(path) == 3 && path[0] == "metadata" && record.IsMark(path[2])
	})
}

func isContent(operation object.Operation) bool {
	return !strings.HasPrefix(operation.Path, "/metadata/")
}

func (g Goal) merger() Merger { return Merger{g.Mode, g.Shape, g.Edition != g.Record.Edition} }

// Compose plans the creation of a copy.
func (g Goal) Compose(payload map[string]any, kind schema.GroupVersionKind, key object.Key) (write Write, err error) {
	write.Record = g.Record
	write.Record.Since, write.Record.Seen, write.Record.Edition = 1, g.Version, g.Edition
	write.Record.Basis = g.Basis
	write.Record.Sent, err = g.merger().describe(payload)
	if err != nil {
		return Write{}, err
	}
	write.Content = object.Named(payload, kind, key)
	return write, stamp(write.Content, key, g.Marks, write.Record)
}

// describe returns the record of content that is sent whole.
func (m Merger) describe(content map[string]any) (record.Sent, error) {
	return m.Apply(map[string]any{}, content, record.Sent{})
}

// Revise plans the update of a copy. The change is empty if the copy is settled.
func (g Goal) Revise(current *object.Object, payload map[string]any) (write Write, err error) {
	fields, err := record.Describe(payload, g.Mode)
	if err != nil || g.settled(current, payload, fields) {
		return Write{}, err
	}
	before, rec := current.Content(), g.Record
	after := object.CopyMaps(before)
	if g.Adopt {
		rec.Sent, err = g.merger().describe(payload)
		if g.Mode != record.Follow {
			rec.Sent = compare(before, payload, rec.Sent, true)
		}
	} else {
		rec.Sent, err = g.merger().apply(after, payload, fields, asStored(rec.Sent, before))
	}
	if err != nil {
		return Write{}, err
	}

	rec.Seen, rec.Since = g.Version, cmp.Or(rec.Since, current.Generation())
	if slices.ContainsFunc(object.Diff(before, after).Operations, isContent) {
		rec.Since = current.Generation() + 1
	} else if err := stamp(after, current.Key, g.Marks, rec); err != nil || object.Diff(before, after).Empty() {
		return Write{}, err
	}
	rec.Edition, rec.Basis = g.Edition, g.Basis
	write.Record, write.Result = rec, after
	write.Repair = rec.Seen == g.Record.Seen && g.hasSent(rec.Fields)
	err = stamp(after, current.Key, g.Marks, rec)
	write.Change = object.Diff(before, after)
	return write, err
}

// hasSent reports whether the last write sent exactly some fields.
func (g Goal) hasSent(fields record.Fields) bool {
	return maps.EqualFunc(fields, g.Record.Fields, func(a, b string) bool {
		return record.SentDigest(a) == record.SentDigest(b)
	})
}

// asStored moves what a record lists under a Secret's stringData to data, which is where the server has put it.
func asStored(sent record.Sent, content map[string]any) record.Sent {
	if content["apiVersion"] != "v1" || content["kind"] != "Secret" {
		return sent
	}
	fields := make(record.Fields, len(sent.Fields))
	for pointer, entry := range sent.Fields {
		if key, found := strings.CutPrefix(pointer, "/stringData/"); found {
			pointer = "/data/" + key
		}
		fields[pointer] = entry
	}
	return record.Sent{Fields: fields}
}

// settled answers the commonest case without decoding the copy. Under
// [record.Keep] its content matters only once the source has changed.
func (g Goal) settled(current *object.Object, payload map[string]any, fields record.Fields) bool {
	if g.Mode != record.Keep || !g.hasSent(fields) || !g.Marks.AreOn(current) {
		return false
	}
	rec, written := g.Record, map[string]any{}
	var err error
	if rec.Sent, err = g.merger().apply(written, payload, maps.Clone(fields), rec.Sent); err != nil || len(written) > 0 {
		return false
	}
	encoded, err := rec.Encode(current.Key, record.Room(current.Annotations()))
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

// Request plans the write that gives a copy some requests, and returns the record that says so.
// They are not among the fields that were sent, so nothing restores or withdraws them.
func Request(
	current *object.Object, rec record.Record, requests record.Requests,
) (change object.Change, _ record.Record, err error) {
	rec.Requests = requests.ID
	change = current.EditMetadata(func(content map[string]any) {
		for key, value := range requests.Annotations {
			object.Annotations.MakeMap(content)[key] = value
		}
		err = stamp(content, current.Key, record.Marks{}, rec)
	})
	return change, rec, err
}

func stamp(content map[string]any, key object.Key, marks record.Marks, rec record.Record) error {
	marks.Apply(content)
	encoded, err := rec.Encode(key, record.Room((&unstructured.Unstructured{Object: content}).GetAnnotations()))
	if err == nil {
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
