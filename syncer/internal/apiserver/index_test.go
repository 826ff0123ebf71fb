package apiserver

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestIndexFindsWhatASearchWould(t *testing.T) {
	termsOf := func(obj *object.Object) []string { return strings.Split(obj.Annotation("terms"), "") }
	byName := func(a, b *object.Object) int { return a.Compare(b.Key) }
	rapid.Check(t, func(t *rapid.T) {
		x, stored := newIndex(termsOf), map[string]*object.Object{}
		for version := range 30 {
			name, terms := rapid.StringMatching("[a-d]").Draw(t, "name"), rapid.StringMatching("[xyz]{0,3}").Draw(t, "terms")
			if rapid.IntRange(0, 3).Draw(t, "step") == 0 {
				x.remove(object.Key{Name: name})
				delete(stored, name)
			} else {
				const text = `{"metadata":{"name":%q,"resourceVersion":"%d","annotations":{"terms":%q}}}`
				stored[name], _ = object.Parse(fmt.Sprintf(text, name, version, terms))
				x.put(stored[name])
			}
			for _, term := range []string{"x", "y", "z"} {
				want := slices.DeleteFunc(x.all(), func(obj *object.Object) bool { return !slices.Contains(termsOf(obj), term) })
				got := x.find(term)
				slices.SortFunc(want, byName)
				slices.SortFunc(got, byName)
				if !slices.Equal(got, want) {
					t.Fatalf("%s finds %v, want %v", term, got, want)
				}
			}
			if x.get(object.Key{Name: name}) != stored[name] || len(x.all()) != len(stored) {
				t.Fatalf("it holds %v, want %v", x.all(), stored)
			}
		}
	})
}
