package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// version returns one version of a CRD, with the fields of its spec.
func version(name string, storage bool, properties string) string {
	return fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: %s}}", name, storage, fields("spec: "+fields(properties)))
}

func setVersions(versions ...string) string {
	return fmt.Sprintf("{op: replace, path: /spec/versions, value: [%s]}", strings.Join(versions, ", "))
}

// forgetVersions tells the service cluster that every object has been rewritten in one version.
func (s *shop) forgetVersions(but string) { s.crd.SetStatus("{storedVersions: [%s]}", but) }

func inVersion(object testbed.Object, version string) testbed.Object {
	object.Resource.Version = version
	return object
}

// awaitRefusal waits until kcp refuses an order in a version, and names the one to use.
func (s *shop) awaitRefusal(version, spec, use string) {
	s.t.Helper()
	order := fmt.Sprintf("{apiVersion: %s/%s, kind: Widget, metadata: {name: refused}, spec: %s}", s.Group, version, spec)
	testbed.Eventually(s.t, func() error {
		err := s.tenant.Object(s.Group+"/"+version, "Widget", "default", "").TryCreate(order)
		return testbed.Unless(strings.Contains(fmt.Sprint(err), "use apiVersion "+s.Group+"/"+use), "the order gets %v", err)
	})
}

func TestDroppedVersionLocksNobodyOut(t *testing.T) {
	const size = "size: {type: integer}"
	t.Parallel()
	for name, spec := range map[string]string{"all versions": "{}", "pinned": "{resource: {versions: [v1]}}"} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, setup{kind: testbed.Kind{Spec: fields(size), NoSubresource: true}})
			s.edit("%s", spec)
			source, copied := s.order("db", "{size: 1}")
			s.crd.JSONPatch("[%s]", setVersions(version("v1", false, size), version("v2", true, size)))
			copied = inVersion(copied, "v2")
			testbed.Eventually(t, func() error { // A write stores the copy in the new version, once that is in force.
				return copied.TryPatch("metadata: {labels: {rewritten: it}}")
			})
			s.forgetVersions("v2")
			s.crd.JSONPatch("[%s]", setVersions(version("v2", true, size)))
			s.definition.AwaitText("status.warnings", "the version v1 is dropped")
			s.definition.AwaitReady()
			schema := s.definition.Get("status.resourceSchemaName")

			s.whileDown(func() {})
			testbed.Eventually(t, func() error { return inVersion(source, "v2").TryPatch("spec: {size: 2}") })
			copied.Await("spec.size", "2")
			source.Expect("spec.size", "2")
			s.CopyOf(s.tenant, s.tenant.Create("{apiVersion: %s/v2, kind: Widget, metadata: {name: new, namespace: default}}", s.Group))
			source.Delete()
			copied.AwaitGone()
			s.definition.Expect("status.resourceSchemaName", schema)
		})
	}
}

func TestVersionThatDiffersIsRefused(t *testing.T) {
	const policy, actions = "policy: {type: string}", "actions: {type: array, items: {type: string}, default: [read, delete]}"
	s := newShop(t, setup{kind: testbed.Kind{Spec: fields(policy), NoSubresource: true}})
	source, copied := s.order("db", "{policy: ReadOnly}")

	// The operator moves on to a version that says it differently. Tenants' objects cannot follow.
	s.upgrade(setVersions(version("v1", true, policy), version("v1beta1", false, policy), version("v2", false, actions)))
	s.definition.AwaitText("status.warnings", "v2 differs from v1 in spec.actions")
	s.awaitRefusal("v2", "{actions: [read]}", "v1")
	agreeing := s.tenant.Create("{apiVersion: %s/v1beta1, kind: Widget, metadata: {name: agreeing, namespace: default}, spec: {policy: Full}}", s.Group)
	s.CopyOf(s.tenant, inVersion(agreeing, "v1")).Expect("spec.policy", "Full")
	inVersion(source, "v2").UID()
	s.crd.JSONPatch("[%s]", setVersions(version("v1", false, policy), version("v1beta1", false, policy), version("v2", true, actions)))
	s.definition.AwaitText("status.warnings", "still synced in v1")
	source.Expect("spec", `{"policy":"ReadOnly"}`)
	copied.Expect("metadata.generation", "1")

	// Once the operator has dropped theirs, a new order could only be misread.
	for _, stored := range s.Copies("Widget").List("") {
		rewritten := inVersion(copied, "v2").Named(copied.Namespace, stored.Get("metadata.name").Str)
		testbed.Eventually(t, func() error { return rewritten.TryPatch("spec: {actions: [read]}") })
	}
	s.forgetVersions("v2")
	s.crd.JSONPatch("[%s]", setVersions(version("v2", true, actions)))
	s.definition.AwaitCondition("Ready", "SchemaHeld")
	s.Order(s.tenant, "Widget", "late", "spec: {policy: ReadOnly}").AwaitEvent("takes no new orders")
	expectEqual(t, "the copies", len(inVersion(s.Copies("Widget"), "v2").List("")), 2)
	inVersion(copied, "v2").Expect("spec.actions", `["read"]`)
}

func TestOlderVersionThatDiffersIsRefusedFromTheStart(t *testing.T) {
	w := newWorld(t)
	s := &shop{World: w, t: t, crd: w.Install(testbed.Kind{Name: "Widget"})}
	s.crd.JSONPatch("[%s]", setVersions(version("v1alpha1", false, "policy: {type: string}"), version("v1", true, "actions: {type: string, default: all}")))
	s.definition, s.agent = w.Define("Widget"), w.Agent()
	s.definition.AwaitReady()
	s.definition.AwaitText("status.warnings", "v1alpha1 differs from v1 in spec.policy")
	s.tenant = w.NewTenant()
	s.awaitRefusal("v1alpha1", "{policy: ReadOnly}", "v1")

	output, code := syncvisor(t, s.definition.Get("{apiVersion,kind,metadata,spec}"), "validate", "-", "--kubeconfig", kubeconfig(t, w.Service.Config))
	expectEqual(t, "the exit code", code, 0)
	expectMatch(t, output, "warning: spec.resource.versions: v1alpha1 differs")
}

func TestOperatorsUpgradeDoesNotStopTheNextStart(t *testing.T) {
	s := newShop(t, setup{
		kind: testbed.Kind{Spec: fields("size: {type: integer}, debug: {type: boolean}, zone: {type: string}")},
		spec: []string{"projection: {fields: {exclude: [spec.debug, spec.zone]}}"},
	})
	source, copied := s.order("db", "{size: 1}")
	copied.Patch("spec: {zone: a}")
	s.crd.JSONPatch("[%s, {op: add, path: %s/required, value: [zone]}]", dropField("debug"), specSchema)
	s.definition.AwaitText("status.warnings", "no field spec.debug", "spec.zone is hidden, but it is required")
	s.whileDown(func() { source.Patch("spec: {size: 2}") })
	copied.Await("spec.size", "2")
	s.definition.AwaitReady()

	s.agent.KCP.Refuse(http.StatusUnprocessableEntity, http.MethodPost, "apiresourceschemas")
	s.whileDown(func() {
		s.crd.JSONPatch("[%s]", addField("tier", "{type: string}"))
		source.Patch("spec: {size: 3}")
	})
	s.definition.AwaitCondition("Ready", "SchemaRejected")
	copied.Await("spec.size", "3")
}

func TestStatusSaysThatARestartWouldStopTheSync(t *testing.T) {
	w := newWorld(t)
	w.Service.InstallCRD(w.CRD(testbed.Kind{Name: "Widget"}))
	rights := w.Grant(w.Group, "widgets")
	definition := w.Define("Widget")
	w.Agent()
	definition.AwaitReady()
	rights.JSONPatch("[{op: replace, path: /rules/0/verbs, value: [get, watch]}]")
	testbed.Eventually(t, func() error {
		definition.Patch("metadata: {annotations: {poke: v%s}}", definition.Get("metadata.resourceVersion"))
		return definition.Has(testbed.Condition("Valid", "reason"), "MissingRights")
	})
	definition.AwaitText("status.warnings", "could not be started again")
	rights.JSONPatch("[{op: replace, path: /rules/0/verbs, value: ['*']}]")
	definition.Await("status.warnings", "")
}

func TestHoldSurvivesANewExport(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}, note: {type: string}")}, spec: []string{"schemaUpdates: HoldBreaking"}})
	source, _ := s.order("db", "{note: kept}")
	held := s.definition.Get("status.resourceSchemaName")
	s.crd.JSONPatch("[%s]", dropField("note"))
	s.definition.AwaitCondition("Ready", "SchemaHeld")
	s.whileDown(func() { s.remakeExport(func() {}) })
	s.Export().Await("spec.latestResourceSchemas.#", "1")
	s.Export().Expect("spec.latestResourceSchemas.0", held)
	s.definition.AwaitCondition("Ready", "SchemaHeld")
	source.Await("spec.note", "kept")
}

func TestNewFieldsAreListedOrHeld(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}, spec: []string{"projection: {fields: {exclude: [spec.account]}}"}})
	s.upgrade(addField("account", "{type: string}"), addField("tier", "{type: string}"))
	s.definition.AwaitEvent("has new fields: spec.tier.")

	s.edit("{schemaUpdates: HoldNewFields}")
	before := s.definition.Get("status.resourceSchemaName")
	s.crd.JSONPatch("[%s]", addField("privileged", "{type: boolean}"))
	s.definition.AwaitText(message("Ready"), "these fields are new: spec.privileged")
	s.Export().Expect("spec.latestResourceSchemas.0", before)
	s.edit("{projection: {fields: {exclude: [spec.account, spec.privileged]}}}")
	s.Export().Expect("spec.latestResourceSchemas.0", before)
}

func TestKindCannotChangeUnderCopies(t *testing.T) {
	s := newShop(t, setup{})
	s.Install(testbed.Kind{Name: "Gadget"})
	source, copied := s.order("db", "{size: 0}")
	const otherKind = "{resource: {kind: Gadget}, projection: {kind: Widget}}"
	for i, edit := range []string{"{projection: {group: other.example.com}}", "{projection: {plural: others}}", "{projection: {kind: Other, plural: widgets}}", otherKind} {
		s.definition.Patch("spec: {projection: null}")
		s.definition.Patch("spec: %s", edit)
		s.definition.AwaitCondition("Valid", "CopiesExist")
		source.Patch("spec: {size: %d}", i)
		copied.Await("spec.size", fmt.Sprint(i))
	}
	s.whileDown(func() { source.Patch("spec: {size: 9}") })
	copied.Await("spec.size", "9")
	expectEqual(t, "the copies of the new kind", len(s.Copies("Gadget").List("")), 0)

	source.Delete()
	copied.AwaitGone()
	s.definition.AwaitReady()
	testbed.AwaitCopy(s.Copies("Gadget"), s.tenant, s.Order(s.tenant, "Widget", "new"))
}

func TestWhatKubernetesAcceptsIsPublished(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}})
	s.edit("{schemaUpdates: HoldBreaking}")
	// The pinned kcp does not have this CEL library.
	s.upgrade(addField("bucket", `{type: string, maxLength: 63, x-kubernetes-validations: [{rule: "!format.dns1123Label().validate(self).hasValue()"}]}`),
		`{op: add, path: /spec/versions/0/additionalPrinterColumns, value: [{name: Up, type: string, jsonPath: .status.a}, {name: Up, type: string, jsonPath: .status.b}]}`)
	schemaOf(s.World, s.definition).Expect("spec.versions.0.additionalPrinterColumns.#.name", `["Up","Up 2"]`)
	s.upgrade(addField("tier", "{type: string}"))
	s.definition.AwaitReady()
}
