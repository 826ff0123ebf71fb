package e2e_test

import (
	"net/http"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func (o *outlet) awaitTenantFields(want string) {
	o.t.Helper()
	o.tenantCRD().Await("spec.versions.0.schema.openAPIV3Schema.properties.spec.properties|@keys", want)
}

func TestClusterCRDFollowsTheOperatorUnlessItIsHeld(t *testing.T) {
	o := newOutlet(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}, spec: []string{"schemaUpdates: HoldBreaking"}})
	o.upgrade(addField("zone", "{type: string}"))
	o.awaitTenantFields(`["size","zone"]`)

	// Neither a restart, nor a tenant's own edit, nor a cluster that joins now gets round the hold.
	o.whileDown(func() {
		o.crd.JSONPatch("[%s]", dropField("size"))
		o.tenantCRD().JSONPatch("[%s]", dropField("size"))
	})
	o.definition.AwaitCondition("Published", "SchemaHeld")
	o.awaitTenantFields(`["size","zone"]`)
	o.use(o.Join(bed.Cluster(1)))
	o.awaitTenantFields(`["size","zone"]`)
	o.barrier()

	o.edit("{schemaUpdates: null}")
	o.awaitTenantFields(`["zone"]`)

	o.definition.Delete()
	o.cluster.Registration.Await("status.definitions", "0")
	o.tenantCRD().Expect("metadata.deletionTimestamp", "")
}

func TestClusterWithoutRightsToItsCRDIsToldWhatToApply(t *testing.T) {
	o := newOutlet(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}})
	const identity = `{apiGroups: [""], resources: [namespaces], verbs: [get]}`
	o.tenantRole().Patch("rules: [%s, {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}]", identity)
	o.barrier()
	o.upgrade(addField("zone", "{type: string}"))
	o.cluster.Registration.AwaitCondition("Published", "CRDOutdated")
	o.cluster.Registration.AwaitText(message("Published"), "syncvisor join "+o.cluster.Name)
	o.definition.AwaitReady()
	o.barrier()
	o.cluster.Apply(o.cluster.Invitation())
	o.cluster.Registration.AwaitReady()

	o.tenantRole().Patch("rules: [%s]", identity)
	o.whileDown(func() {})
	o.barrier()
}

func TestClusterThatRevertsItsCRDCostsNoCopyAField(t *testing.T) {
	o := newOutlet(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}})
	older := o.cluster.Invitation()
	source, copied := o.order("db", "{size: 1}")
	o.upgrade(addField("zone", "{type: string}"))
	o.awaitTenantFields(`["size","zone"]`)
	setNewField(t, source, "zone", "north")
	copied.Await("spec.zone", "north")

	o.cluster.Proxy.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is("PATCH", "customresourcedefinitions") {
			http.Error(w, "not now", http.StatusServiceUnavailable)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	o.cluster.Apply(older)
	o.definition.AwaitText("status.failures", "may hide some of its fields")
	copied.Expect("[spec.zone,metadata.generation]", `["north",2]`)

	o.cluster.Proxy.Intercept(nil)
	o.cluster.Registration.Await("status.objects.[synced,failing]", "[1,0]")
	copied.Expect("[spec.zone,metadata.generation]", `["north",2]`)
}

func TestClusterGetsItsCRDCreatedButKeepsAForeignOne(t *testing.T) {
	o := newOutlet(t, setup{})
	o.tenantRole().JSONPatch(`[{op: add, path: /rules/-, value: {apiGroups: [apiextensions.k8s.io, %s], resources: ["*"], verbs: ["*"]}}]`, o.Group)
	foreign := o.cluster.InstallCRD(o.CRD(testbed.Kind{Name: "Gadget", Spec: fields("own: {type: string}")}))
	gadget, before := o.Order(o.tenant, "Gadget", "own"), foreign.Get("metadata.resourceVersion")
	for _, kind := range []string{"Gadget", "Gizmo"} {
		o.Install(testbed.Kind{Name: kind})
		o.Define(kind).AwaitReady()
	}
	o.CopyOf(o.tenant, o.Order(o.tenant, "Gizmo", "g"))
	o.cluster.Registration.AwaitCondition("Published", "CRDForeign")
	o.barrier()
	foreign.Expect("metadata.resourceVersion", before)
	gadget.Expect("metadata.finalizers", "")

	foreign.Patch("metadata: {labels: {syncagent.kcp.io/agent-name: %s}}", o.Name)
	o.CopyOf(o.tenant, gadget)
	o.cluster.Registration.AwaitReady()
}

func TestClusterThatTakesItsCRDBackLosesNoCopy(t *testing.T) {
	o := newOutlet(t, setup{})
	source, copied := o.order("db", "{}")
	o.tenantCRD().Patch("metadata: {labels: null}")
	source.Delete()
	o.cluster.Registration.AwaitCondition("Ready", "CRDForeign")
	copied.Expect("metadata.deletionTimestamp", "")
}

func TestClusterThatPrunesItsCRDLosesNoCopy(t *testing.T) {
	for name, prune := range map[string]func(o *outlet){
		"while the agent runs":    func(o *outlet) { o.tenantCRD().Delete() },
		"while the agent is down": func(o *outlet) { o.whileDown(o.tenantCRD().Delete) },
		"unseen by the agent": func(o *outlet) {
			o.tenantRole().Patch(`rules: [{apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}]`)
			o.barrier()
			o.tenantCRD().Delete()
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOutlet(t, setup{grants: secrets, spec: []string{tenantSecret}})
			newSecret(o.cluster.Client, o.cluster.Home, "key", "x")
			_, copied := o.order("db", "{size: 1, secret: key}")
			awaitPassword(o.Service.Secret(o.cluster.Cluster, "key"), "x")
			uid := copied.UID()

			prune(o)
			o.tenantCRD().AwaitGone()
			copied.AwaitText("metadata.annotations", "retained-at")
			o.Service.Secret(o.cluster.Cluster, "key").Expect("metadata.deletionTimestamp", "")
			o.cluster.Registration.AwaitCondition("Published", "CRDMissing")
			o.cluster.Registration.Await("status.objects.retained", "1")

			o.cluster.Apply(o.cluster.Invitation())
			source, _ := o.order("db", "{size: 2, secret: key}")
			copied.Await("[metadata.uid,spec.size]", `["`+uid+`",2]`)
			source.Delete()
			copied.AwaitGone()
		})
	}
}

func TestClusterCannotEditItsWayRoundTheSchema(t *testing.T) {
	o := newOutlet(t, setup{
		kind: testbed.Kind{Spec: `{type: object, x-kubernetes-validations: [{rule: "!has(self.size) || self.size != 7", message: not seven}],
			properties: {size: {type: integer}, hidden: {type: string}, tier: {type: string, default: basic}, replicas: {type: integer, maximum: 3}}}`},
		spec: []string{"projection: {fields: {exclude: [spec.hidden]}}", `mutation: {spec: [{cel: {path: spec.tier, expression: "has(self.spec.hidden) ? 'leaked' : value"}}]}`},
	})
	o.tenantRole().Patch(`rules: [{apiGroups: [""], resources: [namespaces], verbs: [get]}]`)
	o.barrier()
	o.tenantCRD().JSONPatch("[{op: replace, path: %s, value: {type: object, x-kubernetes-preserve-unknown-fields: true}}]", specSchema)

	source, copied := o.order("db", "{size: 1}")
	setNewField(t, source, "hidden", "mine")
	source.Patch("spec: {size: 2}")
	copied.Await("spec", `{"size":2,"tier":"basic"}`)

	for spec, cause := range map[string]string{"{size: 7}": "not seven", "{size: 2, replicas: 9}": "less than or equal to 3", "{size: large, replicas: 1}": "must be of type integer"} {
		source.Patch("spec: %s", spec)
		o.definition.AwaitText("status.failures", "breaks the published schema", cause)
		source.Patch("spec: {size: 2, replicas: null}")
	}
	copied.Expect("spec.size", "2")
}
