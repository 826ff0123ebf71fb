package record_test

import (
	"fmt"
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func TestHoldersShareOneFinalizer(t *testing.T) {
	obj := named("o", metadata("finalizers", []string{"theirs"}))
	for _, step := range []struct{ edit, finalizers, holders string }{
		{"+primary", "[theirs " + record.Finalizer + "]", ""},
		{"+primary", "[theirs " + record.Finalizer + "]", ""},
		{"+gadgets", "[theirs " + record.Finalizer + "]", "gadgets,primary"},
		{"-primary", "[theirs " + record.Finalizer + "]", "gadgets"},
		{"-gadgets", "[theirs]", ""},
	} {
		holder := step.edit[1:]
		holds := record.HoldsOn(obj, record.Primary).Without(holder)
		if step.edit[0] == '+' {
			holds = holds.With(holder)
		}
		before := obj
		obj = named("o", func(content map[string]any) {
			maps.Copy(content, before.Content())
			holds.Change(before).Apply(content)
		})
		if fmt.Sprint(obj.Finalizers()) != step.finalizers || obj.Annotation(record.HoldersAnnotation) != step.holders ||
			record.HoldsOn(obj, record.Primary).Has(holder) != (step.edit[0] == '+') {
			t.Errorf("%s leaves %s", step.edit, obj.JSON)
		}
	}
}

func TestPayloadLetsNoTenantForgeAMark(t *testing.T) {
	content, _ := object.Decode(`{"apiVersion":"v1","kind":"K","spec":1,"status":2,"metadata":{
		"name":"n","generateName":"n-","finalizers":["f"],"labels":{"team":"x","syncagent.kcp.io/agent-name":"x"},
		"annotations":{"tenancy":"x","syncagent.kcp.io/paused":"true","related-resources.syncagent.kcp.io/a.0":"x",
		"kubectl.kubernetes.io/last-applied-configuration":"x"}}}`)
	payload := record.Reserved(func(key string) bool { return key == "tenancy" }).Payload(content)
	if got := string(object.Encode(payload)); got != `{"metadata":{"generateName":"n-","labels":{"team":"x"}},"spec":1}` {
		t.Errorf("the payload is %s", got)
	}
}

func TestSecretsFieldsAreListedWithoutDigests(t *testing.T) {
	fields, err := record.Describe(map[string]any{"data": map[string]any{"password": "hunter2"}}, record.Follow)
	if err != nil || !maps.Equal(fields, record.Fields{"/data/password": ""}) {
		t.Errorf("got %v, %v", fields, err)
	}
}

func TestMarksAreOnOnlyIfEveryOneIs(t *testing.T) {
	selector, _ := labels.Parse(record.Selector(sourceKey))
	marked := named("c", marks.Apply)
	if !marks.AreOn(marked) || !selector.Matches(marked.Labels()) {
		t.Errorf("the marks are not found on %s", marked.JSON)
	}
	retained := named("c", marks.Apply, record.Annotate(record.RetainedAnnotation, "t").Apply)
	for _, obj := range []*object.Object{named("c"), retained} {
		if marks.AreOn(obj) {
			t.Errorf("the marks are found on %s", obj.JSON)
		}
	}
}

func TestOnlyTruePauses(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "false": false, "": false} {
		if record.Paused(named("c", record.Annotate(record.PausedAnnotation, value).Apply)) != want {
			t.Errorf("%q: want %t", value, want)
		}
	}
}
