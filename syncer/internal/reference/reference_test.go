package reference_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/reference"
)

var (
	databases = schema.GroupResource{Group: "example.com", Resource: "databases"}
	keeper    = record.NewKeeper("system", "agent", "export", databases)
)

type copies []*object.Object

func (c copies) Standing(_ object.Type, landmark string) ([]*object.Object, error) {
	other := func(obj *object.Object) bool { return record.Landmark(obj) != landmark }
	return slices.DeleteFunc(slices.Clone(c), other), nil
}

func (c copies) Get(_ object.Type, at record.Place) (*object.Object, error) {
	if i := slices.IndexFunc(c, func(obj *object.Object) bool { return record.PlaceOf(obj.Key) == at }); i >= 0 {
		return c[i], nil
	}
	return nil, nil
}

func keyOf(text string) object.Key {
	parts := strings.Split(text, "/")
	return object.Key{Tenant: parts[0], Namespace: parts[1], Name: parts[2]}
}

func copyOf(k record.Keeper, source, at string, annotations ...string) *object.Object {
	encoded, err := record.Record{Owner: k.Owner, Source: new(k.Source(keyOf(source)))}.Encode(keyOf(at), 1<<20)
	utilruntime.Must(err)
	content := object.Named(map[string]any{}, schema.GroupVersionKind{}, keyOf(at))
	record.Annotate(record.Annotation, encoded).Apply(content)
	for _, key := range annotations {
		record.Annotate(key, "set").Apply(content)
	}
	obj, err := object.Parse(string(object.Encode(content)))
	utilruntime.Must(err)
	return obj
}

func resolver() reference.Resolver {
	referent := &plan.Referent{
		Published: databases, Kind: "Database", Namespaced: true, Copies: object.Type{Namespaced: true},
	}
	earlier := func(name, copied string) record.Renaming {
		return record.Renaming{
			Definition: "databases", Source: record.Place{Namespace: "shop", Name: name},
			Copy: record.Place{Namespace: "a", Name: copied},
		}
	}
	orphaned := earlier("remembered", "pg-remembered")
	orphaned.Definition = "unknown"
	return reference.Resolver{
		References: []plan.Reference{
			{Path: object.Path{"spec", "name"}, Definition: "databases", Referent: referent},
			{Path: object.Path{"status", "name"}, Definition: "databases", Referent: referent},
			{Path: object.Path{"spec", "unknown"}, Definition: "unknown"},
			{Path: object.Path{"status", "unknown"}, Definition: "unknown"},
		},
		Keeper: keeper, Source: keyOf("a/shop/me"), Copy: keyOf("/a/my-copy"),
		Earlier: []record.Renaming{earlier("gone", "pg-gone"), earlier("replaced", "pg-theirs"), orphaned},
		Copies: copies{
			copyOf(keeper, "a/shop/main", "/a/pg-main"), copyOf(keeper, "a/blog/far", "/elsewhere/pg-far"),
			copyOf(keeper, "a/shop/moved", "/elsewhere/pg-moved"), copyOf(keeper, "b/shop/theirs", "/a/pg-theirs"),
			copyOf(keeper, "a/shop/retained", "/a/pg-retained", record.RetainedAnnotation),
			copyOf(record.NewKeeper("other", "agent", "other", databases), "a/shop/namesake", "/a/pg-namesake"),
		},
	}
}

func parse(text string) (content map[string]any) {
	utilruntime.Must(yaml.Unmarshal([]byte(text), &content))
	return content
}

func shown(value any, err error) string {
	if err != nil {
		return err.Error()
	}
	return strings.ReplaceAll(string(object.Encode(value)), `"`, "")
}

func TestDown(t *testing.T) {
	const waits = "which does not exist"
	for spec, want := range map[string]string{
		"{name: main}":                             "{name:pg-main}",
		"[{name: [main, me, '']}, {}, 1]":          "[{name:[pg-main,my-copy,]},{},1]",
		"{name: null}":                             "{name:null}",
		"{name: far, namespace: blog}":             "{name:pg-far,namespace:elsewhere}",
		"{name: gone}":                             "{name:pg-gone}",
		"{name: moved}":                            "keeps apart",
		"{name: replaced}":                         "no longer the copy",
		"{namespace: kube-system}":                 "must be a name",
		"{unknown: remembered}":                    "{unknown:pg-remembered}",
		"{name: 1}":                                "must be a name",
		"{name: [main, theirs]}":                   `the Database "theirs", ` + waits,
		"{name: pg-main}":                          waits,
		"{name: pg-far, namespace: elsewhere}":     waits,
		"{name: retained}":                         waits,
		"{name: namesake}":                         waits,
		"{unknown: main}":                          `the object "main", ` + waits,
		"{name: \"main\\0\", namespace: \"shop\"}": waits,
	} {
		payload := parse("spec: " + spec)
		_, err := resolver().Down(payload)
		if got := shown(payload["spec"], err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestEachObjectIsRecordedOnceUpToALimit(t *testing.T) {
	r, names := resolver(), []any{}
	if got, _ := r.Down(parse("spec: {name: [main, main]}")); len(got) != 1 {
		t.Errorf("got %v", got)
	}
	for i := range reference.Limit + 1 {
		r.Copies = append(r.Copies.(copies), copyOf(keeper, fmt.Sprint("a/shop/", i), fmt.Sprint("/a/", i)))
		names = append(names, fmt.Sprint(i))
	}
	if got := shown(r.Down(map[string]any{"spec": map[string]any{"name": names}})); !strings.Contains(got, "more than") {
		t.Errorf("got %.80s", got)
	}
}

func TestHome(t *testing.T) {
	for spec, want := range map[string]string{
		"{name: [me, moved, main]}": "elsewhere", "{name: far, namespace: blog}": "", "{}": "",
	} {
		if got := shown(resolver().Home(parse("spec: " + spec))); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestUp(t *testing.T) {
	for status, want := range map[string]string{
		"{name: [pg-main, pg-gone, own, 1], unknown: pg-main}": "{name:[main,gone,own,1],unknown:pg-main}",
		"{name: pg-far, namespace: elsewhere}":                 "{name:far,namespace:blog}",
		"{name: pg-namesake}":                                  "{name:pg-namesake}",
	} {
		content := parse(status)
		err := resolver().Up(content)
		if got := shown(content, err); got != want {
			t.Errorf("%s: got %s, want %s", status, got, want)
		}
	}
}

func TestRewrite(t *testing.T) {
	payload := parse("{spec: {name: a}, status: {name: a}}")
	rename := func(by plan.Reference, at record.Place) (record.Place, error) {
		return record.Place{Name: by.Definition + "-" + at.Name}, nil
	}
	err := reference.Rewrite(resolver().References, payload, rename)
	if got := shown(payload, err); got != "{spec:{name:databases-a},status:{name:a}}" {
		t.Errorf("got %s", got)
	}
}

func TestCopyThatIsOlderThanItsReferencesKeepsANameThatHasGone(t *testing.T) {
	for copied, want := range map[string]string{
		"{name: by-a-mutation}": "{name:by-a-mutation}", "{name: pg-theirs}": "no longer the copy", "{}": "does not exist",
	} {
		r, payload := resolver(), parse("spec: {name: deleted}")
		r.Earlier = r.Recall(payload, parse("spec: "+copied))
		_, err := r.Down(payload)
		if got := shown(payload["spec"], err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", copied, got)
		}
	}
}
