package e2e_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestTokensAreRefusedFromTenants(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	s.tenant.Create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, namespace: default}}")
	for name, secret := range map[string]string{
		"account":                "kubernetes.io/service-account-token",
		"bootstrap-token-abcdef": "bootstrap.kubernetes.io/token",
	} {
		s.tenant.Create("{apiVersion: v1, kind: Secret, type: %s, metadata: {name: %s, namespace: default, annotations: {kubernetes.io/service-account.name: runner}}}", secret, name)
		source, _ := s.order(name, "{secret: "+name+"}")
		source.AwaitEvent(secret + " are not taken from tenants")
	}
	expectNone(t, "writes of Secrets", s.agent.Service.Requests("WRITE", "secrets"))
}

func TestPrimaryNamesOnlyItsTenantsOwn(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	running, runningCopy := s.order("running", "{secret: later}")
	providers := newSecret(s.Service, runningCopy.Namespace, "store", "providers")

	waiting := s.Order(s.tenant, "Widget", "waiting", "spec: {secret: store}")
	waiting.AwaitEvent("is taken")
	s.definition.AwaitText("status.failures", "allowForeign")
	newSecret(s.tenant.Client, "default", "store", "tenants")
	running.Patch("spec: {secret: store}")
	running.AwaitEvent("is taken")
	s.barrier()
	runningCopy.Expect("spec.secret", "later")
	expectEqual(t, "the copies of the one that waits", len(testbed.CopiesOf(s.Copies("Widget"), s.tenant, waiting)), 0)

	providers.Delete()
	s.CopyOf(s.tenant, waiting)
	runningCopy.Await("spec.secret", "store")
	awaitPassword(providers, "tenants")

	// A copy that runs already is reported, and still follows its source.
	running.Patch("spec: {secret: shared}")
	runningCopy.Await("spec.secret", "shared")
	newSecret(s.Service, runningCopy.Namespace, "shared", "providers")
	s.definition.AwaitText("status.failures", "/shared", "allowForeign")
	running.Patch("spec: {size: 2}")
	runningCopy.Await("spec.size", "2")

	s.definition.JSONPatch("[{op: add, path: /spec/related/0/allowForeign, value: true}]")
	s.definition.AwaitReady()
	s.order("allowed", "{secret: shared}")
	s.agent.AwaitSynced(3)
}

func TestOneBadNamespaceHidesNoForeignObject(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{`related: [{identifier: key, origin: kcp, kind: Secret,
		object: {reference: {path: spec.secret}, namespace: {reference: {path: spec.places}}}}]`}})
	_, copied := s.order("db", "{secret: store}")
	newSecret(s.Service, s.Name, "store", "providers")
	s.tenant.Object(s.Group+"/v1", "Widget", "default", "db").Patch("spec: {places: [Not_A_Name, %s]}", s.Name)
	s.definition.AwaitText("status.failures", "allowForeign")
	copied.Expect("spec.places", "")
}

func TestPrimaryWaitsForWhatIsRequired(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{"related: [{identifier: key, origin: kcp, kind: Secret, required: true, object: {reference: {path: spec.secret}}}]"}})
	source := s.Order(s.tenant, "Widget", "db", "spec: {secret: key}")
	source.AwaitEvent("it waits for secrets default/key")
	dropped := s.Order(s.tenant, "Widget", "dropped", "spec: {secret: never}")
	dropped.AwaitEvent("it waits for")
	dropped.Delete()
	dropped.AwaitGone()
	expectNone(t, "writes of widgets", s.agent.Service.Requests("WRITE", "widgets"))

	creation := s.agent.Service.Hold("POST", "widgets")
	key := newSecret(s.tenant.Client, "default", "key", "x")
	creation.AwaitHeld()
	keyCopy := s.Service.Secret(s.tenant.Cluster, "key")
	keyCopy.Expect("data.password", encoded("x"))
	uid := keyCopy.UID()
	creation.Open()
	s.agent.AwaitSynced(1)
	expectEqual(t, "the UID of the Secret's copy", keyCopy.UID(), uid)

	source.Delete()
	keyCopy.AwaitGone()
	key.Await("metadata.finalizers", "")
}
