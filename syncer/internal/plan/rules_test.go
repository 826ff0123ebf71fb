package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

const openVersion = `{name: v1, served: true, storage: true,
	schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

func mustCompile(t *testing.T, spec string) *plan.Plan {
	t.Helper()
	p, faults := compile(t, openVersion, spec)
	if p == nil {
		t.Fatalf("%s: %s", spec, faults)
	}
	return p
}

func fromYAML(text string) *object.Object {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	utilruntime.Must(err)
	obj, err := object.Parse(string(encoded))
	utilruntime.Must(err)
	return obj
}

// shown returns a value as JSON without quotes, or the error.
func shown(value any, err error) string {
	if err != nil {
		return err.Error()
	}
	return strings.ReplaceAll(string(object.Encode(value)), `"`, "")
}

func TestPayload(t *testing.T) {
	source := fromYAML(`{metadata: {name: db, labels: {a: x, helm.sh/chart: x}},
		spec: {size: 1, users: [{id: 1, role: r}]}}`)
	const labels, spec = "{metadata:{labels:{a:x}},", "spec:{size:1,users:[{id:1,role:r}]}}"
	for rules, want := range map[string]string{
		"":                                       labels + spec,
		"propagation: {labels: {deny: [a]}}":     "{" + spec,
		"propagation: {labels: {allow: [helm]}}": "{" + spec,
		"propagation: {labels: {allow: [helm.sh/]}}": "{metadata:{labels:{helm.sh/chart:x}}," + spec,

		"projection: {fields: {include: [spec.users.id]}}":                         labels + "spec:{users:[{id:1}]}}",
		"projection: {fields: {include: [spec], exclude: [spec.users]}}":           labels + "spec:{size:1}}",
		"mutation: {spec: [{cel: {path: spec, expression: other.metadata.name}}]}": labels + "spec:copy}",

		"mutation: {spec: [{cel: {path: spec, expression: self.a}}]}": "spec.mutation.spec[0].cel: no such key: a",
	} {
		target := plan.Target{Key: object.Key{Name: "copy"}}
		payload, _, err := mustCompile(t, rules).Rules.Payload(t.Context(), source, target)
		if got := shown(payload, err); got != want {
			t.Errorf("%s:\n got %s\nwant %s", rules, got, want)
		}
	}
}

func TestStatusIsMutatedAndThenTrimmed(t *testing.T) {
	p := mustCompile(t, `projection: {fields: {exclude: [status.node]}},
		mutation: {status: [{cel: {path: status.host, expression: self.status.node + other.tld}}]}`)
	copied := fromYAML("{metadata: {}, status: {node: a}}")
	if got := shown(p.Rules.Status(t.Context(), copied, expr.Scope{Other: `{"tld":".b"}`})); got != "{host:a.b}" {
		t.Errorf("the status is %s", got)
	}
}

func related(entry string) string {
	return "related: [{identifier: r, origin: service, kind: Secret, " + entry + "}]"
}

// Released copies carry this digest. With another, an upgrade would rewrite every Secret.
func TestGoldenRulesDigest(t *testing.T) {
	p := mustCompile(t, "propagation: {labels: {deny: [a]}}, "+
		related("object: {template: {template: x}}, mutation: {spec: [{delete: {path: data.k}}]}"))
	secret := fromYAML(`metadata: {uid: u, resourceVersion: "1"}`)
	got := fmt.Sprintln(p.Rules.Digest, p.Related[0].Rules.Digest, p.Related[0].Rules.Version(secret))
	if got != "xSOfdryvxZ0 GF8Ci8EyulI Wea1JEIBib8\n" {
		t.Errorf("the digests are %s", got)
	}
}

func TestRuleThatFailsOnASecretIsNotQuoted(t *testing.T) {
	p := mustCompile(t, related(`object: {template: {template: x}},
		mutation: {spec: [{cel: {path: a, expression: 'self[self.k]'}}]}`))
	_, _, err := p.Related[0].Rules.Payload(t.Context(), fromYAML("{metadata: {}, k: hunter2}"), plan.Target{})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestLocators(t *testing.T) {
	primaries := plan.Primaries{
		TenantNames: plan.TenantNames{ClusterName: "t"},
		Source:      fromYAML("{metadata: {name: db}, spec: {one: a, two: [a, b], uneven: [a], bad: a/b}}"),
		Copy:        fromYAML("{metadata: {name: t-db}, spec: {one: t-a, two: [t-a, ''], uneven: [a, b], bad: a/b}}"),
	}
	find := func(selector labels.Selector) ([]*object.Object, error) {
		secret := fromYAML("{metadata: {name: t-login, labels: {of: t-db}}, type: basic}")
		if !selector.Matches(secret.Labels()) {
			return nil, nil
		}
		return []*object.Object{secret}, nil
	}
	selector := func(value, rewrite string) string {
		return fmt.Sprintf("selector: {matchLabels: {of: '%s'}, rewrite: {%s}}", value, rewrite)
	}
	const strip = "regex: {pattern: ^t-}"
	for locator, want := range map[string]string{
		"reference: {path: spec.one}":                "[{t-a a}]",
		"reference: {path: spec.one, " + strip + "}": "[{a a}]",
		"reference: {path: spec.two}":                "[{t-a a}]",
		"reference: {path: spec.none}":               "[] <nil>",
		"reference: {path: spec.uneven}":             "yields 2 names on the origin's side and 1",
		"reference: {path: spec.bad}":                `it yields "a/b"`,

		"template: {template: '{{.Side}}-{{.Object.metadata.name}}'}": "[{service-t-db kcp-db}]",
		"template: {template: '{{.Object.status.secret}}'}":           "[] <nil>",

		selector("t-db", strip):                            "[{t-login login}]",
		selector("{{.LocalObject.metadata.name}}", strip):  "[{t-login login}]",
		selector("{{.RemoteObject.metadata.name}}", strip): "[] <nil>",
		selector("{{.RemoteObject.spec.bad}}", strip):      `Invalid value: "a/b"`,

		selector("t-db", "template: {template: '{{.Value}}-{{.RelatedObject.type}}'}"): "[{t-login t-login-basic}]",
		selector("t-db", "template: {template: '{{.RelatedObject.none}}'}"):            "withheld",
	} {
		entry := mustCompile(t, related("object: {"+locator+"}")).Related[0]
		if got := fmt.Sprint(entry.Names.Locate(t.Context(), primaries, find)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", locator, got, want)
		}
	}
}

func TestFaultsNameTheirField(t *testing.T) {
	const anyObject = "object: {template: {template: x}}"
	for spec, want := range map[string]string{
		"resource: {}":                                                            "spec.resource.kind",
		"projection: {plural: a.b}":                                               "spec.projection.plural",
		"naming: {name: $typo}":                                                   "spec.naming.name",
		"naming: {namespace: A}":                                                  "spec.naming.namespace",
		"naming: {namespaceLabels: {a b: c}}":                                     "spec.naming.namespaceLabels[a b]",
		"naming: {namespaceLabels: {a: b c}}":                                     "spec.naming.namespaceLabels[a]",
		"filter: {namespace: {matchLabels: {a: /}}}":                              "spec.filter.namespace",
		"propagation: {labels: {allow: ['*']}}":                                   "spec.propagation.labels.allow[0]",
		"projection: {fields: {exclude: [.spec]}}":                                "spec.projection.fields.exclude[0]",
		related("required: true, object: {selector: {rewrite: {regex: {}}}}"):     "spec.related[0].required",
		related("allowForeign: true, object: {selector: {rewrite: {regex: {}}}}"): "spec.related[0].allowForeign",

		related("object: {}"):             "spec.related[0].object",
		related("object: {selector: {}}"): "spec.related[0].object.selector.rewrite",

		related(anyObject + ", projection: {group: _}"):                  "spec.related[0].projection.group",
		related(anyObject) + ", projection: {scope: Cluster}":            "spec.related[0].object.namespace",
		"related: [{origin: kcp, " + anyObject + "}]":                    "spec.related[0].resource",
		"related: [{identifier: _, origin: service, " + anyObject + "}]": "spec.related[0].identifier",
	} {
		if _, got := compile(t, openVersion, spec); !strings.Contains(got, want+":") {
			t.Errorf("%s: got %q, want %s", spec, got, want)
		}
	}
}

func TestRightsAndNeeds(t *testing.T) {
	p := mustCompile(t, `naming: {namespaceLabels: {a: b}}, related: [
		{identifier: r, origin: service, kind: Secret, cleanup: true,
			object: {template: {template: x}, namespace: {selector: {rewrite: {regex: {}}}}}},
		{identifier: r, origin: kcp, group: g, version: v1, resource: certs, identityHash: h, syncStatus: true,
			object: {template: {template: x}}}]`)
	var got []string
	for _, rule := range p.Rights() {
		got = append(got, fmt.Sprint(rule.Resources, rule.Verbs))
	}
	for _, need := range p.Needs() {
		got = append(got, need.String()+" "+need.IdentityHash)
	}
	want := []string{
		"[widgets] [get list watch create patch delete]", "[namespaces] [get list watch patch]", "[secrets] [get list watch]",
		"[certs] [get list watch create patch delete]", "[certs/status] [patch]",
		"events ", "namespaces ", "secrets ", "certs.g h",
	}
	if diff := cmp.Diff(want, got); diff != "" || p.Related[1].ID != "r#2" {
		t.Errorf("the second entry is %s:\n%s", p.Related[1].ID, diff)
	}
	if rights := mustCompile(t, "synchronization: {enabled: false}").Rights(); len(rights) > 0 {
		t.Errorf("without sync it needs %v", rights)
	}
}

func TestNamespaceLabelThatIsThereKeepsItsValue(t *testing.T) {
	p := mustCompile(t, "naming: {namespaceLabels: {a: $remoteName, b: '{{.ClusterName}}', c: '{{.Object.none}}'}}")
	source, tenant := fromYAML("metadata: {name: db}"), plan.TenantNames{ClusterName: "t"}
	if got := shown(p.NamespaceLabels(t.Context(), source, tenant, labels.Set{"a": "theirs", "c": ""})); got != "{b:t}" {
		t.Errorf("the missing labels are %s", got)
	}
	if _, err := p.NamespaceLabels(t.Context(), source, tenant, nil); !errors.Is(err, failure.ErrMissingKey) {
		t.Errorf("got %v", err)
	}
}

func TestHiddenFieldLeavesNoTraceInTheCRD(t *testing.T) {
	const version = `{name: v1, served: true, storage: true,
		additionalPrinterColumns: [{name: A, jsonPath: .spec.hidden}, {name: B, jsonPath: .spec.shown}],
		subresources: {scale: {specReplicasPath: .spec.hidden}},
		schema: {openAPIV3Schema: {properties: {spec: {default: {hidden: 1, shown: 2}, anyOf: [{required: [hidden]}],
			x-kubernetes-validations: [{rule: self.hidden > 0}, {rule: self.shown > 0}],
			properties: {hidden: {}, shown: {}}}}}}}`
	p, _ := compile(t, version, "projection: {fields: {exclude: [spec.hidden]}}")
	if got := shown(p.Publication.CRD, nil); strings.Contains(got, "hidden") || strings.Count(got, "shown") != 4 {
		t.Errorf("the CRD is %s", got)
	}
}
