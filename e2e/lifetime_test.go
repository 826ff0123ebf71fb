package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const (
	holdUp = "metadata: {finalizers: [example.com/operator]}"
	letGo  = "metadata: {finalizers: null}"
)

// A served widget has sent a key and got a login.
type served struct{ source, copied, key, keyCopy, login, loginCopy testbed.Object }

// serve needs the entries of bothWays.
func (s *shop) serve(name string) (w served) {
	s.t.Helper()
	w.key = newSecret(s.tenant.Client, "default", name+"-key", "x")
	w.source, w.copied = s.order(name, fmt.Sprintf("{key: %s-key, login: %[1]s-login}", name))
	w.login = newSecret(s.Service, w.copied.Namespace, name+"-login", "x")
	w.keyCopy, w.loginCopy = s.Service.Secret(w.copied.Namespace, w.key.Name), s.tenant.Secret("default", w.login.Name)
	awaitPassword(w.keyCopy, "x")
	w.source.AwaitText(announcement("login.0"), w.login.Name)
	return w
}

func (w served) awaitReleased() {
	w.keyCopy.AwaitGone()
	w.loginCopy.AwaitGone()
	w.key.Await("metadata.finalizers", "")
	w.login.UID()
}

func TestOperatorKeepsItsCredentialsToTearDown(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	plain, together := s.serve("plain"), s.serve("together")
	together.key.Delete() // As one kubectl delete does it.
	for _, w := range []served{plain, together} {
		w.copied.Patch(holdUp)
		w.source.Delete()
		w.copied.AwaitText("metadata", "deletionTimestamp")
	}
	s.whileDown(func() {})
	plain.key.Patch("stringData: {password: rotated}")
	awaitPassword(plain.keyCopy, "rotated")

	// This one's withdrawal is seen last, and takes as long as any.
	withdrawn := s.serve("withdrawn")
	withdrawn.key.Delete()
	withdrawn.key.AwaitGone()
	testbed.Must(t, withdrawn.keyCopy.Gone())
	awaitPassword(together.keyCopy, "x")

	for _, w := range []served{plain, together} {
		w.copied.Patch(letGo)
		w.source.AwaitGone()
		testbed.Must(t, w.keyCopy.Gone())
	}
	plain.awaitReleased()
	together.key.AwaitGone()
}

func TestSharedCopyFollowsTheMostCarefulPolicy(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{credentials("cleanupPolicy: MatchOrigin")}})
	s.Install(testbed.Kind{Name: "Gadget"})
	s.Define("Gadget", credentials("cleanupPolicy: Orphan")).AwaitReady()
	for first, name := range []string{"careful-first", "careful-last"} {
		widget, copied := s.order(name, "{secret: "+name+"}")
		users := []testbed.Object{s.Order(s.tenant, "Gadget", name, "spec: {secret: "+name+"}"), widget}
		newSecret(s.Service, copied.Namespace, name, "x")
		delivered := s.tenant.Secret("default", name)
		delivered.Await(testbed.Annotation(record)+"|@fromstr|users.#", "2")
		for _, user := range []testbed.Object{users[first], users[1-first]} {
			user.Delete()
			user.AwaitGone()
		}
		delivered.Expect("data.password", encoded("x"))
	}
}

func TestUsesOutliveTheirPrimary(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	vanished, orphaned, late, bystander := s.serve("vanished"), s.serve("orphaned"), s.serve("late"), s.serve("bystander")
	uid := bystander.keyCopy.UID()
	s.whileDown(func() {
		for _, w := range []served{vanished, orphaned, late} {
			w.source.Patch(letGo)
			w.source.Delete()
		}
		vanished.copied.Delete()
		bystander.copied.Delete()
	})
	vanished.awaitReleased()

	// An orphan keeps what it was sent, and holds nothing of its tenant's.
	s.definition.Await("status.objects", `{"failing":0,"orphans":2,"synced":1}`)
	orphaned.key.Await("metadata.finalizers", "")
	late.key.Await("metadata.finalizers", "")
	late.key.Delete()
	late.key.AwaitGone()
	s.barrier()
	awaitPassword(late.keyCopy, "x")

	s.cli("", "orphans", "--delete", "--yes")
	orphaned.awaitReleased()
	late.keyCopy.AwaitGone()
	s.definition.Await("status.objects.orphans", "0")
	expectEqual(t, "the UID of a copy that is still needed", bystander.keyCopy.UID(), uid)
}

func TestPrimaryThatHasLostItsUsesKeepsASharedCopy(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	witness := s.serve("witness")
	_, paused := s.order("paused", "{key: witness-key}")
	paused.AwaitText(testbed.Annotation(record), "witness-key")
	uid := witness.keyCopy.UID()
	s.whileDown(func() {
		forgetful, err := sjson.Delete(paused.Get(testbed.Annotation(record)), "uses")
		testbed.Must(t, err)
		paused.Patch("metadata: {annotations: {%s: %q, syncagent.kcp.io/paused: 'true'}}", record, forgetful)
		witness.source.Patch(letGo)
		witness.source.Delete()
		witness.copied.Delete()
	})
	s.definition.Await("status.objects.orphans", "2")
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes", "--include-unbound"), "witness-key: an object of its tenant may still need it")

	paused.Patch("metadata: {annotations: {syncagent.kcp.io/paused: null}}")
	paused.AwaitText(testbed.Annotation(record), "witness-key")
	s.agent.AwaitSynced(1)
	expectEqual(t, "the UID of the shared copy", witness.keyCopy.UID(), uid)
}

func TestCopyRetainedAtATakeoverKeepsWhatItWasSent(t *testing.T) {
	s := stoppedShop(t)
	s.definition.Patch("spec: {synchronization: {enabled: true, deletion: Retain}}")
	key, keyCopy, state := s.leaveSecret("key", true)
	retained := s.leave("retained", `{"key":"key"}`, state)
	retained.source.Delete()
	last := s.leave("last", `{"key":"key"}`, state)
	s.agent.Restart()
	retained.source.AwaitGone()
	s.agent.AwaitSynced(1)
	last.source.Patch("spec: {key: null}")
	key.Await("metadata.finalizers", "")
	awaitPassword(keyCopy, "old")
}

func TestRecreatedCRDLeavesNoRelatedCopy(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	w := s.serve("db")
	s.crd.Delete()
	s.crd.AwaitGone()
	w.source.Delete()
	s.Service.InstallCRD(s.CRD(testbed.Kind{Name: "Widget"}))
	w.source.AwaitGone()
	w.awaitReleased()
}

func TestRelatedCopyThatMustStayIsListed(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	w := s.serve("db")
	s.NewTenant() // With none, kcp does not serve the kind, and nothing is counted.
	s.whileDown(func() {
		w.key.Patch(letGo)
		w.source.Patch(letGo)
		w.copied.Delete()
		s.tenant.Workspace.Delete()
		s.tenant.Workspace.AwaitGone()
	})
	s.definition.Await("status.objects.orphans", "1")
	listed := gjson.Parse(s.cli("", "orphans", "-o", "json"))
	expectEqual(t, "the list", listed.Get("#.[related,copy,bound]|@ugly").Raw, fmt.Sprintf(`[["secrets","%s/db-key",false]]`, w.keyCopy.Namespace))
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes"), "add --include-unbound")
	w.keyCopy.UID()
	s.cli("", "orphans", "--delete", "--yes", "--include-unbound")
	testbed.Must(t, w.keyCopy.Gone())
	s.definition.Await("status.objects.orphans", "0")
}

func TestStrippedRelatedCopyIsRepairedOnlyUnderItsUID(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	w := s.serve("db")
	s.barrier()
	for i, strip := range []func(func()){func(act func()) { act() }, s.whileDown} {
		password := fmt.Sprint("rotated-", i)
		strip(func() {
			w.keyCopy.Patch("metadata: {annotations: null}")
			w.loginCopy.Patch("metadata: {annotations: null}")
			w.key.Patch("stringData: {password: %s}", password)
			w.login.Patch("stringData: {password: %s}", password)
		})
		awaitPassword(w.keyCopy, password)
		awaitPassword(w.loginCopy, password)
	}

	s.whileDown(func() {
		w.keyCopy.Delete()
		newSecret(s.Service, w.keyCopy.Namespace, w.keyCopy.Name, "providers")
		s.forgetRequests()
	})
	w.source.AwaitEvent("is taken")
	w.source.Delete()
	w.source.AwaitGone()
	expectNone(t, "writes to the provider's Secret", s.agent.Service.Requests("WRITE", w.keyCopy.Name))
}

func TestClusterScopedPrimaryHoldsUpNoNamespace(t *testing.T) {
	const within = `namespace: {template: {template: '{{ if eq .Side "kcp" }}team{{ else }}{{ .ClusterName }}{{ end }}'}}`
	s := newShop(t, setup{kind: testbed.Kind{Cluster: true}, grants: secrets, spec: []string{fmt.Sprintf(`related: [
		{identifier: key, origin: kcp, kind: Secret, object: {template: {template: key}, %s}},
		{identifier: login, origin: service, kind: Secret, cleanupPolicy: MatchOrigin, object: {template: {template: login}, %[1]s}}]`, within)}})
	other := s.NewTenant()
	var sources []testbed.Object
	for _, tenant := range []*testbed.Tenant{s.tenant, other} {
		tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
		newSecret(tenant.Client, "team", "key", "x")
		sources = append(sources, tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db}}", s.Group))
		awaitPassword(s.Service.Secret(tenant.Cluster, "key"), "x")
		newSecret(s.Service, tenant.Cluster, "login", "x")
		sources[len(sources)-1].AwaitText(announcement("login.0"), "login")
	}
	s.forgetRequests()
	for _, doomed := range []testbed.Object{s.tenant.Object("v1", "Namespace", "", "team"), other.Workspace} {
		doomed.Delete()
		doomed.AwaitGone()
	}
	s.Service.Secret(other.Cluster, "key").AwaitGone()
	sources[0].AwaitEvent("the namespace team has been deleted")
	awaitPassword(s.Service.Secret(s.tenant.Cluster, "key"), "x")
	for _, request := range s.agent.KCP.Requests(http.MethodPost, "namespaces") {
		if !request.Is("", "secrets") && !request.Is("", "events") {
			t.Errorf("a namespace is made again: %v", request)
		}
	}

	s.tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
	awaitPassword(s.tenant.Secret("team", "login"), "x")
}
