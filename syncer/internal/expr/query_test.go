package expr_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
)

func TestQueries(t *testing.T) {
	const document = `{"a":{"b.c":" x "},"list":[{"k":1},{"k":2}]}`
	for text, want := range map[string]string{
		`a.b\.c`: "[x]", "list.#.k": "[1 2]", "list.k": "[1 2]", "list.1.k": "[2]", "none": "[]",
		"": "is empty", ".a": "starts with a field name", "a.": "does not end with a dot", "list.100000": "five digits",
	} {
		query, err := expr.CompileQuery(text)
		if got := fmt.Sprint(query.Strings(document), err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestQueryNamesAField(t *testing.T) {
	for query, want := range map[expr.Query]string{
		`a.b\.c.:1`:           "[a b.c 1] true",
		`a.#(k=="x").b`:       "[a # b] true",
		`a.#[k=="x"]#.b`:      "[a # b] true",
		`a.#(k=="x).y").b`:    "[a # b] true",
		`a.#(l.#(==1).k)#.b`:  "[a # b] true",
		`a.#(k=="\"").b`:      "[a # b] true",
		`a.\#(k).b`:           "[a #(k) b] true",
		`a.#(k=="x"`:          "[a] false",
		`a.#(k=="x")|@values`: "[a] false",
	} {
		if path, whole := query.Path(); fmt.Sprint([]string(path), whole) != want {
			t.Errorf("%s: got %q and %t, want %s", query, []string(path), whole, want)
		}
	}
}

func TestDeletionWritesNoField(t *testing.T) {
	steps := []v1alpha1.MutationStep{
		{Delete: &v1alpha1.DeleteMutation{Path: "a"}}, {Regex: &v1alpha1.RegexMutation{Path: `b.c\.d`}},
	}
	written := expr.CompileMutation(steps, field.NewPath("steps"), &expr.Faults{}).Written()
	if got := fmt.Sprintf("%q", written); got != `["b.c.d"]` || len(written[0]) != 2 {
		t.Errorf("the steps write %s", got)
	}
}

func TestStepLeavesAMissingListMissing(t *testing.T) {
	steps := []v1alpha1.MutationStep{{Regex: &v1alpha1.RegexMutation{Path: "a.b.c", Replacement: "x"}}}
	mutation := expr.CompileMutation(steps, field.NewPath("steps"), &expr.Faults{})
	mutation.Bind(func(expr.Target) []int { return []int{1, 2} })
	for document, want := range map[string]string{
		`{}`: `{}`, `{"a":[{"b":[{}]},{},7]}`: `{"a":[{"b":[{"c":"x"}]},{},7]}`,
		`{"a":[[{"b":[{}]}]]}`: `{"a":[[{"b":[{"c":"x"}]}]]}`,
	} {
		if got, err := mutation.Apply(t.Context(), document, expr.Scope{}); got != want {
			t.Errorf("%s: got %s and %v, want %s", document, got, err, want)
		}
	}
}

func TestValidationRules(t *testing.T) {
	for rule, want := range map[string]string{
		"has(self.a) != has(self.b)": "true <nil>", "self.a > 1": "false <nil>",
		"self.b": "false no such key", "(": "false 1:2",
	} {
		if got := fmt.Sprint(expr.Holds(rule, map[string]any{"a": 1})); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", rule, got, want)
		}
	}
}

func TestWhatCELYieldsIsStoredAsJSON(t *testing.T) {
	for expression, want := range map[string]string{
		"null": `{"a":null}`, `b"hi"`: `{"a":"aGk="}`, `duration("1m")`: `{"a":"60s"}`,
		"value.k / 2.0": `{"a":0.5}`, "[type(1)]": "cannot be stored",
	} {
		step := v1alpha1.MutationStep{CEL: &v1alpha1.CELMutation{Path: "a", Expression: expression}}
		if got := fmt.Sprint(mutate(step, `{"a":{"k":1}}`)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}
