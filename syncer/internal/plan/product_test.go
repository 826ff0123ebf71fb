package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

const operatorVersion = `{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
	spec: {type: object, required: [size, class, volume], x-kubernetes-validations: [{rule: self.class != 'sizes'}],
		properties: {size: {type: integer, minimum: 1}, class: {type: string, enum: [a, b, c], not: {enum: [d]}},
		volume: {type: object, required: [kind], properties: {kind: {type: string}, name: {type: string}}},
		tags: {type: object, additionalProperties: {type: string}},
		extra: {type: object, x-kubernetes-preserve-unknown-fields: true},
		users: {type: array, items: {type: object, required: [role], properties: {role: {type: string}}}}}},
	status: {type: object, required: [phase], properties: {phase: {type: string, default: New}}}}}}}`

func offer(t *testing.T, spec string, adjustments ...adjust) *plan.Plan {
	t.Helper()
	p, faults := compile(t, operatorVersion, spec, adjustments...)
	if p == nil {
		t.Fatalf("%s: %s", spec, faults)
	}
	return p
}

// published returns a part of the published schema. A path leaves out the word properties before a field.
func published(p *plan.Plan, path, keyword string) string {
	root := string(object.Encode(p.Publication.CRD.Spec.Versions[0].Schema.OpenAPIV3Schema))
	path = strings.ReplaceAll(strings.ReplaceAll("."+path, ".", ".properties."), "properties.items", "items")
	return strings.ReplaceAll(gjson.Get(root, "@this"+path+"."+keyword).Raw, `"`, "")
}

func TestPublishedSchema(t *testing.T) {
	schema := func(fragments string) string { return "projection: {schema: {" + fragments + "}}" }
	fill := func(path string) string { return "mutation: {spec: [regex: {path: " + path + ", replacement: a}]}" }
	for _, test := range []struct{ spec, path, keyword, want string }{
		{schema("spec.size: {maximum: 3}"), "spec.size", "@this", "{type:integer,maximum:3,minimum:1}"},
		{schema("spec.class: {enum: [b]}"), "spec.class", "enum", "[b]"},
		{schema("spec.class: {not: {pattern: x}}"), "spec.class", "not", "{pattern:x}"},
		{schema("spec: {required: [size, tags]}"), "spec", "required", "[size,class,volume,tags]"},
		{schema("spec: {x-kubernetes-validations: [rule: 'true']}"), "spec", "x-kubernetes-validations.#", "2"},
		{schema("spec: {properties: {size: {maximum: 3}}}"), "spec.size", "[minimum,maximum]", "[1,3]"},
		{schema("spec.users.role: {enum: [r]}"), "spec.users.items.role", "enum", "[r]"},
		{schema("spec.users: {maxItems: 2, items: {description: d}}"), "spec.users.items", "required", "[role]"},
		{schema("spec.tags: {additionalProperties: {maxLength: 2}}"), "spec.tags", "additionalProperties.type", "string"},
		{schema("spec.a.b: {type: array, items: {type: string}}"), "spec.a", "type", "object"},
		{schema("spec.extra.n1: {maximum: 1}"), "spec.extra.n1", "x-kubernetes-preserve-unknown-fields", "true"},
		{schema("metadata.name: {maxLength: 9}"), "metadata.name", "@this", "{type:string,maxLength:9}"},
		{schema("'.': {required: [spec]}, spec: {description: d}"), "spec", "description", "d"},

		{fill("spec.class"), "spec", "[required,x-kubernetes-validations]", "[[size,volume]]"},
		{"mutation: {spec: [cel: {path: spec.size, expression: '1'}]}", "spec", "x-kubernetes-validations.#", "1"},
		{fill("spec.volume.kind"), "spec", "required", "[size,class]"},
		{fill("spec.volume.name"), "spec", "required", "[size,class,volume]"},
		{fill("spec.users.role"), "spec.users.items", "required", ""},
		{fill("spec.class") + ", " + schema("spec: {required: [class]}"), "spec", "required", "[size,volume,class]"},

		{"feedback: {condition: Synced}", "status.conditions.items.observedGeneration", "type", "integer"},
		{"feedback: {condition: Synced}", "status", "required", ""},
	} {
		if got := published(offer(t, test.spec), test.path, test.keyword); got != test.want {
			t.Errorf("%s: got %s, want %s", test.spec, got, test.want)
		}
	}
}

func TestFaultsOfAProduct(t *testing.T) {
	schema := func(fragments string) string { return "projection: {schema: {" + fragments + "}}" }
	status := func(expression string) string {
		return "mutation: {status: [cel: {path: status.phase, expression: '" + expression + "'}]}"
	}
	related := func(fields string) string {
		return "related: [{identifier: a, object: {template: {template: a}}, " + fields + "}]"
	}
	seed := func(fields string) string { return "namespaces: {seed: [{apiVersion: v1, " + fields + "}]}" }
	for spec, want := range map[string]string{
		schema("spec.sise: {maximum: 3}"):                                       "or give a type to add it",
		schema("spec.size: {maximun: 3}"):                                       `unknown field "maximun"`,
		schema("spec.size: {maximum: many}"):                                    "no OpenAPI fragment",
		schema("spec.size: {type: string}"):                                     "cannot change",
		schema("spec.size.unit: {type: string}"):                                "has no fields",
		schema("spec.plan: {type: str}"):                                        `"str" is not one of`,
		schema("spec.plan: {type: string, enum: [a], default: b}"):              "schema[spec.plan]: Invalid value: default",
		schema("spec.plan: {type: array}"):                                      "schema[spec.plan]: Invalid value: items",
		schema("spec.users: {uniqueItems: true}"):                               "list-type",
		schema("spec.size: {x-kubernetes-validations: [rule: self.a]}"):         "schema[spec.size]: Invalid value: x-",
		schema("spec.tags.team: {type: string}"):                                "is a map",
		schema("spec.users.0.role: {}"):                                         "without an index",
		schema("metadata.labels: {}"):                                           "only metadata.name",
		"projection: {fields: {exclude: [spec.tags]}, schema: {spec.tags: {}}}": "which is hidden",
		"projection: {printerColumns: [{name: A, type: text, jsonPath: .a}]}":   "printerColumns[0].type",
		"projection: {printerColumns: [{type: date, jsonPath: a}]}":             "printerColumns[0].jsonPath",

		"feedback: {condition: in sync}":                                           "cannot be a condition's type",
		"feedback: {condition: A}, " + schema("status.conditions: {type: string}"): "cannot hold a condition",
		"references: [{path: spec.nmae, definition: a}]":                           "has no field",
		"references: [{path: spec.volume, definition: a}]":                         "is no name",
		"references: [{path: spec.class}, {path: spec.class}]":                     "an earlier reference",
		"quotas: [{name: a, max: 1}, {name: a, max: 2}]":                           "quotas[1].name",
		"quotas: [{name: a, max: size(tenant.nmae)}]":                              "has only name and path",
		"quotas: [{name: a, max: self.spec.size}]":                                 "cannot read self",
		"propagation: {requests: [example.com/]}":                                  "not the whole key",
		"propagation: {requests: [syncagent.kcp.io/paused]}":                       "the agent's own",

		status("related.b.x"):   `no entry of spec.related has the identifier "b"`,
		status("size(related)"): "name the related entry",
		related("origin: service, kind: Secret") + ", " + status("related.a.data"): "is for Secrets",
		related("origin: tenant, kind: ConfigMap, statusOnly: true"):               "only with origin service",
		"mutation: {spec: [cel: {path: spec.class, expression: related.a.x}]}":     "only the steps of",

		seed("kind: ConfigMap"): "metadata.name",
		seed("kind: ConfigMap, metadata: {name: a, namespace: b}"): "leave it out",
		seed("kind: Secret, metadata: {name: a}"):                  "for all to read",
		seed("kind: ConfigMap, metadata: {name: '{{ .Object }}'}"): "Object",
	} {
		if _, faults := compile(t, operatorVersion, spec); !strings.Contains(faults, want) {
			t.Errorf("%s: got %q, want %q", spec, faults, want)
		}
	}
}

func TestWarningsAboutAProduct(t *testing.T) {
	for spec, want := range map[string]string{
		"projection: {fields: {include: [spec.plan, spec.size, spec.class, spec.volume]}, " +
			"schema: {spec.plan: {type: string}}}": "",
		"projection: {schema: {status.host: {type: string}}}":                      "no status mutation fills",
		"projection: {printerColumns: [{name: A, type: date, jsonPath: .spec.x}]}": "stays empty",
		"references: [{path: spec.volume.name, definition: a}]":                    "tenants can set spec.volume.kind",
		"projection: {schema: {spec: {required: [nope]}}}":                         "refuses every order",
		"projection: {schema: {spec.Size: {type: integer}}}":                       "beside the operator's size",
		"projection: {schema: {spec.size: {minimum: -5}}}":                         "allows more",
		"projection: {schema: {spec.size: {minimum: 5, maximum: 1}}}":              "no value will do",
		"projection: {schema: {spec.size: {maxLength: 1}}}":                        "no effect",
		"quotas: [{name: a, max: 'size(tenant.path)'}]":                            "enableWorkspacePaths",
		"naming: {namespace: all, name: $remoteClusterName}, " +
			"namespaces: {seed: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}": "made for the first",
		"related: [{identifier: a, origin: service, kind: ConfigMap, statusOnly: true, " +
			"object: {template: {template: a}}}]": "no status mutation reads",
	} {
		got := strings.Join(offer(t, spec).Warnings, "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestAddedFieldsAndRequestsAreSeenButNotSent(t *testing.T) {
	p := offer(t, `projection: {fields: {include: [spec.class, spec.volume, spec.users, status.phase]}, schema: {
		spec.plan: {type: integer}, spec.users.note: {type: string}, status.host: {type: string}}},
		propagation: {requests: [restart]},
		mutation: {spec: [cel: {path: spec.size, expression: self.spec.plan * 2}],
			status: [{when: has(related.lb), cel: {path: status.host, expression: related.lb.ip}}]},
		related: [{identifier: lb, origin: service, kind: ConfigMap, statusOnly: true, object: {template: {template: a}}}]`)
	source := fromYAML("{metadata: {name: a, annotations: {restart: now}}, spec: {plan: 2, users: [{role: r, note: x}]}}")
	payload, _, err := p.Rules.Payload(t.Context(), source, plan.Target{})
	if got := shown(payload, err); got != "{spec:{size:4,users:[{role:r}]}}" {
		t.Errorf("the payload is %s", got)
	}
	copied := fromYAML("{metadata: {name: a}, spec: {size: 4}, status: {phase: Up, host: the-operators}}")
	if got := shown(p.Rules.Status(t.Context(), copied, expr.Scope{})); got != "{phase:Up}" {
		t.Errorf("the status is %s", got)
	}
	if got := gjson.Get(p.Rules.AsOrdered(copied, source), "spec").Raw; got != `{"plan":2,"size":4}` {
		t.Errorf("as ordered, the copy has %s", got)
	}
	if len(p.Related) != 0 || len(p.Lookups) != 1 || len(p.Needs()) != 1 {
		t.Errorf("an entry that is only read is copied or claimed: %v", p.Needs())
	}
}

func TestFeedbackIsNoProofOfACopy(t *testing.T) {
	p := offer(t, "feedback: {condition: Synced}")
	for status, want := range map[string]bool{
		"{phase: New, conditions: [reason: QuotaExceeded]}": false,
		"{phase: New, conditions: [reason: CopyUpToDate]}":  true,
		"{phase: Up, conditions: [reason: QuotaExceeded]}":  true,
	} {
		if got := p.GaveStatus(fromYAML("{metadata: {name: a}, status: " + status + "}")); got != want {
			t.Errorf("%s: got %t", status, got)
		}
	}
}

func TestImmutableFieldsAreHeldToTheirDigests(t *testing.T) {
	p := offer(t, "projection: {schema: {spec: {properties: {class: "+
		"{x-kubernetes-validations: [{rule: oldSelf == self, message: not now}]}}}}}")
	with := func(spec string) *object.Object { return fromYAML("{metadata: {name: a}, spec: " + spec + "}") }
	first, _ := p.Fixed(with("{class: a}"), nil)
	for spec, want := range map[string]string{
		"{class: a, size: 2}": "<nil>", "{}": "<nil>", "{class: b}": "spec.class has been changed: not now",
	} {
		if _, err := p.Fixed(with(spec), first); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}

func TestLinkedWarnsOfWhatWouldGoAstray(t *testing.T) {
	const perTenant = "naming: {namespace: 't-{{ .ClusterName }}'}"
	for _, test := range []struct{ ours, theirs, want string }{
		{perTenant, "naming: {namespace: t-$remoteClusterName}", ""},
		{perTenant, "", "different namespaces"},
		{"naming: {namespace: $remoteClusterName-$remoteNamespace}", "=", ""},
		{"naming: {namespace: $remoteClusterName-$remoteName}", "=", "different namespaces"},
		{perTenant, "synchronization: {enabled: false}", "makes no copies"},
		{perTenant, "-", "no definition other is known"},
	} {
		var referent *plan.Referent
		if test.theirs != "-" {
			offer(t, strings.Replace(test.theirs, "=", test.ours, 1), func(def *v1alpha1.PublishedResource, crd *object.CRD) {
				referent = plan.ReferentOf(&def.Spec, crd)
			})
		}
		alone := offer(t, test.ours+", references: [{path: spec.class, definition: other}]")
		p := alone.Linked(func(string) *plan.Referent { return referent })
		got := strings.Join(p.Warnings, "\n")
		if !strings.Contains(got, test.want) || test.want == "" && got != "" || p.Fingerprint == alone.Fingerprint {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestSeedsAndTheRightsOfAProduct(t *testing.T) {
	p := offer(t, `feedback: {events: {}}, namespaces: {removeEmpty: true, seed: [{apiVersion: networking.k8s.io/v1,
		kind: NetworkPolicy, metadata: {name: a}, spec: {list: [1, "{{ .ClusterName }}/{{ .Namespace }}"]}}]}`)
	seed, err := p.Namespaces.Seeds[0].Render(t.Context(), plan.TenantNames{ClusterName: "t"}, "n")
	if got := shown([]any{seed["metadata"], seed["spec"]}, err); got != "[{name:a,namespace:n},{list:[1,t/n]}]" {
		t.Errorf("the seed has %s", got)
	}
	var rights []string
	for _, rule := range p.Rights()[1:] {
		rights = append(rights, fmt.Sprint(rule.Resources, rule.Verbs))
	}
	const want = "[namespaces] [get list watch patch delete], [networkpolicies] [create], " +
		"[*] [list], [events] [list watch]"
	if got := strings.Join(rights, ", "); got != want {
		t.Errorf("the rights are %s", got)
	}
}
