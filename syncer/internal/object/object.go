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

	extent   Extent
	metadata string
	// ownedData is the set of keys under "data" that this program was the last to write.
	ownedData string
}

var lastAppliedPath = "annotations." + gjson.Escape(corev1.LastAppliedConfigAnnotation)

// Parse reads an object's JSON. The tenant is left for the caller, who knows the connection.
func Parse(text string) (*Object, error) {
	found := gjson.Get(text, "metadata")
	if !found.IsObject() || !gjson.Valid(text) {
		return nil, errors.New("the object is not JSON with metadata")
	}
	o := &Object{}
	metadata, err := o.trim(found.Raw)
	if err != nil {
		return nil, fmt.Errorf("trim metadata: %w", err)
	}
	o.fill(text[:found.Index], metadata, text[found.Index+len(found.Raw):])
	o.extent = Measure(o.JSON)
	return o, nil
}

// fill joins the parts into a new string, so that the object keeps no longer text alive.
func (o *Object) fill(before, metadata, after string) {
	o.JSON = before + metadata + after
	o.metadata = o.JSON[len(before) : len(before)+len(metadata)]
	// Keys and UIDs outlive the object in memos, where a substring would keep a Secret's body alive.
	detached := func(field string) string { return strings.Clone(o.meta(field).Str) }
	o.Namespace, o.Name = detached("namespace"), detached("name")
	o.UID, o.Version = types.UID(detached("uid")), detached("resourceVersion")
}

// trim returns metadata without its bulky parts, and keeps the little that we need of managedFields.
func (o *Object) trim(metadata string) (trimmed string, err error) {
	if managed := gjson.Get(metadata, "managedFields"); managed.Exists() {
		for _, entry := range managed.ForEach {
			manager := entry.Get("manager").Str
			if manager == FieldManager && o.ownedData == "" {
				o.ownedData = strings.Clone(entry.Get("fieldsV1.f:data").Raw)
			}
			if IsAgent(manager) {
				o.LabelledByAgent = o.LabelledByAgent || entry.Get("fieldsV1.f:metadata.f:labels").Exists()
				o.MadeByAgent = o.MadeByAgent || createsContent(entry.Get("fieldsV1"))
			}
		}
		// Cutting out the long value first leaves little for sjson to copy.
		shortened := metadata[:managed.Index] + "0" + metadata[managed.Index+len(managed.Raw):]
		metadata, err = sjson.Delete(shortened, "managedFields")
	}
	if err == nil && gjson.Get(metadata, lastAppliedPath).Exists() {
		return sjson.Delete(metadata, lastAppliedPath)
	}
	return metadata, err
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
	partial := &Object{Partial: true, LabelledByAgent: o.LabelledByAgent, MadeByAgent: o.MadeByAgent}
	partial.Tenant, partial.ownedData, partial.extent = o.Tenant, o.ownedData, o.extent
	partial.fill(`{"metadata":`, o.metadata, "}")
	return partial
}

func (o *Object) meta(path string) gjson.Result { return gjson.Get(o.metadata, path) }

// Field returns the value at a gjson path.
func (o *Object) Field(path string) gjson.Result { return gjson.Get(o.JSON, path) }

// Label returns a label's value, or "".
func (o *Object) Label(key string) string { return member(o.meta("labels"), key) }

// Annotation returns an annotation's value, or "".
func (o *Object) Annotation(key string) string { return member(o.meta("annotations"), key) }

// Labels returns a fresh map of the labels.
func (o *Object) Labels() labels.Set { return stringMap(o.meta("labels")) }

// Annotations returns a fresh map of the annotations.
func (o *Object) Annotations() map[string]string { return stringMap(o.meta("annotations")) }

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
func (o *Object) Terminating() bool { return o.meta("deletionTimestamp").Str != "" }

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
func member(all gjson.Result, key string) string {
	return all.Get(strings.ReplaceAll(key, ".", `\.`)).Str
}

func stringMap(all gjson.Result) map[string]string {
	values := map[string]string{}
	for key, value := range all.ForEach {
		values[key.Str] = value.Str
	}
	return values
}
