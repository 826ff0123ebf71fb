package plan_test

import (
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

var club = withSpec("v1", true, `size: {type: integer}, port: {x-kubernetes-int-or-string: true},
	free: {type: object, x-kubernetes-preserve-unknown-fields: true},
	limits: {type: object, additionalProperties: {type: integer}},
	users: {type: array, items: {type: object, properties: {name: {type: string}, role: {type: string},
		keys: {type: array, items: {type: object, properties: {id: {type: string}}}}}}}`)

func TestWarningsAboutPaths(t *testing.T) {
	step := func(text string) string { return "mutation: {spec: [" + text + "]}" }
	entry := func(text string) string { return "related: [{identifier: a, origin: kcp, kind: Secret, " + text + "}]" }
	const named = "object: {template: {template: a}}, "
	for spec, want := range map[string]string{
		step("{delete: {path: spec.users.role}}, {delete: {path: spec.users.0.keys.id}}"):       "",
		step("{regex: {path: spec.port}}, {regex: {path: spec.free.any.depth}}"):                "",
		step(`{regex: {path: 'spec.users.#(name=="a.b").role'}}, {delete: {path: kind}}`):       "",
		step("{cel: {path: spec.size, expression: '1.0'}}, {delete: {path: spec.users.-1}}"):    "",
		step(`{regex: {path: 'metadata.labels.a\.com/b'}}, {delete: {path: 'spec.limits.:1'}}`): "",
		entry("object: {reference: {path: 'spec.users.#.name|@reverse'}}"):                      "",

		step("{regex: {path: 'spec.users.*.role'}}"):               "finds nothing in a list",
		step(`{regex: {path: 'spec.users.#(name=="a").keys.id'}}`): "after a search",
		step(`{regex: {path: 'spec.users.#[name=="a"].keys.id'}}`): "after a search",
		entry("object: {reference: {path: spec.users}}"):           "not a name",
		step("{delete: {path: spec.users.rol}}"):                   "spec[0].delete.path: the kind has no field",
		step("{regex: {path: metadata.labels.a.com/b}}"):           "no field metadata.labels.a.com/b",
		step("{regex: {path: metadata.lables.a}}"):                 "no field metadata.lables.a",
		step("{template: {path: spec.limits.cpu, template: '1'}}"): "takes no string",
		step("{cel: {path: spec.port, expression: 'true'}}"):       "takes no boolean",
		"mutation: {status: [{delete: {path: spec.size}}]}":        "starts with status",

		entry("object: {reference: {path: spec.users.nam}}"):                          "reference.path: the kind has no",
		entry("object: {template: {template: '{{ .Object.spec.nam }}-tls'}}"):         "no field spec.nam",
		entry(named + "mutation: {spec: [{delete: {path: data.tls.key}}]}"):           "no field data.tls.key",
		entry("object: {template: {template: a}, namespace: {reference: {path: b}}}"): "namespace.reference",
	} {
		p, faults := compile(t, club, spec)
		if faults != "" {
			t.Fatalf("%s: %s", spec, faults)
		}
		if got := strings.Join(p.Warnings, " "); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestPathThroughAListMeansEveryItem(t *testing.T) {
	const users = "{users: [{name: a, role: admin, keys: [{id: k}]}, {name: b}]}"
	for _, test := range []struct{ step, spec, want string }{
		{"delete: {path: spec.users.role}", users, "{users:[{keys:[{id:k}],name:a},{name:b}]}"},
		{"regex: {path: spec.users.role, replacement: r}", "{users: [{}, null, {role: a}]}", "[{role:r},null,{role:r}]"},
		{"regex: {path: spec.users.keys.id, replacement: x}", users, "[{keys:[{id:x}],name:a,role:admin},{name:b}]"},
		{"regex: {path: spec.users.1.keys.id, replacement: x}", users, "role:admin},{name:b}]"},
		{`when: "value == 'b'", cel: {path: spec.users.name, expression: value + value}`, users, "admin},{name:bb}]"},
		{"regex: {path: spec.users.role, replacement: r}", "{size: 1}", "{spec:{size:1}}"},
		{"regex: {path: spec.users.role, replacement: r}", "{users: []}", "{users:[]}"},
		{"delete: {path: spec.free.grid.a}", "{free: {grid: [[{a: 1, b: 2}], 3]}}", "{grid:[[{b:2}],3]}"},
		{"regex: {path: 'spec.users.#.role', pattern: ^a, replacement: A}", users, "role:Admin},{name:b}]"},
		{"regex: {path: 'spec.users.#.role', replacement: r}", users, "role:r},{name:b}]"},
		{"delete: {path: 'spec.users.#.keys'}", users, "[{name:a,role:admin},{name:b}]"},
		{"when: value.x, delete: {path: spec.users.name}", users, "spec.mutation.spec[0].when"},
	} {
		p, _ := compile(t, club, "mutation: {spec: [{"+test.step+"}]}")
		payload, _, err := p.Rules.Payload(t.Context(), fromYAML("{metadata: {}, spec: "+test.spec+"}"), plan.Target{})
		if got := shown(payload, err); !strings.Contains(got, test.want) {
			t.Errorf("%s on %s: got %s, want %s", test.step, test.spec, got, test.want)
		}
	}
}

func TestOwnershipKeysStayBehind(t *testing.T) {
	source := fromYAML(`{metadata: {uid: u, labels: {team: a, kapp.k14s.io/app: a, applyset.kubernetes.io/part-of: a,
		tanka.dev/environment: a, objectset.rio.cattle.io/hash: a},
		annotations: {config.k8s.io/owning-inventory: a, configsync.gke.io/manager: a, pulumi.com/autonamed: a}}}`)
	payload, _, err := mustCompile(t, "").Rules.Payload(t.Context(), source, plan.Target{})
	if got := shown(payload, err); got != "{metadata:{labels:{team:a}}}" {
		t.Errorf("got %s", got)
	}

	// A Secret's copy has no digests, so only its version can show that it has keys which are now withheld.
	p := mustCompile(t, "related: [{identifier: a, origin: kcp, kind: Secret, object: {template: {template: a}}}]")
	if rules := p.Related[0].Rules; rules.Version(source) == rules.Version(fromYAML("{metadata: {uid: u}}")) {
		t.Error("the version does not depend on the withheld keys")
	}
}

func TestNamespacePerTenant(t *testing.T) {
	for pattern, want := range map[string]bool{
		"": true, "t-$remoteClusterName": true, "{{ .ClusterName }}": true, "{{ .ClusterPath | sha3short }}": true,
		"a": false, "a-$remoteNamespace": false, "{{ .Object.metadata.namespace }}": false,
	} {
		if got := mustCompile(t, "naming: {namespace: '"+pattern+"'}").Naming.NamespacePerTenant(); got != want {
			t.Errorf("%q: got %t, want %t", pattern, got, want)
		}
	}
}

func TestFixedNamespace(t *testing.T) {
	for pattern, want := range map[string]string{"": "", "a": "a", "a-$remoteNamespace": "", "{{ .ClusterName }}": ""} {
		if got := mustCompile(t, "naming: {namespace: '"+pattern+"'}").Naming.FixedNamespace(); got != want {
			t.Errorf("%q: got %q, want %q", pattern, got, want)
		}
	}
}
