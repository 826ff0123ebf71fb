package expr_test

import (
	"context"
	stdjson "encoding/json"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func init() { _ = flag.Set("rapid.seed", "1") } // The command line can still choose another.

func mutate(step v1alpha1.MutationStep, document string) (string, error) {
	var faults expr.Faults
	mutation := expr.CompileMutation([]v1alpha1.MutationStep{step}, field.NewPath("steps"), &faults)
	if err := faults.List.ToAggregate(); err != nil {
		return "", err
	}
	return mutation.Apply(context.Background(), document, expr.Scope{
		Other: `{"side":"other"}`, Tenant: expr.Tenant{ClusterName: "abc"},
		Related: map[string]stdjson.RawMessage{"lb": []byte(`{"ip":"1.2.3.4"}`)},
	})
}

func TestMutations(t *testing.T) {
	withoutClock(t, func(t *testing.T) {
		for _, test := range []struct{ step, before, after, fails string }{
			{`delete: {path: a.0}`, `{"a":[1,2]}`, `{"a":[2]}`, ""},
			{`delete: {path: x.y}`, `{"a":1}`, `{"a":1}`, ""},
			{`{delete: {path: a}, regex: {path: b, replacement: x}}`, `{"a":1}`, `{}`, ""},
			{`regex: {path: a, pattern: '(\d)', replacement: '$1$1'}`, `{"a":12}`, `{"a":"1122"}`, ""},
			{`regex: {path: a.-1, replacement: $1}`, `{"a":[1]}`, `{"a":[1,"$1"]}`, ""},
			{`regex: {path: 'x.y\.z', pattern: ^$, replacement: new}`, `{}`, `{"x":{"y.z":"new"}}`, ""},
			{`template: {path: a, template: ' {{ .Value.Int | add1 }} {{ .RemoteObject.side }}{{ .LocalObject.none }} '}`,
				`{"a":1}`, `{"a":"2 other"}`, ""},
			{`template: {path: a, template: '{{ .Value.String }}'}`, `{"a":"<no value>+"}`, `{"a":"\u003cno value\u003e+"}`, ""},
			{`cel: {path: a, expression: value * 2.0}`, `{"a":21}`, `{"a":42}`, ""},
			{`cel: {path: a, expression: value + 1}`, `{"a":41}`, `{"a":42}`, ""},
			{`cel: {path: a, expression: value}`, `{"a":[9223372036854775807,0.5]}`, `{"a":[9223372036854775807,0.5]}`, ""},
			{`cel: {path: a, expression: 'value == null ? {"k": [other.side, true]} : {}'}`,
				`{}`, `{"a":{"k":["other",true]}}`, ""},
			{`regex: {path: x.y, pattern: ^(.+)$, replacement: pg-$1}`, `{}`, `{}`, ""},
			{`template: {path: x.y, template: '{{ .Value.String }}'}`, `{}`, `{}`, ""},
			{`cel: {path: x.y, expression: value}`, `{}`, `{}`, ""},
			{`cel: {path: a, expression: 'null'}`, `{}`, `{"a":null}`, ""},
			{`regex: {path: a}`, `{}`, `{"a":""}`, ""},
			{`template: {path: a, template: ''}`, `{}`, `{"a":""}`, ""},
			{`regex: {path: a, pattern: x}`, `{"a":"x"}`, `{"a":""}`, ""},
			{`{when: value > 1, delete: {path: a}}`, `{"a":2}`, `{}`, ""},
			{`{when: has(self.b), cel: {path: a, expression: self.b}}`, `{"a":1}`, `{"a":1}`, ""},
			{`{when: value, delete: {path: a}}`, `{"a":1}`, "", "steps[0].when: it must yield true or false"},
			{`{when: '1', delete: {path: a}}`, `{}`, "", "steps[0].when"},
			{`cel: {path: a, expression: 'value.map(k, k) + self.a.filter(k, k > "c")'}`,
				`{"a":{"e":0,"b":0,"d":0,"a":0,"c":0}}`, `{"a":["a","b","c","d","e","d","e"]}`, ""},
			{`cel: {path: a, expression: '{"k": 0, 10: 0, 9: 0, true: 0}.map(k, k != "", k)'}`,
				`{}`, `{"a":[true,9,10,"k"]}`, ""},
			{`cel: {path: a, expression: '{1: 2}'}`, `{}`, "", "keys must be strings"},
			{`cel: {path: a, expression: self.missing}`, `{}`, "", "steps[0].cel: no such key"},
			{`cel: {path: a, expression: 'value.map(x, value.map(y, value.map(z, x)))'}`,
				`{"a":[` + strings.Repeat("0,", 200) + `0]}`, "", "cost limit"},
			{`cel: {path: a, expression: 'value.map(x, self.s + self.s).size()'}`,
				`{"s":"` + strings.Repeat("s", 500_000) + `","a":[` + strings.Repeat("0,", 5000) + `0]}`, "", "cost limit"},
			{`regex: {path: a, pattern: ., replacement: ` + strings.Repeat("x", 1000) + `}`,
				`{"a":"` + strings.Repeat("s", 500_000) + `"}`, "", "could grow past"},
			{`cel: {path: a, expression: unknown}`, `{}`, "", "steps[0].cel.expression"},
			{`delete: {path: "a.#(b==1).c"}`, `{}`, "", "steps[0].delete.path"},
			{`regex: {path: "a.#(b==1).c", replacement: x}`, `{"a":[{"b":2,"c":0},{"b":1,"c":0}]}`,
				`{"a":[{"b":2,"c":0},{"b":1,"c":"x"}]}`, ""},
			{`regex: {path: "a.#(b==1)#.c", replacement: x}`, `{"a":[{"b":1,"c":0},{"b":1},{"b":2,"c":0},{"b":1,"c":0}]}`,
				`{"a":[{"b":1,"c":"x"},{"b":1},{"b":2,"c":0},{"b":1,"c":"x"}]}`, ""},
			{`regex: {path: "a.#(b==1)#.c", replacement: x}`, `{"a":[{"b":2}]}`, `{"a":[{"b":2}]}`, ""},
			{`regex: {path: "a.#(b==1)#.c", pattern: old, replacement: new}`,
				`{"a":[{"b":1,"c":"old1"},{"b":2,"c":"old2"},{"b":1,"c":"old3"}]}`,
				`{"a":[{"b":1,"c":"new1"},{"b":2,"c":"old2"},{"b":1,"c":"new3"}]}`, ""},
			{`{when: value > 1, cel: {path: "a.#(>0)#", expression: "[value]"}}`, `{"a":[0,1,2]}`, `{"a":[0,1,[2]]}`, ""},
			{`cel: {path: "a.#(b==1)#.c", expression: value + 1}`, `{"a":[{"b":1}]}`, `{"a":[{"b":1}]}`, ""},
			{`cel: {path: "a.#(b==1)#.c", expression: value + 1}`, `{}`, `{}`, ""},
			{`cel: {path: "a.#(b==1).c", expression: value + 1}`, `{"a":[{"b":2}]}`, `{"a":[{"b":2}]}`, ""},
			{`cel: {path: "a.#(b==1).c", expression: "'x'"}`, `{"a":[{"b":1,"c":[]}]}`, `{"a":[{"b":1,"c":"x"}]}`, ""},
			{`cel: {path: "a.#(b==1).c", expression: "'x'"}`, `{"a":[{"b":1,"c":null}]}`, `{"a":[{"b":1,"c":"x"}]}`, ""},
			{`cel: {path: "a.#(>0)#", expression: self.s}`,
				`{"s":"` + strings.Repeat("s", 500_000) + `","a":[` + strings.Repeat("1,", 50) + `1]}`, "", "grows past"},
			// The value of the first key stands as far into the object as v does into its item.
			{`regex: {path: "spec.a.#(b==1).l.#.v", replacement: x}`,
				`{"ppppppppppppp":1,"spec":{"a":[{"b":1,"l":[{"v":1}]}]}}`, "", "cannot be written"},
			// The list of each item's matches reads like the item itself.
			{`regex: {path: "a.#(0)#.#(==1)#", replacement: x}`, `{"a":[[1],[1]]}`, "", "cannot be written"},
			{`regex: {path: "a.#[0]#.#[==1]#", replacement: x}`, `{"a":[[1],[1]]}`, "", "cannot be written"},
			{`regex: {path: 'a.#(l.#(==1)#|#>1)#.v', replacement: x}`, `{"a":[{"v":1,"l":[1,1]},{"v":1,"l":[]}]}`,
				`{"a":[{"v":"x","l":[1,1]},{"v":1,"l":[]}]}`, ""},
			{`regex: {path: 'a.#(k=="\").#.")#.v', replacement: x}`, `{"a":[{"v":1,"k":"\").#."},{"v":2}]}`,
				`{"a":[{"v":"x","k":"\").#."},{"v":2}]}`, ""},
			{`cel: {path: "a.#.#(n==1)#.v", expression: value + 1}`, `{"a":[[{"n":2,"v":1}],[{"n":1,"v":1}]]}`,
				`{"a":[[{"n":2,"v":1}],[{"n":1,"v":2}]]}`, ""},
			{`cel: {path: "a.#[b==1].c", expression: value + 1}`, `{"a":[{"b":2}]}`, `{"a":[{"b":2}]}`, ""},
			{`regex: {path: "a.#(b==1)#.l.#(>1)", replacement: x}`, `{"a":[{"b":1,"l":[1,2]},{"b":1,"l":[3]}]}`,
				`{"a":[{"b":1,"l":[1,"x"]},{"b":1,"l":["x"]}]}`, ""},
			{`regex: {path: "*.#.!1234567890", replacement: x}`, `{"a":[{"b":1},{"b":2}]}`, "", "cannot be written"},
		} {
			var step v1alpha1.MutationStep
			if err := yaml.UnmarshalStrict([]byte(test.step), &step); err != nil {
				t.Fatal(err)
			}
			after, err := mutate(step, test.before)
			if after != test.after || (err != nil) != (test.fails != "") || !strings.Contains(fmt.Sprint(err), test.fails) {
				t.Errorf("%.80s: got %.80s, %v; want %s, %q", test.step, after, err, test.after, test.fails)
			}
		}
	})
}

func TestMutationChangesNothingOutsideItsPath(t *testing.T) {
	keys := rapid.SampledFrom([]string{"a", "b", "c.d", "e*", "é/@"})
	values := rapid.SampledFrom([]any{nil, "x", `"<&\`, int64(1<<62 + 1), 0.5, []any{nil, "y"}})
	rapid.Check(t, func(t *rapid.T) {
		before := map[string]any{}
		for range rapid.IntRange(0, 8).Draw(t, "fields") {
			parent := object.Path(rapid.SliceOfN(keys, 0, 2).Draw(t, "parent"))
			parent.MakeMap(before)[keys.Draw(t, "key")] = values.Draw(t, "value")
		}
		parent, key := rapid.SliceOfN(keys, 0, 2).Draw(t, "target's parent"), keys.Draw(t, "target")
		object.Path(parent).MakeMap(before)
		var escaped []string
		for _, part := range append(parent, key) {
			escaped = append(escaped, gjson.Escape(part))
		}
		path := strings.Join(escaped, ".")
		step := rapid.SampledFrom([]v1alpha1.MutationStep{
			{Delete: &v1alpha1.DeleteMutation{Path: path}},
			{Regex: &v1alpha1.RegexMutation{Path: path, Pattern: "^", Replacement: `"}`}},
			{Template: &v1alpha1.TemplateMutation{Path: path, Template: `{{ $_ := set .LocalObject "a" 1 }}{{ .Value.Raw }}!`}},
			{CEL: &v1alpha1.CELMutation{Path: path, Expression: "[value, self]"}},
		}).Draw(t, "step")

		document, _ := json.Marshal(before)
		mutated, err := mutate(step, string(document))
		if err != nil {
			t.Fatal(err)
		}
		after, err := object.Decode(mutated)
		if _, found := object.Path(parent).Map(after)[key]; err != nil || found != (step.Delete == nil) {
			t.Fatalf("the target is wrong in %s: %v", mutated, err)
		}
		delete(object.Path(parent).MakeMap(before), key)
		delete(object.Path(parent).MakeMap(after), key)
		if diff := cmp.Diff(before, after); diff != "" {
			t.Fatalf("more than %s changed:\n%s", path, diff)
		}
	})
}

func render(text string, value any) (string, error) {
	template, err := expr.CompileTemplate(text, expr.MissingFails, "V")
	if err != nil {
		return "", err
	}
	return template.Render(context.Background(), struct{ V any }{value})
}

func TestTemplates(t *testing.T) {
	content := map[string]any{"b": "x", "a": int64(1), "c": nil}
	for text, want := range map[string]string{
		`{{ sha3short "default" }} {{ sha3short "default" 4 }}`:                   "2747cabbb481a433679f 2747",
		`{{ sha3short "" 99 | len }} {{ shortHash "default" }}`:                   "64 7505d64a54e061b7acd5",
		`{{ .V.missing | default "fallback" }}`:                                   "fallback",
		`{{ keys .V }}{{ values .V | len }}`:                                      "[a b c]3",
		`{{ range $k, $v := .V }}{{ $k }}{{ end }}{{ with .V }}{{ .b }}{{ end }}`: "abcx",
		`{{ printf "%03d-%s" .V.a .V.b }} {{ until 3 }} {{ seq 2 }}`:              "001-x [0 1 2] 1 2",
		`{{ dateInZone "2006" 0 "UTC" }}`:                                         "1970",
	} {
		if got, err := render(text, content); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{`{{ .V.missing }}`, `x{{ .V.missing.deeper }}`, `{{ .V.c }}`} {
		if _, err := render(text, content); !errors.Is(err, failure.ErrMissingKey) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestTemplatesThatAreRefused(t *testing.T) {
	for _, function := range strings.Fields(`env expandenv getHostByName now ago randAlpha randInt randBytes
		uuidv4 shuffle genPrivateKey genCA bcrypt htpasswd encryptAES`) {
		text := `{{ define "x" }}{{ if false }}{{ (` + function + `).Y }}{{ end }}{{ end }}`
		if _, err := expr.CompileTemplate(text, expr.MissingFails); err == nil || !strings.Contains(err.Error(), function) {
			t.Errorf("%s: got %v", function, err)
		}
	}
	for text, cause := range map[string]string{
		`{{ .Typo }}`:               "only .V",
		`{{ date "2006" "today" }}`: "needs a date",
		`{{ sha3short "x" 0 }}`:     "positive",
	} {
		if _, err := render(text, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
}

func TestTenantsValueCannotExhaustATemplate(t *testing.T) {
	withoutClock(t, func(t *testing.T) {
		const huge = 1 << 40
		long := strings.Repeat("a\n", 200_000)
		for text, value := range map[string]any{
			`{{ repeat .V "x" }}`:                 huge,
			`{{ until .V }}`:                      huge,
			`{{ untilStep 0 .V 1 }}`:              huge,
			`{{ seq .V }}`:                        huge,
			`{{ indent .V "x" }}`:                 huge,
			`{{ range .V }}{{ end }}`:             huge,
			`{{ printf .V 1 }}`:                   strings.Repeat("%999999[1]d", 10_000),
			`{{ replace "a" .V .V }}`:             long,
			`{{ regexReplaceAll "a" .V .V }}`:     long,
			`{{ splitList "\n" .V | join .V }}`:   long,
			`{{ splitList "\n" .V | uniq }}`:      long,
			`{{ .V }}{{ .V }}{{ .V }}`:            long,
			`{{ $d := dict }}{{ set $d "a" $d }}`: nil,
			`{{ $s := "x" }}{{ range .V }}{{ $s = print $s $s }}{{ end }}`:  64,
			`{{ $l := list }}{{ range .V }}{{ $l = list $l $l }}{{ end }}`:  64,
			`{{ define "r" }}{{ template "r" }}{{ end }}{{ template "r" }}`: nil,
		} {
			if _, err := render(text, value); err == nil || !strings.Contains(err.Error(), "more than") {
				t.Errorf("%s: got %.200v", text, err)
			}
		}
	})
}
