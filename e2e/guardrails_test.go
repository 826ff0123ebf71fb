package e2e_test

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestHiddenFields(t *testing.T) {
	s := newShop(t, setup{
		kind: testbed.Kind{
			Spec: `{type: object, required: [class], x-kubernetes-validations: [{rule: "self.class != 'none'"}], properties: {size: {type: integer},
				class: {type: string}, node: {type: string}, extra: {type: object, x-kubernetes-preserve-unknown-fields: true},
				users: {type: array, items: {type: object, properties: {name: {type: string}, admin: {type: boolean}}}}}}`,
		},
		spec: []string{
			"projection: {fields: {include: [spec.size, spec.users, spec.extra], exclude: [spec.users.admin, spec.extra.secret, status.node]}}",
			"mutation: {spec: [{regex: {path: spec.class, replacement: standard}}]}",
		},
	})
	schemaOf(s.World, s.definition).Expect("spec.versions.0.schema.properties.spec.[properties.@keys,required]", `[["extra","size","users"]]`)
	source, copied := s.order("db", "{size: 1, extra: {open: 1, secret: 1}}")
	source.Patch("spec: {class: gold, node: n1, users: [{name: a, admin: true}]}")
	copied.Await("spec", `{"class":"standard","extra":{"open":1},"size":1,"users":[{"name":"a"}]}`)
	copied.SetStatus("{phase: Ready, node: n7}")
	source.Await("status", `{"phase":"Ready"}`)

	s.definition.Patch("spec: {mutation: null, projection: {fields: {exclude: [spec.typo]}}}")
	s.definition.AwaitText(message("Valid"), "spec.class is hidden, but it is required", "exclude[0]: the kind has no field spec.typo")
}

func TestPropagation(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{credentials("")}})
	const metadata = `labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: x, velero.io/backup-name: x, team: x},
		annotations: {argocd.argoproj.io/tracking-id: x, meta.helm.sh/release-name: x, operator.example.com/unsafe: x, note: x}`
	source := s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: default, %s}, spec: {secret: login}}", s.Group, metadata)
	copied := s.CopyOf(s.tenant, source)
	newSecret(s.Service, copied.Namespace, "login", "x", metadata)
	awaitKeys := func(labels, annotations string) {
		t.Helper()
		for _, object := range []testbed.Object{copied, s.tenant.Secret("default", "login")} {
			object.Await(`metadata.labels.@keys.#(!%"*kcp.io/*")#`, labels)
			object.Await(`metadata.annotations.@keys.#(!%"*kcp.io/*")#`, annotations)
		}
	}
	awaitKeys(`["app.kubernetes.io/name","team"]`, `["note","operator.example.com/unsafe"]`)
	s.edit("{propagation: {labels: {allow: [app.kubernetes.io/, velero.io/]}, annotations: {deny: [operator.example.com/]}}}")
	awaitKeys(`["app.kubernetes.io/name","velero.io/backup-name"]`, `["note"]`)
}

func TestRetention(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret, "synchronization: {enabled: true, deletion: Retain}"}})
	retainedAt := testbed.Annotation("syncagent.kcp.io/retained-at")
	key := newSecret(s.tenant.Client, "default", "key", "x")
	source, copied := s.order("db", "{size: 1, secret: key}")
	keyCopy := s.Service.Secret(copied.Namespace, "key")
	awaitPassword(keyCopy, "x")
	uids := copied.UID() + keyCopy.UID()

	source.Delete()
	source.AwaitGone()
	copied.AwaitText(retainedAt, "Z")
	key.Expect("metadata.finalizers", "")
	s.definition.Await("status.objects", `{"failing":0,"orphans":0,"retained":1,"synced":0}`)

	s.Order(s.tenant, "Widget", "db", "spec: {size: 2, secret: key}")
	copied.Await("[spec.size,"+retainedAt+"]", "[2]")
	key.Await("metadata.finalizers.0", finalizer)
	expectEqual(t, "the UIDs", copied.UID()+keyCopy.UID(), uids)

	key.Delete() // As when a whole namespace goes.
	key.AwaitGone()
	source.Delete()
	source.AwaitGone()
	expectEqual(t, "the UIDs", copied.UID()+keyCopy.UID(), uids)
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes"), "it is retained", `0 deleted\.`)
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes", "--older-than=1h"), `0 deleted\.`)
	copied.Patch(`metadata: {annotations: {syncagent.kcp.io/retained-at: "2020-01-01T00:00:00Z"}}`)
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes", "--older-than=1h"), `1 deleted\.`)
	testbed.Must(t, copied.Gone())
}

func TestBreakingSchemaChanges(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: "{type: object, properties: {size: {type: integer}, a: {type: string}, b: {type: string}, c: {type: string}}}"}})
	const spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
	source, copied := s.order("db", "{size: 1}")
	served := func() string { return s.Export().Get("spec.latestResourceSchemas.0") }
	first := served()

	s.crd.JSONPatch("[{op: remove, path: %s/properties/a}]", spec)
	s.definition.AwaitEvent("can break tenants: v1 spec.a is dropped")
	testbed.Eventually(t, func() error { return testbed.Unless(served() != first, "the change is held by default") })

	s.edit("{schemaUpdates: HoldBreaking}")
	second := served()
	s.crd.JSONPatch("[{op: replace, path: %s/properties/b/type, value: boolean}, {op: add, path: %[1]s/required, value: [size]}]", spec)
	s.definition.AwaitText(message("Published"), "v1 spec.size is newly required; v1 spec.b changes its type to boolean")
	heldName := func() string {
		return regexp.MustCompile(`approvedSchema is set to ([^,]+)`).FindStringSubmatch(s.definition.Get(message("Published")))[1]
	}
	outdated := heldName()

	s.whileDown(func() {
		s.crd.JSONPatch("[{op: remove, path: %s/properties/c}]", spec)
		s.definition.Patch("spec: {approvedSchema: %s}", outdated)
	})
	s.definition.AwaitCondition("Ready", "SchemaHeld")
	s.definition.AwaitText(message("Published"), "spec.c is dropped")
	source.Patch("spec: {size: 2}")
	copied.Await("spec.size", "2")
	expectEqual(t, "the schema while it is held", served(), second)

	approved := heldName()
	s.edit("{approvedSchema: %s}", approved)
	expectEqual(t, "the approved schema", served(), approved)
	s.crd.JSONPatch("[{op: add, path: %s/properties/d, value: {type: string}}]", spec)
	testbed.Eventually(t, func() error { return testbed.Unless(served() != approved, "a compatible change is held") })

	s.definition.Patch("spec: {projection: {fields: {exclude: [spec.b, spec.d]}}}")
	s.definition.AwaitCondition("Published", "SchemaHeld")
	testbed.Eventually(t, func() error { // kcp takes a moment to serve the field.
		source.Patch("spec: {d: kept}")
		return copied.Has("spec.d", "kept")
	})
}

func TestNamespaceLabelsComeBeforeTheCopy(t *testing.T) {
	s := newShop(t, setup{})
	_, earlier := s.order("db", "{}")
	s.Service.Object("v1", "Namespace", "", earlier.Namespace).Patch("metadata: {labels: {level: providers}}")
	s.edit(`{naming: {namespaceLabels: {level: restricted, tenant: "{{ .ClusterName }}"}}}`)

	other := s.NewTenant()
	source := s.Order(other, "Widget", "db")
	s.definition.AwaitText("status.warnings", "cannot watch namespaces")
	source.AwaitEvent("ReconcilingError")
	gate := s.agent.Service.Hold(http.MethodPost, other.Cluster+"/widgets")
	s.GrantRules(`[{apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, patch]}]`)
	gate.AwaitHeld()
	s.Service.Object("v1", "Namespace", "", other.Cluster).Expect("metadata.labels.[level,tenant]", fmt.Sprintf(`["restricted",%q]`, other.Cluster))
	gate.Open()
	s.CopyOf(other, source)
	s.Service.Object("v1", "Namespace", "", earlier.Namespace).Await("metadata.labels.[level,tenant]", fmt.Sprintf(`["providers",%q]`, s.tenant.Cluster))
}

func TestPause(t *testing.T) {
	s := newShop(t, setup{spec: []string{correctDrift}})
	source, copied := s.order("db", "{size: 1}")
	pause := func(value string) { copied.Patch("metadata: {annotations: {syncagent.kcp.io/paused: %s}}", value) }
	pause("'true'")
	s.definition.Await("status.objects", `{"failing":0,"orphans":0,"paused":1,"synced":0}`)
	s.forgetRequests()
	copied.Patch("spec: {size: 9}")
	source.Patch("spec: {tier: large}")
	copied.SetStatus("{phase: Repairing}")
	source.Await("status.phase", "Repairing")
	s.barrier()
	expectNone(t, "writes to a paused copy", s.requests("WRITE", copied.Name))
	pause("null")
	copied.Await("spec", `{"size":1,"tier":"large"}`)

	pause("'true'")
	source.Delete()
	s.barrier()
	copied.Expect("metadata.deletionTimestamp", "")
	source.Expect("metadata.finalizers.0", finalizer)
	pause("null")
	source.AwaitGone()
}

// restore makes an object anew, as a backup tool would: with its metadata and status, and a new UID.
func restore(t *testing.T, client *testbed.Client, object testbed.Object) {
	t.Helper()
	saved, status := testbed.Documents(t, object.Get("@this"))[0], object.Get("status")
	object.Patch("metadata: {finalizers: null}")
	object.Delete()
	object.AwaitGone()
	for _, field := range []string{"uid", "resourceVersion", "generation", "managedFields"} {
		unstructured.RemoveNestedField(saved.Object, "metadata", field)
	}
	_, err := client.TryCreate(saved)
	if testbed.Must(t, err); status != "" && saved.GetKind() == "Widget" {
		object.SetStatus("%s", status)
	}
}

func TestRestoreOfEitherSideWithADryRun(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	key := newSecret(s.tenant.Client, "default", "key", "x")
	source, copied := s.order("db", "{size: 1, key: key, login: login}")
	login := newSecret(s.Service, copied.Namespace, "login", "hunter2")
	keyCopy, loginCopy := s.Service.Secret(copied.Namespace, "key"), s.tenant.Secret("default", "login")
	copied.SetStatus("{phase: Ready}")
	source.AwaitText("@this", `"phase":"Ready"`, "related-resources")
	doomed, doomedCopy := s.order("doomed", "{}")
	s.agent.Stop()

	for _, object := range []testbed.Object{source, key, loginCopy} {
		restore(t, s.tenant.Client, object)
	}
	s.Order(s.tenant, "Widget", "new", "spec: {key: key}")
	doomed.Delete()
	dry := s.Agent("--dry-run", "--enable-leader-election")
	dry.AwaitSynced(2)
	dry.AwaitMetric(1, "syncvisor_objects", `"waiting"`) // The deletion never ends.
	for _, line := range []string{`would create","definition":"` + s.definition.Name, "would delete", "/metadata/finalizers"} {
		dry.AwaitLog(line)
	}
	expectEqual(t, "whether writes are counted", dry.Metric("syncvisor_dry_run_writes_total") >= 5, true)
	dry.Stop()
	expectNone(t, "writes in a dry run", append(append(dry.KCP.Requests("WRITE"), dry.Service.Requests("WRITE")...), dry.Service.Requests("", "leases")...))
	expectAbsent(t, "the dry run's log", dry.Log(), encoded("hunter2"), "does not sync")
	doomedCopy.UID()

	resumes := func(size int) {
		t.Helper()
		uids := copied.UID() + keyCopy.UID() + loginCopy.UID()
		s.agent.Restart()
		source.Patch("spec: {size: %d}", size)
		login.Patch("stringData: {password: p%d}", size)
		key.Patch("stringData: {password: k%d}", size)
		copied.Await("spec.size", fmt.Sprint(size))
		awaitPassword(loginCopy, fmt.Sprint("p", size))
		awaitPassword(keyCopy, fmt.Sprint("k", size))
		s.definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":2}`)
		expectEqual(t, "the UIDs", s.CopyOf(s.tenant, source).UID()+keyCopy.UID()+loginCopy.UID(), uids)
		s.agent.Stop()
	}
	resumes(2)
	for _, object := range []testbed.Object{copied, login, keyCopy, s.definition} {
		restore(t, s.Service, object)
	}
	resumes(3)
}

func TestValidateAndRenderShowTheGuardRails(t *testing.T) {
	t.Parallel()
	output, code := syncvisor(t, "{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: plain}, spec: {resource: {apiGroup: db.example.com, kind: Database}}}",
		"validate", "-", "--crd", exampleCRD)
	expectEqual(t, "the exit code", code, 0)
	expectMatch(t, output, "note: spec.naming.name: default names can start with a digit", "note: spec.naming.namespace: .* merge into one")

	output, _ = syncvisor(t, "", "render", exampleDefinition, "--crd", exampleCRD)
	expectMatch(t, output, "sizeGB")
	expectAbsent(t, "the rendered CRD", output, "storageClass", "node:")
	output, _ = syncvisor(t, "{apiVersion: db.example.com/v1, kind: Database, metadata: {name: a, annotations: {db.example.com/unsafe: x}}, spec: {sizeGB: 1, storageClass: gold}}",
		"render", exampleDefinition, "--crd", exampleCRD, "--object", "-")
	expectMatch(t, output, "storageClass: standard", "gets the labels .*enforce=restricted")
	expectAbsent(t, "the rendered copy", output, "unsafe")
	output, _ = syncvisor(t, "{apiVersion: db.example.com/v1, kind: Database, metadata: {name: Zoë}}", "render", exampleDefinition, "--crd", exampleCRD, "--object", "-")
	expectMatch(t, output, "standard input:1: metadata.name")
}
