package apiserver

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func versioned(t *testing.T, version int) *object.Object {
	t.Helper()
	obj, err := object.Parse(fmt.Sprintf(`{"metadata":{"name":"a","resourceVersion":"%d"}}`, version))
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestCacheNeverGoesBack(t *testing.T) {
	for name, test := range map[string]struct{ steps, want string }{
		"a late event":                       {"answer 5, event 3", "5"},
		"an answer after the deletion":       {"event 3, deletion 4, answer 3", "none"},
		"the deletion of a former namesake":  {"event 2, answer 5, deletion 3", "5"},
		"a write that overtakes a list":      {"begin 0, answer 5, list 3", "5"},
		"an answer during a restore":         {"event 3, deletion 8, break 0, answer 3", "3"},
		"a list after a restore of the data": {"event 8, answer 9, begin 0, list 3", "3"},
		"an answer during that list":         {"event 8, break 0, begin 0, answer 3, list 3", "3"},
		"a late answer between two watches":  {"event 3, deletion 8, break 0, answer 3, resume 9", "none"},
	} {
		cache := newCache(&Server{}, Query{})
		cache.strands[0].replace(nil, "1")
		for step := range strings.SplitSeq(test.steps, ", ") {
			var (
				kind    string
				version int
			)
			_, _ = fmt.Sscan(step, &kind, &version)
			map[string]func(*object.Object){
				"event": cache.strands[0].observe, "deletion": cache.strands[0].observeDeletion, "answer": cache.remember,
				"break": func(*object.Object) { cache.strands[0].breakOff() },
				"begin": func(*object.Object) { cache.strands[0].beginList() },
				"list":  func(o *object.Object) { cache.strands[0].replace([]*object.Object{o}, o.Version) },
				"resume": func(o *object.Object) {
					if !cache.strands[0].resume() {
						cache.strands[0].replace(nil, o.Version)
					}
				},
			}[kind](versioned(t, version))
		}
		got := "none"
		if obj := cache.Get(object.Key{Name: "a"}); obj != nil {
			got = obj.Version
		}
		if got != test.want {
			t.Errorf("%s: the cache has %s, want %s", name, got, test.want)
		}
	}
}

func TestCachedSecretHoldsNoValue(t *testing.T) {
	cache := newCache(&Server{}, Query{MetadataOnly: true})
	cache.strands[0].replace(nil, "1")
	secret, err := object.Parse(`{"data":{"k.1":"hunter2"},"metadata":{"name":"a","resourceVersion":"2",
		"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"hunter2"},
		"managedFields":[{"manager":"syncvisor","fieldsV1":{"f:data":{"f:k.1":{}}}}]}}`)
	if err != nil {
		t.Fatal(err)
	}
	cache.remember(secret)
	cached := cache.Get(secret.Key)
	text := fmt.Sprintf("%+v", *cached) + cached.JSON
	if strings.Contains(text, "hunter2") || strings.Contains(text, "managedFields") {
		t.Errorf("the cache holds %s", text)
	}
	if !cached.OwnsData("k.1") || cached.OwnsData("k") {
		t.Error("the cache does not know which keys are ours")
	}
}

func TestTruncatedListIsAnError(t *testing.T) {
	const list = `{"items":[{"metadata":{}},{"metadata":{}}],"metadata":{"resourceVersion":"7"}}`
	for length := range len(list) + 1 {
		page, err := decodeList(json.NewDecoder(strings.NewReader(list[:length])), func([]byte) error { return nil })
		if whole := length == len(list); (err == nil) != whole || whole && page.ResourceVersion != "7" {
			t.Errorf("%s: got %+v, %v", list[:length], page, err)
		}
	}
}

func TestSparseCacheHoldsOnlyWantedBodiesWithinEachBudget(t *testing.T) {
	cache := newCache(&Server{}, Query{Sparse: true})
	cache.handlers = []*Handler{{Wants: func(obj *object.Object) bool { return obj.Name != "unused" }}}
	cache.strands[0].replace(nil, "1")
	version := 1
	holds := func(tenant, name string, size int) bool {
		version++
		obj, _ := object.Parse(fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":"%d"},"data":"%s"}`,
			name, version, strings.Repeat("x", size)))
		obj.Tenant = tenant
		cache.strands[0].observe(obj)
		return !cache.Get(obj.Key).Partial
	}
	const half = bodyBudget / 2
	got := fmt.Sprint(holds("a", "unused", 1), holds("a", "first", half), holds("a", "second", half),
		holds("a", "small", 1), holds("b", "first", half), holds("a", "first", 1), holds("a", "second", half))
	if got != "false true false true true true true" {
		t.Errorf("got %s", got)
	}
}
