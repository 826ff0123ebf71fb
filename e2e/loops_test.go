package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestRelatedCopyIsNoOrder(t *testing.T) {
	s := newShop(t, setup{})
	s.Install(testbed.Kind{Name: "Plan"})
	s.Define("Plan", fmt.Sprintf(`related: [{identifier: made, origin: service, group: %s, version: v1, resource: widgets, cleanupPolicy: MatchOrigin,
		object: {selector: {matchLabels: {made: "yes"}, rewrite: {template: {template: "{{ .Value }}"}}}}}]`, s.Group)).AwaitReady()
	plan := s.Order(s.tenant, "Plan", "nightly")
	namespace := s.CopyOf(s.tenant, plan).Namespace
	original := s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: backup, namespace: %q, labels: {made: 'yes'}}}", s.Group, namespace)
	plan.AwaitText(announcement("made.0"), "backup")
	delivered := s.tenant.Object(s.Group+"/v1", "Widget", "default", "backup")

	// Nor does a tenant's order come back up because of its labels.
	own := s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: own, namespace: default, labels: {made: 'yes'}}}", s.Group)
	s.CopyOf(s.tenant, own)
	s.whileDown(func() {})
	s.barrier()
	delivered.Expect("metadata.finalizers", "")
	expectEqual(t, "the widgets in the service cluster", len(s.Copies("Widget").List("")), 2)
	expectEqual(t, "the tenant's widgets", len(delivered.Named("", "").List("")), 2)

	original.Delete()
	delivered.AwaitGone()
}

func TestSuppliedSecretIsNoCredential(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{plainNames, `related: [
		{identifier: key, origin: kcp, kind: Secret, object: {reference: {path: spec.key}}},
		{identifier: login, origin: service, kind: Secret, object: {template: {template: '{{ .Object.metadata.name }}{{ if eq .Side "kcp" }}-echo{{ end }}'}}}]`}})
	newSecret(s.tenant.Client, "default", "db", "x")
	_, copied := s.order("db", "{key: db}")
	awaitPassword(s.Service.Secret(copied.Namespace, "db"), "x")
	s.whileDown(func() {})
	s.agent.AwaitSynced(1)
	testbed.Must(t, s.tenant.Secret("default", "db-echo").Gone())
}

// expectOneWay checks that of two Secrets with one name, the provider's is the original.
func (s *shop) expectOneWay(user, original, delivered testbed.Object) {
	s.t.Helper()
	s.agent.AwaitSynced(2)
	original.Patch("stringData: {password: rotated}")
	awaitPassword(delivered, "rotated")
	s.whileDown(func() { delivered.Patch("stringData: {password: edited}") })
	awaitPassword(delivered, "rotated")
	s.agent.AwaitSynced(2)
	user.Delete()
	user.AwaitGone()
	original.Expect("[data.password,metadata.annotations]", fmt.Sprintf("[%q]", encoded("rotated")))
	expectNone(s.t, "writes to the original", s.agent.Service.Requests("WRITE", "secrets"))
	delivered.Await("metadata.finalizers", "")
}

func TestCredentialsComeBackByName(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	_, copied := s.order("issuer", "{login: token}")
	original, delivered := newSecret(s.Service, copied.Namespace, "token", "x"), s.tenant.Secret("default", "token")
	awaitPassword(delivered, "x")
	user, _ := s.order("user", "{key: token}")
	s.expectOneWay(user, original, delivered)
}

func TestKeptCredentialsDoNotPassForTheirOriginal(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{strings.Replace(bothWays, "cleanup: true", "cleanupPolicy: Orphan", 1)}})
	w := s.serve("db")
	w.login.Delete()
	user, _ := s.order("user", "{key: db-login}")
	user.AwaitEvent("whose original the provider has deleted")
	testbed.Must(t, w.login.Gone())
}

func TestCredentialsThatBearTheirPrimarysRecordAreDelivered(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{plainNames, bothWays}})
	_, copied := s.order("db", "{login: db}")
	newSecret(s.Service, copied.Namespace, "db", "x", "labels: "+copied.Get("metadata.labels")+", annotations: "+copied.Get("metadata.annotations"))
	awaitPassword(s.tenant.Secret("default", "db"), "x")
}

func TestTakeoverKeepsTheOriginalOfARoundTrip(t *testing.T) {
	s := stoppedShop(t)
	original, delivered, up := s.leaveSecret("token", false)
	delivered.Patch("metadata: {finalizers: [%s]}", finalizer)
	down := strings.Replace(up, stateKey("", s.tenant.Cluster, "token"), stateKey(s.tenant.Cluster, "default", "token"), 1)
	user := s.leave("a-user", `{"key":"token"}`, down)
	s.leave("issuer", `{"login":"token"}`, up)
	s.agent.Restart()
	s.expectOneWay(user.source, original, delivered)
}

func TestTakeoverOfADeletedSourceKnowsItsPath(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{"enableWorkspacePaths: true", `related: [{identifier: login, origin: service, kind: Secret, cleanup: true,
		object: {template: {template: '{{ .ClusterPath | replace ":" "-" }}-login'}}}]`}})
	s.agent.Stop()
	s.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", s.tenant.Cluster)
	_, delivered, state := s.leaveSecret("root-"+s.tenant.Name+"-login", false)
	doomed := s.leave("doomed", "{}", state)
	doomed.source.Delete()
	s.agent.Restart()
	doomed.source.AwaitGone()
	testbed.Must(t, delivered.Gone())
}

func TestLoopsOnRelatedCopiesBackOff(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	up, down := s.serve("up"), s.serve("down")
	for i, fight := range []struct {
		source testbed.Object
		blow   func() error
		text   string
	}{
		{up.source, up.loginCopy.TryDelete, "keeps deleting the copy"},
		{down.source, func() error { return down.keyCopy.TryPatch("stringData: {password: theirs}") }, "keeps changing"},
	} {
		testbed.Eventually(t, func() error {
			_ = fight.blow() // The copy may be missing.
			return testbed.Unless(strings.Contains(fight.source.Events(), fight.text), "%s has no event", fight.source)
		})
		s.definition.AwaitText("status.failures", fight.text)
		expectEqual(t, fmt.Sprint("the events of fight ", i), strings.Count(fight.source.Events(), fight.text), 1)
	}
	awaitPassword(up.loginCopy, "x")
	awaitPassword(down.keyCopy, "x")
}

// kcp deletes the token of a service account that it does not have.
func TestOneSecretUsedAgainAndAgainIsNoLoop(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	key := newSecret(s.tenant.Client, "default", "key", "x")
	source, _ := s.order("db", "{}")
	for range 9 {
		source.Patch("spec: {secret: key}")
		key.AwaitText("metadata.finalizers", finalizer)
		s.Service.Secret(s.tenant.Cluster, "key").Await("data.password", encoded("x"))
		source.Patch("spec: {secret: null}")
		key.Await("metadata.finalizers", "")
	}
	expectAbsent(t, "the events", source.Events(), "another writer")
}

func TestCopyThatKCPKeepsDeletingBacksOff(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{credentials("cleanupPolicy: MatchOrigin")}})
	source, copied := s.order("db", "{secret: token}")
	s.Service.Create(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, stringData: {token: x},
		metadata: {name: token, namespace: %q, annotations: {kubernetes.io/service-account.name: account}}}`, copied.Namespace)
	source.AwaitEvent("keeps deleting the copy")
	s.definition.Await("status.objects.failing", "1")
	if creations := len(s.agent.KCP.Requests(http.MethodPost, "secrets")); creations > 20 {
		t.Errorf("the copy was made %d times", creations)
	}
}
