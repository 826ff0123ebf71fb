package kcp

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apisv1alpha2 "github.com/kcp-dev/sdk/apis/apis/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func fromYAML(text string) (content map[string]any) {
	utilruntime.Must(yaml.Unmarshal([]byte(text), &content))
	return content
}

func TestExportKeepsWhatOthersPutThere(t *testing.T) {
	const v1alpha1, v1alpha2 = "apiVersion: apis.kcp.io/v1alpha1\n", "apiVersion: apis.kcp.io/v1alpha2\n"
	needs := []plan.Need{
		{GroupResource: schema.GroupResource{Resource: "secrets"}},
		{GroupResource: schema.GroupResource{Group: "g", Resource: "cats"}},
	}
	for _, test := range []struct{ before, after string }{
		{
			v1alpha1 + "spec: {latestResourceSchemas: [v1.dogs.g, v1.cats.g]}",
			v1alpha1 + `spec: {latestResourceSchemas: [v2.cats.g, v1.dogs.g],
  permissionClaims: [{group: "", resource: secrets, all: true}]}`,
		},
		{
			v1alpha2 + "spec: {unknown: x, permissionClaims: [{resource: secrets, verbs: [get]}]}",
			v1alpha2 + `spec: {unknown: x, permissionClaims: [{resource: secrets, verbs: [get]}],
  resources: [{group: g, name: cats, schema: v2.cats.g, storage: {crd: {}}}]}`,
		},
	} {
		export := document(fromYAML(test.before))
		for range 2 {
			export.offer("v2.cats.g")
			export.claim(needs)
			if !object.Equal(export, fromYAML(test.after)) {
				t.Errorf("%s\nbecomes %s", test.before, object.Encode(export))
			}
		}
	}
}

func TestAgentsDoNotFightOverTheExportsSignature(t *testing.T) {
	export := document{}
	for _, step := range []struct {
		agent    string
		changing bool
		want     string
	}{{"a", false, "a"}, {"b", false, "a"}, {"b", true, "b"}} {
		export.sign(step.agent, step.changing)
		if got := object.Annotations.Map(export)[record.AgentKey]; got != step.want {
			t.Errorf("%+v: it is signed by %s", step, got)
		}
	}
}

// binding is a reader whose tenant has one APIBinding.
type binding string

func (binding) Get(object.Resource, string, string) (*object.Object, error) { return nil, nil }

func (b binding) Select(object.Resource, string, labels.Selector) ([]*object.Object, error) {
	obj, err := object.Parse(string(object.Encode(fromYAML("{" + string(b) + "}"))))
	return []*object.Object{obj}, err
}

func TestGranted(t *testing.T) {
	const (
		accepted = "spec: {permissionClaims: [{resource: secrets, state: Accepted}]}, "
		rejected = "spec: {permissionClaims: [{resource: secrets, state: Rejected}]}, "
		applied  = "status: {appliedPermissionClaims: [{resource: secrets}]}"
	)
	for reader, want := range map[binding]struct{ granted, soon bool }{
		accepted + applied: {granted: true},
		accepted:           {soon: true},
		rejected + applied: {},

		"status: {boundResources: [{resource: secrets}]}":           {granted: true},
		"status: {boundResources: [{group: g, resource: secrets}]}": {},
	} {
		err := workspace{"metadata: {}, " + reader}.Granted(object.Secrets.GroupResource())
		if (err == nil) != want.granted || failure.IsStale(err) != want.soon {
			t.Errorf("%s: got %v", reader, err)
		}
	}
}

func TestWatchesAreSuspectAroundAChangeOfSchemas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cats := schema.GroupResource{Resource: "cats"}
		e := endpoint{err: failure.ErrFilling, changed: map[schema.GroupResource]time.Time{}}
		if !e.MayOmitFields(cats) {
			t.Error("the watches are trusted before the bindings have been listed")
		}
		for _, step := range []struct {
			schemas                  string
			relist, suspect, forGood bool
		}{{"old", false, false, false}, {"old new", true, true, true}, {"new", true, true, false}} {
			var cohorts []*cohort
			for uid := range strings.FieldsSeq(step.schemas) {
				cohorts = append(cohorts, &cohort{schemas: map[schema.GroupResource]boundSchema{cats: {uid: uid}}})
			}
			outdated := e.note(cohorts, nil)
			suspect := e.MayOmitFields(cats)
			time.Sleep(suspectPeriod)
			if (len(outdated) > 0) != step.relist || suspect != step.suspect || e.MayOmitFields(cats) != step.forGood {
				t.Errorf("%+v: %v are outdated, and suspect is %t", step, outdated, suspect)
			}
		}
	})
}

func TestCorrectedIdentityDisplacesItsClaim(t *testing.T) {
	parts := schema.GroupResource{Group: "g", Resource: "parts"}
	export := document(fromYAML(`{apiVersion: apis.kcp.io/v1alpha2,
spec: {permissionClaims: [{group: g, resource: parts, identityHash: wrong, verbs: [get]}]}}`))
	_, displaced := export.claim([]plan.Need{
		{GroupResource: parts, IdentityHash: "right"}, {GroupResource: object.Secrets.GroupResource()},
	})
	want := fromYAML(`permissionClaims: [
{group: "", resource: secrets, verbs: ["*", create, delete, get, list, patch, update, watch]},
{group: g, resource: parts, identityHash: right, verbs: [get]}]`)
	if !object.Equal(export["spec"], want) || len(displaced) != 1 || displaced[0].IdentityHash != "wrong" {
		t.Errorf("it displaces %v, and becomes %s", displaced, object.Encode(export))
	}
}

func TestLimitsOfAClaim(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	for claim, want := range map[string]struct {
		holdable bool
		advice   string
	}{
		`verbs: ["*"], selector: {matchAll: true}`:       {true, "forbidden"},
		`verbs: [get, list], selector: {matchAll: true}`: {false, "forbidden"},
		`verbs: ["*"], selector: {matchLabels: {a: b}}`:  {false, "match the selector a=b"},
	} {
		accepted := object.Encode([]any{fromYAML("{resource: secrets, state: Accepted, " + claim + "}")})
		const key = apisv1alpha2.AcceptablePermissionClaimsAnnotation
		reader := binding(fmt.Sprintf("metadata: {annotations: {%s: %q}}", key, accepted))
		limits := workspace{reader}.Limits(object.Secrets.GroupResource())
		advice := limits.Explain(forbidden).Error()
		if limits.Holdable() != want.holdable || !strings.Contains(advice, want.advice) {
			t.Errorf("%s: got %+v and %s", claim, limits, advice)
		}
	}
}

func TestRemaps(t *testing.T) {
	var remaps Remaps
	for value, valid := range map[string]bool{
		"https://a=https://x": true, "https://a:1/ = https://y/base/": true,
		"https://b": false, "b=https://x": false, "https://b=http://x": false, "https://b=https://user:word@x": false,
	} {
		if err := remaps.Set(value); (err == nil) != valid {
			t.Errorf("%s: got %v", value, err)
		}
	}
	if remaps.Set("https://a=https://other") == nil {
		t.Error("one prefix has been given two meanings")
	}
	for listed, want := range map[string]string{
		"https://a:1/services": "https://y/base/services", "https://a:2/s": "https://x:2/s", "https://b/s": "https://b/s",
	} {
		if got := remaps.apply(listed); got != want {
			t.Errorf("%s: got %s", listed, got)
		}
	}
}
