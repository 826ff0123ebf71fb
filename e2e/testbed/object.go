package testbed

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// Object is a handle on an object or, without a name, on a collection.
type Object struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string

	client *Client
}

func (o Object) String() string {
	return fmt.Sprintf("%s %s/%s", o.Resource.Resource, o.Namespace, o.Name)
}

func (o Object) resource() dynamic.ResourceInterface {
	return o.client.Dynamic.Resource(o.Resource).Namespace(o.Namespace)
}

// Named returns a handle on another object of the same resource.
func (o Object) Named(namespace, name string) Object {
	o.Namespace, o.Name = namespace, name
	return o
}

// TryCreate creates an object in the handle's resource, for kinds whose plural cannot be guessed.
func (o Object) TryCreate(text string) error {
	_, err := o.resource().Create(o.client.t.Context(), Documents(o.client.t, text)[0], metav1.CreateOptions{})
	return err
}

// TryGet reads the object's JSON.
func (o Object) TryGet() (gjson.Result, error) {
	object, err := o.resource().Get(o.client.t.Context(), o.Name, metav1.GetOptions{})
	if err != nil {
		return gjson.Result{}, err
	}
	encoded, err := object.MarshalJSON()
	return gjson.ParseBytes(encoded), err
}

// Get returns the value at a gjson path, as text.
func (o Object) Get(path string) string {
	o.client.t.Helper()
	object, err := o.TryGet()
	Must(o.client.t, err)
	return object.Get(path).String()
}

// UID returns the object's UID.
func (o Object) UID() string { return o.Get("metadata.uid") }

// TryList reads the objects of the collection that match a label selector.
func (o Object) TryList(selector string) ([]gjson.Result, error) {
	list, err := o.resource().List(o.client.t.Context(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	encoded, err := list.MarshalJSON()
	return gjson.GetBytes(encoded, "items").Array(), err
}

// List is TryList that stops the test on errors.
func (o Object) List(selector string) []gjson.Result {
	o.client.t.Helper()
	items, err := o.TryList(selector)
	Must(o.client.t, err)
	return items
}

// TryPatch sends a merge patch that is written as YAML.
func (o Object) TryPatch(patch string, subresource ...string) error {
	encoded, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = o.resource().Patch(o.client.t.Context(), o.Name, types.MergePatchType, encoded, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// Patch is TryPatch that stops the test on errors.
func (o Object) Patch(format string, arguments ...any) {
	o.client.t.Helper()
	Must(o.client.t, o.TryPatch(expand(format, arguments)))
}

// SetStatus merges YAML into the status, through its subresource.
func (o Object) SetStatus(format string, arguments ...any) {
	o.client.t.Helper()
	Must(o.client.t, o.TryPatch("status: "+expand(format, arguments), "status"))
}

// JSONPatch sends a JSON Patch that is written as YAML.
func (o Object) JSONPatch(format string, arguments ...any) {
	o.client.t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(expand(format, arguments)))
	Must(o.client.t, err)
	_, err = o.resource().Patch(o.client.t.Context(), o.Name, types.JSONPatchType, encoded, metav1.PatchOptions{})
	Must(o.client.t, err)
}

// TryDelete asks for the object's deletion. It also works in a cleanup.
func (o Object) TryDelete() error {
	return o.resource().Delete(context.WithoutCancel(o.client.t.Context()), o.Name, metav1.DeleteOptions{})
}

// TryDeleteAsRead reads the object, and deletes it unless it has changed since.
func (o Object) TryDeleteAsRead() error {
	object, err := o.TryGet()
	if err != nil {
		return err
	}
	return o.resource().Delete(o.client.t.Context(), o.Name, *metav1.NewRVDeletionPrecondition(object.Get("metadata.resourceVersion").Str))
}

// Delete is TryDelete that stops the test on errors.
func (o Object) Delete() {
	o.client.t.Helper()
	Must(o.client.t, o.TryDelete())
}

// Has returns an error unless the value at a gjson path reads as want. A missing value reads as "".
func (o Object) Has(path, want string) error {
	object, err := o.TryGet()
	if err != nil {
		return err
	}
	got := object.Get(path).String()
	return Unless(got == want, "%s: %s is %q, want %q; its status is %s", o, path, got, want, object.Get("status|@ugly"))
}

// Expect fails the test unless the object has a value now.
func (o Object) Expect(path, want string) {
	o.client.t.Helper()
	Must(o.client.t, o.Has(path, want))
}

// Await waits until the object has a value.
func (o Object) Await(path, want string) {
	o.client.t.Helper()
	Eventually(o.client.t, func() error { return o.Has(path, want) })
}

// AwaitText waits until the value at a gjson path contains each of some texts.
func (o Object) AwaitText(path string, texts ...string) {
	o.client.t.Helper()
	Eventually(o.client.t, func() error {
		object, err := o.TryGet()
		for _, text := range texts {
			err = errors.Join(err, Unless(strings.Contains(object.Get(path).String(), text), "%s: %s lacks %q: %s", o, path, text, object.Get(path)))
		}
		return err
	})
}

// Gone returns an error unless the object does not exist.
func (o Object) Gone() error {
	object, err := o.TryGet()
	return Unless(apierrors.IsNotFound(err), "%s is not gone: %v %s", o, err, object.Get("metadata|@ugly"))
}

// AwaitGone waits until the object does not exist.
func (o Object) AwaitGone() {
	o.client.t.Helper()
	Eventually(o.client.t, o.Gone)
}

// Condition returns the gjson path of a condition's field.
func Condition(kind, field string) string {
	return fmt.Sprintf("status.conditions.#(type==%q).%s", kind, field)
}

// AwaitCondition waits until a condition, about the object's present generation, has a reason.
func (o Object) AwaitCondition(kind, reason string) {
	o.client.t.Helper()
	o.Await("["+Condition(kind, "reason")+","+Condition(kind, "observedGeneration")+"]", fmt.Sprintf("[%q,%s]", reason, o.Get("metadata.generation")))
}

// AwaitReady waits until a definition's present generation is in force.
func (o Object) AwaitReady() {
	o.client.t.Helper()
	o.AwaitCondition("Ready", "Ready")
}

// Events returns the reasons and messages of the events about the object.
func (o Object) Events() string {
	o.client.t.Helper()
	var text strings.Builder
	for _, event := range o.client.Object("v1", "Event", "", "").List("") {
		if event.Get("involvedObject.name").Str == o.Name && event.Get("involvedObject.namespace").Str == o.Namespace {
			fmt.Fprintf(&text, "%s %s: %s\n", event.Get("type"), event.Get("reason"), event.Get("message"))
		}
	}
	return text.String()
}

// AwaitEvent waits for an event about the object that contains a text.
func (o Object) AwaitEvent(text string) {
	o.client.t.Helper()
	Eventually(o.client.t, func() error {
		events := o.Events()
		return Unless(strings.Contains(events, text), "%s has no event with %q:\n%s", o, text, events)
	})
}
