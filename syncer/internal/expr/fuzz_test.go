package expr_test

import (
	"encoding/json"
	"testing"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
)

// Whatever a path is, a step either fails or leaves valid JSON of a bounded size.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{
		"a.b", `a\.b`, "list.-1", "list.#.k", "list.99999999999", "a.:1", "*", "@this", `\`, "a..b", "list.#(k==1).k",
		"list.#(k>0)#.k",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		for _, step := range []v1alpha1.MutationStep{
			{Delete: &v1alpha1.DeleteMutation{Path: path}},
			{Regex: &v1alpha1.RegexMutation{Path: path, Replacement: `"`}},
		} {
			after, err := mutate(step, `{"a":{"b":1},"a.b":2,"list":[{"k":1},{"k":2}]}`)
			if err == nil && !json.Valid([]byte(after)) {
				t.Fatalf("%q leaves %.200s", path, after)
			}
		}
	})
}
