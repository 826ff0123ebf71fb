// Package kube reads, watches and writes objects of any kind, on a Kubernetes
// cluster or across the workspaces of a kcp endpoint.
//
// Objects are kept as JSON text. That takes a fifth of the memory of decoded
// maps, cannot be modified by accident, and never rounds a number.
package kube

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Key identifies an object within a resource. Cluster is empty outside kcp's endpoints.
type Key struct {
	Cluster, Namespace, Name string
}

func (k Key) String() string {
	path := k.Name
	if k.Namespace != "" {
		path = k.Namespace + "/" + k.Name
	}
	if k.Cluster != "" {
		return k.Cluster + "|" + path
	}
	return path
}

// Object is one immutable version of an API object, without its managedFields
// and its last-applied annotation.
type Object struct {
	Key

	UID     types.UID
	Version string
	// JSON is the whole object, or only its metadata if Partial is set.
	JSON    string
	Partial bool

	metadata string
	// ownedData is the set of keys under "data" that this program was the last to write.
	ownedData       string
	labelledByAgent bool
}

var lastAppliedPath = "annotations." + gjson.Escape(corev1.LastAppliedConfigAnnotation)

// Parse reads an object's JSON. With inWorkspace, its cluster is taken from kcp's annotation.
func Parse(text string, inWorkspace bool) (*Object, error) {
	found := gjson.Get(text, "metadata")
	if !found.IsObject() {
		return nil, errors.New("the object has no metadata")
	}
	o := &Object{}
	metadata, err := o.trim(found.Raw)
	if err != nil {
		return nil, fmt.Errorf("trim metadata: %w", err)
	}
	o.JSON = text[:found.Index] + metadata + text[found.Index+len(found.Raw):]
	o.metadata = o.JSON[found.Index : found.Index+len(metadata)]
	o.Namespace, o.Name = o.meta("namespace").Str, o.meta("name").Str
	o.UID, o.Version = types.UID(o.meta("uid").Str), o.meta("resourceVersion").Str
	if inWorkspace {
		o.Cluster = o.Annotation(logicalcluster.AnnotationKey)
	}
	return o, nil
}

// trim returns metadata without its bulky parts, and keeps the little that we need of managedFields.
func (o *Object) trim(metadata string) (trimmed string, err error) {
	if managed := gjson.Get(metadata, "managedFields"); managed.Exists() {
		managed.ForEach(func(_, entry gjson.Result) bool {
			manager := entry.Get("manager").Str
			if manager == FieldManager && o.ownedData == "" {
				o.ownedData = strings.Clone(entry.Get("fieldsV1.f:data").Raw) // The clone lets go of the whole text.
			}
			if manager == FieldManager || manager == "api-syncagent" {
				o.labelledByAgent = o.labelledByAgent || entry.Get("fieldsV1.f:metadata.f:labels").Exists()
			}
			return true
		})
		// Cutting out the long value first leaves little for sjson to copy.
		metadata, err = sjson.Delete(metadata[:managed.Index]+"0"+metadata[managed.Index+len(managed.Raw):], "managedFields")
	}
	if err == nil && gjson.Get(metadata, lastAppliedPath).Exists() {
		return sjson.Delete(metadata, lastAppliedPath)
	}
	return metadata, err
}

// withoutBody returns the object's metadata alone.
func (o *Object) withoutBody() *Object {
	partial, err := Parse(`{"metadata":`+o.metadata+`}`, o.Cluster != "")
	if err != nil {
		panic(err) // The metadata has been parsed before.
	}
	partial.Partial, partial.ownedData, partial.labelledByAgent = true, o.ownedData, o.labelledByAgent
	return partial
}

func (o *Object) meta(path string) gjson.Result { return gjson.Get(o.metadata, path) }

// Field returns the value at a gjson path.
func (o *Object) Field(path string) gjson.Result { return gjson.Get(o.JSON, path) }

// Label returns a label's value, or "".
func (o *Object) Label(key string) string { return member(o.meta("labels"), key) }

// Annotation returns an annotation's value, or "".
func (o *Object) Annotation(key string) string {
	return member(o.meta("annotations"), key)
}

// Labels returns a fresh map of the labels.
func (o *Object) Labels() labels.Set { return stringMap(o.meta("labels")) }

// Annotations returns a fresh map of the annotations.
func (o *Object) Annotations() map[string]string { return stringMap(o.meta("annotations")) }

// Finalizers returns a fresh list of the finalizers.
func (o *Object) Finalizers() []string {
	var finalizers []string
	for _, finalizer := range o.meta("finalizers").Array() {
		finalizers = append(finalizers, finalizer.Str)
	}
	return finalizers
}

// Generation returns metadata.generation.
func (o *Object) Generation() int64 { return o.meta("generation").Int() }

// Terminating reports whether the object has a deletion timestamp.
func (o *Object) Terminating() bool { return o.meta("deletionTimestamp").Str != "" }

// DeletedAt returns the deletion timestamp.
func (o *Object) DeletedAt() time.Time { return o.meta("deletionTimestamp").Time() }

// OwnsData reports whether this program was the last to write a key under
// "data". It shows that a Secret is unedited without reading its values.
func (o *Object) OwnsData(key string) bool {
	return gjson.Get(o.ownedData, gjson.Escape("f:"+key)).Exists()
}

// LabelledByAgent reports whether this program, or api-syncagent, wrote any of the object's labels.
func (o *Object) LabelledByAgent() bool { return o.labelledByAgent }

// Content returns a fresh decoding of the object.
func (o *Object) Content() (map[string]any, error) { return Decode(o.JSON) }

// Into decodes the object into a typed value.
func (o *Object) Into(value any) error { return json.Unmarshal([]byte(o.JSON), value) }

// Decode turns the JSON of an object into unstructured content, keeping whole numbers as int64.
func Decode(text string) (map[string]any, error) {
	var content map[string]any
	if err := json.Unmarshal([]byte(text), &content); err != nil {
		return nil, fmt.Errorf("decode object: %w", err)
	}
	return content, nil
}

// member reads a label or an annotation. Of gjson's syntax, their keys can contain only dots.
func member(object gjson.Result, key string) string {
	if !strings.Contains(object.Raw, key) {
		return ""
	}
	return object.Get(strings.ReplaceAll(key, ".", `\.`)).Str
}

func stringMap(object gjson.Result) map[string]string {
	values := map[string]string{}
	object.ForEach(func(key, value gjson.Result) bool {
		values[key.Str] = value.Str
		return true
	})
	return values
}

// compareVersions orders two resource versions of one resource. It fails for
// the few aggregated APIs whose versions are not numbers.
func compareVersions(a, b string) (order int, known bool) {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return order, err == nil
}

// newer is false if the versions have no order.
func newer(a, b string) bool {
	order, known := compareVersions(a, b)
	return known && order > 0
}

// StatusOf returns the status in an object's JSON, or nil.
func StatusOf(document string) (any, error) {
	status := gjson.Get(document, "status")
	if !status.Exists() {
		return nil, nil
	}
	content, err := Decode(`{"status":` + status.Raw + `}`)
	return content["status"], err
}
