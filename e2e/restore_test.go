package e2e_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// outrun writes to an object until its server's revision is far past that of a backup.
func outrun(object testbed.Object, writes int) {
	for i := range writes {
		object.Patch("metadata: {labels: {write: w%d}}", i)
	}
}

// unnoticed hides a restart as a load balancer can: watches end without an error, and the next requests merely take long.
func unnoticed(proxy *testbed.Proxy, restart func()) {
	away := proxy.Hold("")
	proxy.EndWatches()
	restart()
	away.Open()
}

func TestServiceClusterIsRestoredUnderTheAgent(t *testing.T) {
	t.Parallel()
	own := *bed
	own.Service = testbed.StartService(t)
	s := openShop(t, own.NewWorld(t), setup{spec: []string{"synchronization: {enabled: true, deletion: Retain}"}})
	namespace := s.Service.Object("v1", "Namespace", "", s.Name)
	source, copied := s.order("db", "{size: 1}")
	retained, retainedCopy := s.order("retained", "{}")
	restore := own.Service.Backup()

	outrun(namespace, 300)
	retained.Delete()
	retained.AwaitGone()
	later, _ := s.order("later", "{}")
	s.edit("{%s}", plainNames)
	unnoticed(s.agent.Service, restore)
	copied.SetStatus("{phase: Restored}")
	source.Await("status.phase", "Restored")
	s.CopyOf(s.tenant, later)
	later.AwaitEvent("CopyRecreated")
	s.edit("{mutation: {spec: [{regex: {path: spec.class, replacement: second}}]}}")
	copied.Await("spec.class", "second")

	retainedCopy.Expect(testbed.Annotation("syncagent.kcp.io/retained-at"), "")
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes"), "its definition retains copies", `0 deleted\.`)
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes", "--older-than=1s"), `0 deleted\.`)
	expectMatch(t, s.cli("", "orphans", "--delete", "--dry-run", "--older-than=0s"), `1 deleted`)

	// This time the revision is past the old one, and the generation is the same, before the agent gets through.
	restore = own.Service.Backup()
	s.edit("{mutation: {spec: [{regex: {path: spec.class, replacement: lost}}]}}")
	copied.Await("spec.class", "lost")
	unnoticed(s.agent.Service, func() {
		restore()
		s.definition.Patch("spec: {mutation: {spec: [{regex: {path: spec.class, replacement: third}}]}}")
		copied.SetStatus("{phase: Again}")
		outrun(namespace, 100)
	})
	source.Await("status.phase", "Again")
	copied.Await("spec.class", "third")
}

func TestKCPIsRestoredUnderTheAgent(t *testing.T) {
	t.Parallel()
	own := *bed
	own.KCP = testbed.StartKCP(t, "127.0.0.1")
	s := openShop(t, own.NewWorld(t), setup{})
	source, copied := s.order("db", "{size: 1}")
	deleted, deletedCopy := s.order("deleted", "{}")
	deletedCopy.Patch("metadata: {finalizers: [example.com/operator]}")
	deleted.Delete()
	deletedCopy.AwaitText("metadata", "deletionTimestamp")
	restore := own.KCP.Backup()

	outrun(source, 300)
	source.Patch("spec: {size: 2}")
	copied.Await("spec.size", "2")
	deletedAt := deleted.Get("metadata.deletionTimestamp")
	deletedCopy.Patch("metadata: {finalizers: null}")
	deleted.AwaitGone()
	testbed.Eventually(t, func() error { // Timestamps count whole seconds.
		return testbed.Unless(time.Now().UTC().Format(time.RFC3339) > deletedAt, "it is still %s", deletedAt)
	})
	_, namesakesCopy := s.order("deleted", "{}")
	uid := namesakesCopy.UID()

	unnoticed(s.agent.KCP, restore)
	copied.Await("spec.size", "1")
	testbed.Eventually(t, func() error { return source.TryPatch("spec: {size: 3}") })
	copied.Await("spec.size", "3")
	deleted.AwaitGone()
	s.definition.Await("status.objects.orphans", "1")
	expectEqual(t, "the copy that is younger than the restored deletion", namesakesCopy.UID(), uid)
}

// remakeExport deletes the export, and applies it again as the install guide has it.
func (s *shop) remakeExport(between func()) {
	s.t.Helper()
	s.Export().Delete()
	s.Export().AwaitGone()
	between()
	_, err := s.TryCreate(testbed.Documents(s.t, testbed.ReadFile(s.t, "examples/kcp/provider.yaml"))[0])
	testbed.Must(s.t, err)
}

func TestChangedExportIdentityIsReported(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{}")
	identity := s.Export().Get("status.identityHash")
	s.definition.Await("status.exportIdentity", identity)
	s.whileDown(func() {
		source.Patch("metadata: {finalizers: null}") // This stands in for the restart of kcp that would hide it.
		source.Delete()
		s.remakeExport(s.Secret("kcp-system", testbed.ExportName).Delete)
	})
	s.definition.AwaitCondition("Ready", "ExportIdentityChanged")
	s.definition.Expect("status.exportIdentity", identity)
	output, code := s.try("", "orphans", "--delete", "--yes", "--include-unbound")
	expectEqual(t, "the exit code", code, 1)
	expectMatch(t, output, "identity has changed from "+identity)
	copied.UID()

	s.definition.SetStatus("{exportIdentity: null}")
	s.definition.Await("status.exportIdentity", s.Export().Get("status.identityHash"))
	s.definition.AwaitCondition("Published", "Published")
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes"), `0 deleted\.`)
}

func TestLaggingBindingRemovesNothing(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}})
	lagging := s.NewTenant()
	lagging.InstallCRD(strings.Replace(s.CRD(testbed.Kind{Name: "Wagon"}), "names: {", "names: {shortNames: [wg], ", 1))
	s.upgrade("{op: add, path: /spec/names/shortNames, value: [wg]}", addField("protected", "{type: boolean}"))
	lagging.Binding.AwaitText("status.conditions", "NamingConflicts")
	protected, protectedCopy := s.order("protected", "{size: 1}")
	plain, plainCopy := s.order("plain", "{size: 1}")
	s.order("settled", "{size: 1}")
	setNewField(t, protected, "protected", "true")
	protectedCopy.Await("spec.protected", "true")

	// Whose schema serves a list across workspaces is up to chance, so the proxy takes the lagging tenant's.
	var readsFail atomic.Bool
	s.agent.KCP.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case request.Is(http.MethodGet, "/clusters/*/", "/widgets"):
			answer := httptest.NewRecorder()
			forward.ServeHTTP(answer, r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(answer.Code)
			_, _ = io.WriteString(w, strings.ReplaceAll(answer.Body.String(), `"protected":true,`, ""))
		case request.Is(http.MethodGet, "/widgets/") && readsFail.Load():
			http.Error(w, "no", http.StatusBadGateway)
		default:
			forward.ServeHTTP(w, r)
		}
	})
	s.whileDown(s.forgetRequests)
	s.agent.AwaitSynced(3)
	expectNone(t, "writes at a restart", s.requests("WRITE", "widgets"))
	expectNone(t, "reads of a source that the list has whole", s.requests("", "widgets/settled"))

	s.whileDown(func() {
		readsFail.Store(true)
		plain.Patch("spec: {protected: true}")
	})
	s.definition.Await("status.objects.failing", "2")
	readsFail.Store(false)
	plainCopy.Await("spec.protected", "true")
	protectedCopy.Expect("[spec.protected,metadata.generation]", "[true,2]")
}

func TestRestoredCopyIsFoundBeforeTheAgentHasListedAgain(t *testing.T) {
	t.Parallel()
	own := *bed
	own.Service = testbed.StartService(t)
	s := openShop(t, own.NewWorld(t), setup{})
	source, copied := s.order("db", "{size: 1}")
	s.edit("{%s}", plainNames)
	restore := own.Service.Backup()
	source.Delete()
	source.AwaitGone()
	s.barrier()

	lists := s.agent.Service.Hold(http.MethodGet, "/widgets?limit=100")
	restore()
	lists.AwaitHeld()
	s.Order(s.tenant, "Widget", "db", "spec: {size: 2}")
	testbed.Eventually(t, func() error {
		testbed.Must(t, testbed.Unless(len(s.Copies("Widget").List("")) == 1, "there is a second copy"))
		return copied.Has("spec.size", "2")
	})
}
