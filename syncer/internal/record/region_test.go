package record_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func TestStampHoldsForOneHeldSource(t *testing.T) {
	source := func(uid, finalizer, stamp string) *object.Object {
		obj, err := object.Parse(fmt.Sprintf(`{"metadata":{"name":"a","uid":%q,"finalizers":[%q],"annotations":{%q:%q}}}`,
			uid, finalizer, record.RegionAnnotation, stamp))
		if err != nil {
			t.Fatal(err)
		}
		return obj
	}
	within := func(agent string, cluster types.UID, definition string) record.Keeper {
		return record.NewKeeper("system", agent, "", schema.GroupResource{}).
			Within(cluster, record.Region{Definition: definition, Filtered: true})
	}
	region := within("agent", "eu", "d").Region
	stamp := region.Stamp(source("1", "", ""))
	if got, stamped := record.RegionOf(source("1", record.Finalizer, stamp)); !stamped || got != region {
		t.Errorf("got %v", got)
	}
	for name, obj := range map[string]*object.Object{
		"another object": source("2", record.Finalizer, stamp), "released": source("1", "other", stamp),
		"no filter": source("1", record.Finalizer, record.Region{Agent: "agent"}.Stamp(source("1", "", ""))),
	} {
		if _, stamped := record.RegionOf(obj); stamped {
			t.Errorf("%s is stamped", name)
		}
	}
	for here, want := range map[record.Keeper]string{
		within("moved", "eu", "d"): "", within("agent", "eu", "anew"): "",
		within("agent", "us", "other"): "agent", within("beside", "eu", "other"): "agent",
	} {
		if got := here.Elsewhere(source("1", record.Finalizer, stamp)); got != want || here.Elsewhere(nil) != "" {
			t.Errorf("%v: got %q", here, got)
		}
	}
}

func TestOnlyALivingCopyIsALandmarkAndEveryOneCounts(t *testing.T) {
	k := record.NewKeeper("system", "agent", "export", schema.GroupResource{}).Of(schema.GroupResource{Resource: "a"})
	source, index := k.Source(object.Key{Tenant: "t", Name: "db"}), record.Listed{}
	for metadata, want := range map[string]string{
		`"uid":"1"`: source.Landmark(), `"deletionTimestamp":"2030-01-01T00:00:00Z"`: "",
	} {
		rec, _ := record.Record{Owner: k.Owner, Source: &source}.Encode(object.Key{Name: "a"}, 1<<10)
		obj, err := object.Parse(fmt.Sprintf(`{"metadata":{"name":"a",%s,"annotations":{%q:%q}}}`,
			metadata, record.Annotation, rec))
		if got := record.Landmark(obj); got != want || err != nil {
			t.Errorf("%s: got %q, %v", metadata, got, err)
		}
		index.Add(obj)
	}
	if own, others := len(k.CandidatesOf("t", index)), len(k.CandidatesOf("other", index)); own != 2 || others != 0 {
		t.Errorf("the tenant has %d copies, and another %d", own, others)
	}
}

func TestMembersThatAProductAddsKeepTheFormat(t *testing.T) {
	rec := record.Record{
		References: []record.Renaming{{Definition: "d", Copy: record.PlaceOf(object.Key{Name: "c"})}},
		Amounts:    map[string]string{"q": "1Gi"}, Requests: "r", Fixed: map[string]string{"spec.a": "x"},
	}
	encoded, _ := rec.Encode(object.Key{}, 1<<10)
	got, err := record.Decode(encoded, object.Key{})
	rec.Format, rec.Self = 1, got.Self
	if err != nil || !object.Equal(got, rec) {
		t.Errorf("%s opens as %+v, %v", encoded, got, err)
	}
}

func TestDamagedRequestsAreNone(t *testing.T) {
	for text, want := range map[string]string{`{"id":"1"}`: "1", `{"id":"1","annotations":2}`: "", "": ""} {
		obj, _ := object.Parse(fmt.Sprintf(`{"metadata":{"name":"a","annotations":{%q:%q}}}`,
			record.RequestsAnnotation, text))
		if got := record.RequestsOn(obj).ID; got != want {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
