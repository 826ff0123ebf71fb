// Package object holds API objects as values: their keys, the paths into them,
// and the differences between them. It does no I/O.
//
// Objects are kept as JSON text. That takes a fifth of the memory of decoded
// maps, cannot be modified by accident, and never rounds a number.
package object

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// FieldManager names this program in managedFields.
const FieldManager = "syncvisor"

// IsAgent reports whether a name in managedFields is this program's, or api-syncagent's.
func IsAgent(manager string) bool { return manager == FieldManager || manager == "api-syncagent" }

// Key identifies an object within a resource. Tenant is empty in the service cluster.
type Key struct{ Tenant, Namespace, Name string }

func (k Key) String() string {
	path := k.Name
	if k.Namespace != "" {
		path = k.Namespace + "/" + k.Name
	}
	if k.Tenant != "" {
		return k.Tenant + "|" + path
	}
	return path
}

// Compare orders keys by their text.
func (k Key) Compare(other Key) int { return strings.Compare(k.String(), other.String()) }

// Object is one immutable version of an API object, without its managedFields and its last-applied annotation.
type Object struct {
	Key

	UID     types.UID
	Version string
	// JSON is the whole object, or only its metadata if Partial is set.
	JSON    string
	Partial bool
	// LabelledByAgent is set if this program, or api-syncagent, wrote any of the object's labels.
	LabelledByAgent bool
	// MadeByAgent is set if either of them created a part of its content, rather than edited one.
	MadeByAgent bool

	terminating bool
	extent      Extent
	// These are the parts of JSON that are read most.
	metadata, labels, annotations span
	// ownedData is the set of keys under "data" that this program was the last to write.
	ownedData string
}

// A span is a part of an object's text. It takes half the memory of a substring.
type span struct{ from, to int32 }

func spanAt(from, length int) span {
	return span{int32(from), int32(from + length)} //nolint:gosec // No server stores gigabytes.
}

func (o *Object) text(part span) string { return o.JSON[part.from:part.to] }

var lastAppliedPath = gjson.Escape(corev1.LastAppliedConfigAnnotation)

// Parse reads an object's JSON. The tenant is left for the caller, who knows the connection.
func Parse(text string) (*Object, error) {
	text = strings.Trim(text, " \t\r\n") // An answer ends in a newline, and must equal the same object from a watch.
	found := gjson.Get(text, "metadata")
	if !found.IsObject() || !gjson.Valid(text) {
		return nil, errors.New("the object is not JSON with metadata")
	}
	o := &Object{}
	o.fill(text[:found.Index], found.Raw, text[found.Index+len(found.Raw):])
	o.extent = Measure(o.JSON)
	return o, nil
}

// fill joins the parts into a new string, so that the object keeps no longer text alive.
func (o *Object) fill(before, metadata, after string) {
	parts, size := append(make([]string, 0, 64), before, "{"), len(before)+1
	for key, value := range gjson.Parse(metadata).ForEach {
		if size > len(before)+1 && key.Str != "managedFields" {
			parts, size = append(parts, ","), size+1
		}
		// Keys and UIDs outlive the object in memos, where a substring would keep a Secret's body alive.
		switch at := size + len(key.Raw) + 1; key.Str {
		case "namespace":
			o.Namespace = strings.Clone(value.Str)
		case "name":
			o.Name = strings.Clone(value.Str)
		case "uid":
			o.UID = types.UID(strings.Clone(value.Str))
		case "resourceVersion":
			o.Version = strings.Clone(value.Str)
		case "deletionTimestamp":
			o.terminating = value.Str != ""
		case "labels":
			o.labels = spanAt(at, len(value.Raw))
		case "annotations":
			if value.Get(lastAppliedPath).Exists() {
				value.Raw, _ = sjson.Delete(value.Raw, lastAppliedPath) // Only the path could be at fault.
			}
			o.annotations = spanAt(at, len(value.Raw))
		case "managedFields":
			o.noteManagers(value)
			continue
		}
		parts, size = append(parts, key.Raw, ":", value.Raw), size+len(key.Raw)+1+len(value.Raw)
	}
	o.JSON, o.metadata = strings.Join(append(parts, "}", after), ""), spanAt(len(before), size+1-len(before))
}

func (o *Object) noteManagers(managedFields gjson.Result) {
	for _, entry := range managedFields.ForEach {
		manager := entry.Get("manager").Str
		if !IsAgent(manager) {
			continue
		}
		fields := entry.Get("fieldsV1")
		if manager == FieldManager && o.ownedData == "" {
			o.ownedData = strings.Clone(fields.Get("f:data").Raw)
		}
		o.LabelledByAgent = o.LabelledByAgent || fields.Get("f:metadata.f:labels").Exists()
		o.MadeByAgent = o.MadeByAgent || createsContent(fields)
	}
}

// createsContent goes by the key ".", which managedFields gives to the creator of a map.
func createsContent(fields gjson.Result) bool {
	for key, value := range fields.ForEach {
		if key.Str == "f:type" || key.Str != "f:metadata" && key.Str != "f:status" && value.Get(`\.`).Exists() {
			return true
		}
	}
	return false
}

// WithoutBody returns the object's metadata alone.
func (o *Object) WithoutBody() *Object {
	partial := &Object{extent: o.extent}
	partial.inherit(o)
	partial.Partial = true
	partial.fill(`{"metadata":`, o.text(o.metadata), "}")
	return partial
}

// inherit takes what no text says.
func (o *Object) inherit(from *Object) {
	o.Tenant, o.Partial = from.Tenant, from.Partial
	o.LabelledByAgent, o.MadeByAgent, o.ownedData = from.LabelledByAgent, from.MadeByAgent, from.ownedData
}

func (o *Object) meta(path string) gjson.Result { return gjson.Get(o.text(o.metadata), path) }

// Field returns the value at a gjson path.
func (o *Object) Field(path string) gjson.Result { return gjson.Get(o.JSON, path) }

// Label returns a label's value, or "".
func (o *Object) Label(key string) string { return member(o.text(o.labels), key) }

// Annotation returns an annotation's value, or "".
func (o *Object) Annotation(key string) string { return member(o.text(o.annotations), key) }

// Labels returns a fresh map of the labels.
func (o *Object) Labels() labels.Set { return stringMap(o.text(o.labels)) }

// Annotations returns a fresh map of the annotations.
func (o *Object) Annotations() map[string]string { return stringMap(o.text(o.annotations)) }

// MarkedLike reports whether two objects have the very same text for their labels and annotations.
func (o *Object) MarkedLike(other *Object) bool {
	return o.text(o.labels) == other.text(other.labels) && o.text(o.annotations) == other.text(other.annotations)
}

// Finalizers returns a fresh list of the finalizers.
func (o *Object) Finalizers() (finalizers []string) {
	for _, finalizer := range o.meta("finalizers").Array() {
		finalizers = append(finalizers, finalizer.Str)
	}
	return finalizers
}

// Generation returns metadata.generation.
func (o *Object) Generation() int64 { return o.meta("generation").Int() }

// Terminating reports whether the object has a deletion timestamp.
func (o *Object) Terminating() bool { return o.terminating }

// CreatedAt returns the creation timestamp.
func (o *Object) CreatedAt() time.Time { return o.meta("creationTimestamp").Time() }

// DeletedAt returns the deletion timestamp.
func (o *Object) DeletedAt() time.Time { return o.meta("deletionTimestamp").Time() }

// OwnsData reports whether this program was the last to write a key under
// "data". It shows that a Secret is unedited without reading its values.
func (o *Object) OwnsData(key string) bool {
	return gjson.Get(o.ownedData, gjson.Escape("f:"+key)).Exists()
}

// Size returns the bytes of text that the object keeps.
func (o *Object) Size() int { return len(o.JSON) + len(o.ownedData) }

// Content returns a fresh decoding of the object.
func (o *Object) Content() map[string]any { return mustDecode(o.JSON) }

// Status returns a fresh decoding of the status, or nil.
func (o *Object) Status() any {
	return mustDecode(`{"status":` + cmp.Or(o.Field("status").Raw, "null") + "}")["status"]
}

// Into decodes the object into a typed value.
func (o *Object) Into(value any) error { return utiljson.Unmarshal([]byte(o.JSON), value) }

// Decode turns the JSON of an object into unstructured content, keeping whole numbers as int64.
func Decode(text string) (content map[string]any, err error) {
	if err := utiljson.Unmarshal([]byte(text), &content); err != nil {
		return nil, fmt.Errorf("decode object: %w", err)
	}
	return content, nil
}

// mustDecode is for text that [Parse] has accepted.
func mustDecode(text string) map[string]any {
	content, err := Decode(text)
	if err != nil {
		panic(err) // Carrying on with no content would empty a copy.
	}
	return content
}

// Named is [CopyMaps] with the kind, namespace and name of an object.
func Named(content map[string]any, kind schema.GroupVersionKind, key Key) map[string]any {
	named := unstructured.Unstructured{Object: CopyMaps(content)}
	named.SetGroupVersionKind(kind)
	named.SetNamespace(key.Namespace)
	named.SetName(key.Name)
	return named.Object
}

// member reads a label or an annotation. Of gjson's syntax, their keys can contain only dots.
func member(all, key string) string {
	if !strings.Contains(all, key) && !strings.Contains(all, `\u`) && !strings.Contains(all, `\/`) {
		return ""
	}
	return gjson.Get(all, strings.ReplaceAll(key, ".", `\.`)).Str
}

func stringMap(all string) map[string]string {
	values := map[string]string{}
	for key, value := range gjson.Parse(all).ForEach {
		values[key.Str] = value.Str
	}
	return values
}
