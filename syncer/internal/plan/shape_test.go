package plan_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

var machine = withSpec("v1", true, `size: {type: integer}, class: {type: string},
	backup: {type: object, default: {}, properties: {target: {type: string, default: any}}},
	template: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: object}}},
	disks: {type: array, items: {type: object, properties: {name: {type: string}, wwn: {type: string}}}}`)

func TestWarningsAndFaultsAboutFields(t *testing.T) {
	const hide, keys = "projection: {fields: {exclude: [%s]}}", "synchronization: {enabled: true, listKeys: {%s}}"
	required := func(_ *v1alpha1.PublishedResource, crd *object.CRD) {
		root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		spec := root.Properties["spec"]
		spec.Required = []string{"class"}
		root.Properties["spec"] = spec
	}
	for _, test := range []struct {
		spec           string
		adjust         []adjust
		warning, fault string
	}{
		{spec: fmt.Sprintf(hide, "spec.dropped"), warning: "no field spec.dropped"},
		{spec: fmt.Sprintf(hide, "spec.disks.0.wwn"), fault: "without an index"},
		{spec: fmt.Sprintf(hide, "spec.class"), adjust: []adjust{required}, fault: "it is required"},
		{spec: fmt.Sprintf(hide, "spec.class"), adjust: []adjust{required, proven}, warning: "it is required"},
		{spec: fmt.Sprintf(hide, "spec.disks.wwn"), warning: "spec.disks has no keys"},
		{spec: fmt.Sprintf(hide+", "+keys, "spec.disks.wwn", "spec.disks: [name]")},
		{spec: fmt.Sprintf(keys, "spec.disks: [id]"), fault: "the items have no field id"},
		{spec: fmt.Sprintf(keys, "spec.disks: []"), fault: "at least one"},
		{spec: fmt.Sprintf(keys, "spec.size: [name]"), fault: "no list at this path"},
		{spec: "mutation: {spec: [{regex: {path: spec.disks.0.name}}, {regex: {path: metadata.labels.a}}]}"},
		{spec: "mutation: {spec: [{regex: {path: 'spec.disks[0].name'}}]}", warning: "no field spec.disks[0].name"},
		{spec: "propagation: {labels: {deny: [syncagent.kcp.io/deletion-propagation-policy]}}", warning: "is an annotation"},
		{spec: "mutation: {spec: [{regex: {path: spec.sise}}]}", warning: "no field spec.sise"},
		{spec: "projection: {group: " + strings.Repeat("long.", 48) + "com}", fault: "too long for a schema's name"},
	} {
		p, faults := compile(t, machine, test.spec, test.adjust...)
		var warnings string
		if p != nil {
			warnings = strings.Join(p.Warnings, " ")
		}
		for got, want := range map[*string]string{&faults: test.fault, &warnings: test.warning} {
			if (*got == "") != (want == "") || !strings.Contains(*got, want) {
				t.Errorf("%s: got %q, want %q", test.spec, *got, want)
			}
		}
	}
}

func TestFit(t *testing.T) {
	p, _ := compile(t, machine, "mutation: {spec: [{regex: {path: spec.ruled.field}}]}")
	source := fromYAML(`{metadata: {labels: {a: b}}, spec: {size: 1, dropped: 1, disks: [{name: a, old: 1}],
		template: {kind: Pod, other: 1}}}`)
	payload, _, _ := p.Rules.Payload(t.Context(), source, plan.Target{})
	lost := p.Fit(payload, source)
	const want = "[[spec.disks.old,spec.dropped,spec.template.other]," +
		"{metadata:{labels:{a:b}},spec:{disks:[{name:a}],size:1,template:{kind:Pod}}},{target:any}]"
	if got := shown([]any{lost, payload, p.Shape.At(object.Path{"spec", "backup"}).Default}, nil); got != want {
		t.Errorf("got %s", got)
	}
}

func TestStringDataIsSentAsData(t *testing.T) {
	secret := plan.Target{Type: object.Type{GroupVersionResource: object.Secrets}}
	original := fromYAML("{metadata: {}, stringData: {url: x}}")
	payload, _, err := mustCompile(t, "").Rules.Payload(t.Context(), original, secret)
	if got := shown(payload, err); got != "{data:{url:eA==}}" {
		t.Errorf("got %s", got)
	}
}

func TestWhatIsTakenOutOfASchema(t *testing.T) {
	p, _ := compile(t, `{name: v1, served: true, storage: true, subresources: {status: {}},
		additionalPrinterColumns: [{name: Up, type: string, jsonPath: .a}, {name: Up, type: string, jsonPath: .b}],
		schema: {openAPIV3Schema: {x-kubernetes-validations: [{rule: self.status.a > 0}, {rule: self.spec.status > 0}],
		properties: {		spec: {x-kubernetes-list-map-keys: [name], x-kubernetes-validations: [{rule: self == oldSelf}]},
		status: {default: {a: 1},
			properties: {a: {x-kubernetes-validations: [{rule: self == oldSelf}, {rule: self > 0}]}}}}}}}`, "")
	text := shown(p.Publication.CRD.Spec.Versions[0], nil)
	got := strings.Join(regexp.MustCompile(`name:Up[^,]*|rule:[\w. ]*|map-keys`).FindAllString(text, -1), "|")
	if got != "rule:self |rule:self |rule:self.spec.status |name:Up|name:Up 2" || strings.Count(text, "oldSelf") != 1 {
		t.Errorf("got %s", text)
	}
	for status, want := range map[string]bool{"null": false, "{a: 1}": false, "{a: 2}": true} {
		if p.GaveStatus(fromYAML("{metadata: {}, status: "+status+"}")) != want {
			t.Errorf("%s: want %t", status, want)
		}
	}
}

func TestOnlyADenialForbidsOrphaning(t *testing.T) {
	for filter, want := range map[string]bool{
		"allow: [example.com/]": false, "deny: [example.com/]": false,
		"deny: [syncagent.kcp.io/]": true, "deny: [syncagent.kcp.io/deletion-propagation-policy]": true,
	} {
		if mustCompile(t, "propagation: {annotations: {"+filter+"}}").ForbidOrphaning != want {
			t.Errorf("%s: want %t", filter, want)
		}
	}
}
