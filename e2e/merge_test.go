package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const specSchema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"

func fields(properties string) string { return "{type: object, properties: {" + properties + "}}" }

func addField(name, schema string) string {
	return fmt.Sprintf("{op: add, path: %s/properties/%s, value: %s}", specSchema, name, schema)
}

func dropField(name string) string {
	return fmt.Sprintf("{op: remove, path: %s/properties/%s}", specSchema, name)
}

// upgrade patches the CRD, and waits until a new schema has been published.
func (s *shop) upgrade(operations ...string) {
	s.t.Helper()
	before := s.definition.Get("status.resourceSchemaName")
	s.crd.JSONPatch("[%s]", strings.Join(operations, ", "))
	testbed.Eventually(s.t, func() error {
		return testbed.Unless(s.definition.Has("status.resourceSchemaName", before) != nil, "the schema is still %s: %s", before, s.definition.Get("status"))
	})
}

// setNewField sets a field of the spec as soon as the server takes it.
func setNewField(t *testing.T, object testbed.Object, name, value string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		return errors.Join(object.TryPatch(fmt.Sprintf("spec: {%s: %s}", name, value)), object.Has("spec."+name, value))
	})
}

func eachDrift(t *testing.T, test func(t *testing.T, synchronization string)) {
	t.Parallel()
	for _, drift := range []string{"Keep", "Correct"} {
		t.Run(drift, func(t *testing.T) { test(t, "enabled: true, drift: "+drift) })
	}
}

func TestListsAreMergedByKey(t *testing.T) {
	eachDrift(t, func(t *testing.T, synchronization string) {
		const item = "{type: object, required: [name], properties: {name: {type: string}, size: {type: integer}, mac: {type: string}}}"
		s := newShop(t, setup{
			kind: testbed.Kind{Spec: fields("nics: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: " + item + "}, groups: {type: array, items: " + item + "}")},
			spec: []string{"projection: {fields: {exclude: [spec.nics.mac]}}", "synchronization: {" + synchronization + ", listKeys: {spec.groups: [name]}}"},
		})
		source, copied := s.order("vm", "{nics: [{name: a, size: 1}, {name: b}], groups: [{name: g}]}")
		copied.JSONPatch(`[{op: add, path: /spec/nics/0/mac, value: m}, {op: add, path: /spec/nics/1, value: {name: operators}},
			{op: add, path: /spec/groups/0/size, value: 7}]`)
		source.Patch("spec: {nics: [{name: a, size: 1}, {name: b}, {name: c}], groups: [{name: h}, {name: g}]}")
		copied.Await("spec", `{"groups":[{"name":"h"},{"name":"g","size":7}],"nics":[{"mac":"m","name":"a","size":1},{"name":"operators"},{"name":"b"},{"name":"c"}]}`)

		s.whileDown(func() { source.Patch("spec: {nics: [{name: c}, {name: a}]}") })
		copied.Await("spec.nics", `[{"name":"c"},{"mac":"m","name":"a"},{"name":"operators"}]`)
		s.barrier()
		s.forgetRequests()
		copied.JSONPatch("[{op: replace, path: /spec/nics/1/mac, value: other}]")
		s.barrier()
		expectNone(t, "writes after the operator's edit", s.requests("WRITE", copied.Name))
	})
}

func TestNewDefaultIsNoEdit(t *testing.T) {
	eachDrift(t, func(t *testing.T, synchronization string) {
		s := newShop(t, setup{
			kind: testbed.Kind{Spec: fields("size: {type: integer}, image: {type: string}")},
			spec: []string{"synchronization: {" + synchronization + "}"},
		})
		source, copied := s.order("db", "{size: 1}")
		copied.Patch("spec: {image: operators}")
		for _, value := range []string{"first", "second"} {
			s.upgrade(addField("image", "{type: string, default: "+value+"}"))
			source.Await("spec.image", value)
			testbed.Eventually(t, func() error { // The agent has seen the default once a new order's copy records it.
				s.barriers++
				_, probe := s.order(fmt.Sprint("probe-", s.barriers), "{}")
				return probe.Has("spec.image", value)
			})
			s.whileDown(func() {})
			s.agent.AwaitSynced(1 + s.barriers)
			copied.Expect("spec.image", "operators")
		}
		source.Patch("spec: {size: 2}")
		copied.Await("spec", `{"image":"operators","size":2}`)
		source.Patch("spec: {image: tenants}")
		copied.Await("spec.image", "tenants")
	})
}

func TestAdoptionIsNoEdit(t *testing.T) {
	eachDrift(t, func(t *testing.T, synchronization string) {
		s := newShop(t, setup{flags: []string{"--adopt-unlinked"}})
		s.edit("{synchronization: {%s}, naming: {namespace: %s, name: $remoteName}}", synchronization, s.Name)
		existing := s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s}, spec: {instances: 3, size: 500, tier: a}}", s.Group, s.Name)
		source, _ := s.order("db", "{instances: 2, size: 10, tier: a, uid: 26}")
		s.edit("{%s}", correctDrift)
		existing.Patch("spec: {instances: 4, tier: drifted}")
		existing.Await("spec", `{"instances":4,"size":500,"tier":"a"}`)
		source.Patch("spec: {size: 600}")
		existing.Await("spec", `{"instances":4,"size":600,"tier":"a"}`)
	})
}

func TestStepThatChangesNothingLeavesTheCopyAlone(t *testing.T) {
	s := newShop(t, setup{})
	_, canary := s.order("canary", "{size: 1}")
	_, other := s.order("other", "{size: 1}")
	for _, copied := range []testbed.Object{canary, other} {
		copied.Patch("spec: {tuning: {connections: 150}}")
	}
	s.edit(`{mutation: {spec: [
		{cel: {path: spec.tuning.connections, expression: 'self.metadata.name == "canary" ? dyn(200) : value'}},
		{regex: {path: spec.restore.backup, pattern: "^(.+)$", replacement: "pg-${1}"}},
		{template: {path: spec.clone.from, template: "{{ .Value.String }}"}},
		{when: 'self.metadata.name == "other"', regex: {path: spec.class, replacement: standard}}]}}`)
	canary.Await("spec", `{"size":1,"tuning":{"connections":200}}`)
	other.Await("spec", `{"class":"standard","size":1,"tuning":{"connections":150}}`)
}

func TestRuleOverAMapSettles(t *testing.T) {
	s := newShop(t, setup{spec: []string{`mutation: {spec: [{cel: {path: spec.args, expression: 'self.spec.settings.map(k, "--" + k)'}}]}`}})
	source, copied := s.order("app", "{settings: {e: 1, b: 1, a: 1, f: 1, d: 1, c: 1}}")
	outrun(source, 5)
	copied.Await("metadata.labels.write", "w4")
	copied.Expect("[spec.args,metadata.generation]", `[["--a","--b","--c","--d","--e","--f"],1]`)
}

func TestPrunedFieldIsReportedAndSentLater(t *testing.T) {
	eachDrift(t, func(t *testing.T, synchronization string) {
		s := newShop(t, setup{
			kind: testbed.Kind{Spec: fields("size: {type: integer}, before: {type: string}, during: {type: string}")},
			spec: []string{"schemaUpdates: HoldBreaking", "synchronization: {" + synchronization + "}"},
		})
		source, copied := s.order("db", "{size: 1, before: x}")
		s.crd.JSONPatch("[%s, %s]", dropField("before"), dropField("during"))
		s.definition.AwaitCondition("Ready", "SchemaHeld")
		source.Patch("spec: {size: 2, during: x}")
		copied.Await("spec", `{"size":2}`)
		s.definition.AwaitText("status.failures", "spec.before, spec.during")
		source.AwaitEvent("does not take these fields now")

		s.crd.JSONPatch("[%s, %s]", addField("before", "{type: string}"), addField("during", "{type: string}"))
		copied.Await("spec", `{"before":"x","during":"x","size":2}`)
		s.definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":1}`)
	})
}

// publishBuiltIn offers a kind of Kubernetes' own in the world's group, to a new tenant.
func publishBuiltIn(w *testbed.World, group, kind string, spec ...string) (definition testbed.Object, tenant *testbed.Tenant) {
	w.T.Helper()
	w.Grant(group, strings.ToLower(kind)+"s")
	definition = w.DefineAs(strings.ToLower(kind), append(spec, fmt.Sprintf("resource: {apiGroup: %s, kind: %s}, projection: {group: %s}", group, kind, w.Group))...)
	definition.AwaitReady()
	return definition, w.NewTenant()
}

func TestUnionChangesItsBranch(t *testing.T) {
	w := newWorld(t)
	w.Agent()
	definition, tenant := publishBuiltIn(w, "apps", "Deployment")
	source := w.Order(tenant, "Deployment", "app", `spec: {replicas: 1, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
		spec: {serviceAccountName: privileged, volumes: [{name: v}], containers: [{name: c, image: i, livenessProbe: {httpGet: {port: 80}}}]}}}`)
	copied := testbed.AwaitCopy(w.Service.Object("apps/v1", "Deployment", "", ""), tenant, source)
	copied.JSONPatch("[{op: add, path: /spec/template/spec/containers/-, value: {name: sidecar, image: s}}]")

	source.Patch("spec: {strategy: {type: Recreate}}")
	copied.Await("spec.strategy", `{"type":"Recreate"}`)
	source.Patch("spec: {replicas: 2, template: {spec: {serviceAccountName: null, containers: [{name: c, image: i, livenessProbe: {tcpSocket: {port: 80}}}]}}}")
	copied.Await("spec.[replicas,template.spec.containers.#.name,template.spec.containers.0.livenessProbe.[httpGet,tcpSocket]]", `[2,["c","sidecar"],[{"port":80}]]`)
	copied.Expect("spec.template.spec.serviceAccountName", "")

	source.Patch("spec: {template: {spec: {volumes: [{name: v, configMap: {name: x}}]}}}")
	copied.Await("spec.template.spec.volumes.0.@keys", `["configMap","name"]`)

	// What the provider has set is no default.
	source.Patch("spec: {strategy: {type: RollingUpdate}}")
	copied.Await("spec.strategy.type", "RollingUpdate")
	copied.Patch("spec: {strategy: {rollingUpdate: {maxSurge: 7}}}")
	source.Patch("spec: {strategy: {type: Recreate}}")
	definition.AwaitText("status.failures", "rollingUpdate")
	copied.Expect("spec.strategy.rollingUpdate.maxSurge", "7")
}

func TestStringDataLeavesWithItsRule(t *testing.T) {
	const url = `mutation: {spec: [{template: {path: stringData.url, template: "db://{{ .LocalObject.data.password | b64dec }}"}}]}`
	s := newShop(t, setup{grants: secrets, spec: []string{credentials(url)}})
	_, copied := s.order("db", "{secret: login}")
	newSecret(s.Service, copied.Namespace, "login", "x")
	login := s.tenant.Secret("default", "login")
	login.Await("data.url", encoded("db://x"))
	s.edit("{%s}", credentials(""))
	login.Await("data.@keys", `["password"]`)
}
