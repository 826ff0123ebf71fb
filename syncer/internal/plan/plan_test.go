package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

const oneVersion = "{name: v1, served: true, storage: true, schema: &s {openAPIV3Schema: {type: object}}}"

const fourVersions = oneVersion + `, {name: v2, served: true, schema: *s},
	{name: v1beta1, served: true, schema: *s}, {name: v3, served: false, schema: *s}`

// An adjust changes the inputs before they are compiled.
type adjust func(*v1alpha1.PublishedResource, *object.CRD)

func compile(t *testing.T, versions, spec string, adjustments ...adjust) (*plan.Plan, string) {
	t.Helper()
	var (
		crd        object.CRD
		definition v1alpha1.PublishedResource
	)
	if !strings.HasPrefix(spec, "resource:") {
		spec = "resource: {apiGroup: example.com, kind: Widget}, " + spec
	}
	for text, into := range map[string]any{
		"spec: {" + spec + "}": &definition,
		`spec: {group: example.com, scope: Namespaced, conversion: {strategy: None},
  names: {kind: Widget, listKind: WidgetList, plural: widgets, singular: widget}, versions: [` + versions + "]}": &crd,
	} {
		if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	for _, apply := range adjustments {
		apply(&definition, &crd)
	}
	compiled, faults := plan.Compile(&definition, &crd, nil)
	if len(faults) > 0 {
		return nil, faults.ToAggregate().Error()
	}
	return compiled, ""
}

func TestGoldenSchemaName(t *testing.T) {
	if p, _ := compile(t, oneVersion, ""); p.Publication.Revision != "v8db5e85b.widgets.example.com" {
		t.Errorf("the schema is named %s", p.Publication.Revision)
	}
}

func TestNaming(t *testing.T) {
	source, err := object.Parse(`{"metadata":{"name":"my-db","namespace":"default"},"spec":{"id":"a/b"}}`)
	if err != nil {
		t.Fatal(err)
	}
	source.Tenant = "1a2b3c4d5e6f7g8h"
	for _, test := range []struct{ spec, want string }{
		{"", "1a2b3c4d5e6f7g8h/2747cabbb481a433679f-0676a3c03efeff13bcdb"},
		{"naming: {name: $remoteNamespaceHash-$remoteNameHash}",
			"1a2b3c4d5e6f7g8h/7505d64a54e061b7acd5-493b56f50c6205e30617"},
		{"naming: {name: $remoteNamespace-$remoteName, namespace: x-$remoteClusterName}", "x-1a2b3c4d5e6f7g8h/default-my-db"},
		{`naming: {name: "{{ .Object.spec.id }}"}, mutation: {spec: [{regex: {path: spec.id, pattern: /}}]}`,
			"1a2b3c4d5e6f7g8h/ab"},
		{`naming: {name: "{{ .Object.spec.id }}"}`, `spec.naming.name: it yields "a/b"`},
		{`naming: {name: "{{ .Object.spec.none }}"}`, "spec.naming.name: it prints a key"},
		{`naming: {name: '{{ printf "%v" .Object.spec.none }}'}`, "spec.naming.name: it prints a key"},
		{`naming: {namespace: "{{ .ClusterPath }}"}`, "spec.naming.namespace: it yields an empty name"},
	} {
		spec, want := test.spec, test.want
		p, _ := compile(t, oneVersion, spec)
		key, err := p.Place(t.Context(), source, plan.TenantNames{ClusterName: source.Tenant})
		got := key.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestVersions(t *testing.T) {
	resource := func(fields string) string { return "resource: {apiGroup: example.com, kind: Widget, " + fields + "}" }
	for spec, want := range map[string]string{
		"": "v1* v2 v1beta1 v3, v1 as v1",
		resource("versions: [v3, v1beta1, v2, v9]"):                                 "v2 v1beta1* v3, v1beta1 as v1beta1",
		resource("version: v2") + ", projection: {version: v7, versions: {v2: v8}}": "v7*, v2 as v7",
		"projection: {versions: {v1: v5}}":                                          "v1beta1 v2 v3 v5*, v1 as v5",
		"projection: {versions: {v1: v2}}":                                          "two versions would be named",
		"projection: {version: v7}":                                                 "it renames one version",
		resource("versions: [v3]"):                                                  "is served",
		resource("versions: [v9]"):                                                  "is served",
		resource("version: v1, versions: [v1]"):                                     "either version or versions",
		"projection: {group: apps}":                                                 "is reserved",
		"projection: {group: x.k8s.io}":                                             "is reserved",
	} {
		p, got := compile(t, fourVersions, spec)
		if p != nil {
			var names []string
			for _, version := range p.Publication.CRD.Spec.Versions {
				names = append(names, version.Name+map[bool]string{true: "*"}[version.Storage])
			}
			got = fmt.Sprintf("%s, %s as %s", strings.Join(names, " "), p.Service.Version, p.Tenant.Version)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestRisks(t *testing.T) {
	const shared = "naming: {name: $remoteClusterName-$remoteName, namespace: shared}, "
	entry := func(origin, object string) string {
		return fmt.Sprintf("related: [{identifier: r, origin: %s, kind: Secret, object: {%s}}]", origin, object)
	}
	for spec, want := range map[string]string{
		entry("service", "reference: {path: spec.secret}"):                                         "",
		shared + entry("service", "reference: {path: status.secret}"):                              "",
		shared + entry("service", `template: {template: "{{ .Object.metadata.name }}-login"}`):     "",
		shared + entry("service", "template: {template: ca}"):                                      "",
		"naming: {namespace: $remoteNamespace, name: $remoteClusterName, namespaceLabels: {a: b}}": "labels put on any",
		"naming: {namespace: shared}":                                                              "can get the same name",
		shared + entry("service", "reference: {path: spec.secret}"):                                "read another tenant's",
		shared + entry("kcp", "selector: {matchLabels: {a: b}, rewrite: {regex: {pattern: x}}}"):   "take a name",
		entry("service", "template: {template: ca}, namespace: {reference: {path: spec.ns}}"):      "chooses a namespace",
	} {
		open := strings.Replace(oneVersion, "type: object", "type: object, x-kubernetes-preserve-unknown-fields: true", 1)
		p, faults := compile(t, open, spec)
		if p == nil {
			t.Fatal(faults)
		}
		if got := strings.Join(p.Warnings, " "); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestHiddenFields(t *testing.T) {
	const version = `{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [storage], properties: {
		storage: {type: object, required: [class, zone], properties: {class: {type: string}, zone: {type: string}}},
		pools: {type: object, additionalProperties: {type: object, properties: {privileged: {type: boolean}}}},
		users: {type: array, items: {type: object, required: [role], properties: {role: {type: string}}}}}}}}}}`
	hiding := func(path string, filled ...string) string {
		var steps []string
		for _, path := range filled {
			steps = append(steps, fmt.Sprintf("{regex: {path: %q}}", path))
		}
		return fmt.Sprintf("projection: {fields: {exclude: [%q]}}, mutation: {spec: [%s]}", path, strings.Join(steps, ","))
	}
	for spec, want := range map[string]string{
		hiding("spec.storage", "spec.storage.class", "spec.storage.zone"): "",
		hiding("spec.users.role", "spec.users"):                           "",
		hiding("spec.pools.a.privileged"):                                 "",
		hiding("spec.storage", "spec.storage.class"):                      "it is required",
		hiding("spec.users.role", "spec.users.0.role"):                    "it is required",
		hiding("spec.pools.privileged"):                                   "has no field",
		hiding("spec.pools.*.privileged"):                                 "no wildcards",
		hiding("metadata.labels"):                                         "cannot be hidden",
	} {
		if _, got := compile(t, version, spec); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestNewStorageVersionIsComparedWithTheOld(t *testing.T) {
	version := func(name string, storage bool, field string) string {
		return fmt.Sprintf(`{name: %s, served: true, storage: %t,
			schema: {openAPIV3Schema: {type: object, properties: {%s: {type: string}}}}}`, name, storage, field)
	}
	before, _ := compile(t, version("v1", true, "size"), "")
	after, _ := compile(t, version("v1", false, "size")+","+version("v2", true, "capacity"), "")
	const want = "v1 no longer takes writes, as it differs from v2; from v1 to v2, size is dropped"
	if got := strings.Join(after.BreakingChanges(before.Publication.CRD), "; "); got != want {
		t.Errorf("the changes are %s", got)
	}
	if held := after.Serving(before.Publication.CRD); held.Tenant.Version != "v1" || held.Service.Version != "v1" {
		t.Errorf("a held plan syncs %s as %s", held.Tenant.Version, held.Service.Version)
	}
}
