package e2e_test

import (
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// These follow api-syncagent's formats and share no code with the agent.

func sha(format string, arguments ...any) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, format, arguments...)))
}

func stateName(cluster, apiVersion, kind, name string) string {
	return "obj-state-" + cluster + "-" + sha(`{"apiVersion":%q,"kind":%q,"name":%q,"namespace":"default"}`+"\n", apiVersion, kind, name)[:20]
}

func stateKey(cluster, namespace, name string) string {
	return sha(`{"ClusterName":%q,"WorkspacePath":"","Namespace":%q,"Name":%q}`+"\n", cluster, namespace, name)
}

func TestLegacyFixturesMatchTheGoldenValues(t *testing.T) {
	expectEqual(t, "the name", stateName("1a2b3c4d5e6f7g8h", "db.example.com/v1", "Database", "my-db"), "obj-state-1a2b3c4d5e6f7g8h-df67bcabc08b46c7199d")
	expectEqual(t, "the key", stateKey("1a2b3c4d5e6f7g8h", "default", "my-db"), "ea6fdaa350c6276851edcb91afa864c2151734a8")
}

// leftover is a widget as api-syncagent leaves it.
type leftover struct{ source, copied, state testbed.Object }

// leave builds a synced widget. related are further entries of its state Secret, as flow YAML.
func (s *shop) leave(name, spec string, related ...string) leftover {
	s.t.Helper()
	links := fmt.Sprintf("syncagent.kcp.io/remote-object-cluster: %q, syncagent.kcp.io/remote-object-name-hash: %q, syncagent.kcp.io/remote-object-namespace-hash: %q",
		s.tenant.Cluster, sha("%s", name), sha("default"))
	last := fmt.Sprintf(`{"apiVersion":"%s/v1","kind":"Widget","metadata":{"name":%q,"namespace":"default","labels":{"old":"x"}},"spec":%s}`, s.Group, name, spec)
	config := *s.Service.Config
	config.UserAgent = "api-syncagent/v0.7.0"
	l := leftover{
		source: s.tenant.Create("%s", last),
		copied: testbed.NewClient(s.t, &config).Create(`{apiVersion: %s/v1, kind: Widget, metadata: {name: legacy-%s, namespace: %q, labels: {old: x, syncagent.kcp.io/agent-name: %s, %s},
			annotations: {syncagent.kcp.io/remote-object-name: %[2]s, syncagent.kcp.io/remote-object-namespace: default}}, spec: %[6]s}`, s.Group, name, s.tenant.Cluster, s.Name, links, spec),
		state: s.Service.Create("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s, labels: {syncagent.kcp.io/object-state: 'true', %s}}, stringData: {%q: %q, %s}}",
			stateName(s.tenant.Cluster, s.Group+"/v1", "Widget", name), s.Name, links, stateKey(s.tenant.Cluster, "default", name), last, strings.Join(related, ",")),
	}
	l.source.Patch("metadata: {finalizers: [%s]}", finalizer)
	l.copied = s.Copies("Widget").Named(l.copied.Namespace, l.copied.Name)
	return l
}

// leaveSecret builds a synced Secret with the keys password and old, and returns its entry for a state Secret.
func (s *shop) leaveSecret(name string, fromKCP bool) (original, copied testbed.Object, entry string) {
	s.t.Helper()
	text := func(namespace string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":%q,"namespace":%q},"type":"Opaque","data":{"password":"b2xk","old":"b2xk"}}`, name, namespace)
	}
	inKCP, inService := s.tenant.Create("%s", text("default")), s.Service.Create("%s", text(s.tenant.Cluster))
	if !fromKCP {
		return inService, inKCP, fmt.Sprintf("%q: %q", stateKey("", s.tenant.Cluster, name), text(s.tenant.Cluster))
	}
	inKCP.Patch("metadata: {finalizers: [%s]}", finalizer)
	return inKCP, inService, fmt.Sprintf("%q: %q", stateKey(s.tenant.Cluster, "default", name), text("default"))
}

const bothWays = `related: [{identifier: key, origin: kcp, kind: Secret, object: {reference: {path: spec.key}}},
	{identifier: login, origin: service, kind: Secret, cleanup: true, object: {reference: {path: spec.login}}}]`

// stoppedShop has published its kind, and no agent runs.
func stoppedShop(t *testing.T) *shop {
	t.Helper()
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	s.agent.Stop()
	s.forgetRequests()
	s.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", s.tenant.Cluster)
	return s
}

func TestTakeover(t *testing.T) {
	s := stoppedShop(t)
	key, keyCopy, keyState := s.leaveSecret("key", true)
	login, loginCopy, loginState := s.leaveSecret("login", false)
	db := s.leave("db", `{"size":1,"tier":"small","gone":true,"key":"key","login":"login"}`, keyState, loginState)
	db.copied.Patch("spec: {tier: tuned, node: n1}")
	keyCopy.Patch("stringData: {operator: x}")
	uids := db.copied.UID() + keyCopy.UID() + loginCopy.UID()

	stateless := s.leave("stateless", `{"size":1}`)
	stateless.state.Delete()
	stateless.copied.Patch("spec: {size: 9, node: n2}")
	_, unrelated, _ := s.leaveSecret("unrelated", true)
	stranger := s.leave("stranger", `{"key":"unrelated"}`)
	s.leave("orphan", `{}`).source.Patch("metadata: {finalizers: null}")
	s.tenant.Object(s.Group+"/v1", "Widget", "default", "orphan").Delete()

	// All this happens during the switch.
	db.source.Patch("{metadata: {labels: null}, spec: {size: 2, gone: null}}")
	key.Patch("data: {old: null}")
	login.Patch("stringData: {password: new}")
	_, doomedLogin, doomedState := s.leaveSecret("doomed-login", false)
	doomed := s.leave("doomed", `{"key":"key","login":"doomed-login"}`, keyState, doomedState)
	doomed.source.Delete()
	dropped, droppedCopy, droppedState := s.leaveSecret("dropped", true)
	s.leave("bereft", `{"key":"dropped"}`, droppedState)
	dropped.Delete()

	forecast := gjson.Parse(s.cli("", "migrate", "-o", "json"))
	expectEqual(t, "the forecast", forecast.Get("0.[newSchema,sources,takenOver,withState,withoutState,orphans,stateSecrets]").Raw, "[false,5,0,4,1,1,5]")
	expectEqual(t, "what is pruned too early", s.cli("", "migrate", "--prune-state"), "0 deleted.\n")

	s.agent.Restart()
	db.copied.Await("[spec,metadata.labels.old]", `[{"key":"key","login":"login","node":"n1","size":2,"tier":"tuned"}]`)
	keyCopy.Await("data|@keys", `["operator","password"]`)
	awaitPassword(loginCopy, "new")
	stateless.copied.Await("spec", `{"node":"n2","size":1}`)
	for _, gone := range []testbed.Object{doomed.source, doomed.copied, doomedLogin, dropped, droppedCopy} {
		gone.AwaitGone()
	}
	stranger.source.AwaitEvent("is taken")
	unrelated.Expect("metadata.annotations", "")
	s.definition.Await("status.objects", `{"failing":1,"orphans":1,"synced":3}`)
	expectEqual(t, "the UIDs", db.copied.UID()+keyCopy.UID()+loginCopy.UID(), uids)
	expectNone(t, "creations", append(s.requests(http.MethodPost, "widgets"), s.requests(http.MethodPost, "apiresourceschemas")...))

	s.cli("", "migrate", "--prune-state", "--dry-run")
	db.state.UID()
	s.cli("", "migrate", "--prune-state")
	testbed.Must(t, db.state.Gone())
	testbed.Must(t, doomed.state.Gone())
	s.Service.Secret(s.Name, stateName(s.tenant.Cluster, s.Group+"/v1", "Widget", "orphan")).UID()
}

func TestAgentWithTheWrongNameCopiesAndReleasesNothing(t *testing.T) {
	s := stoppedShop(t)
	edited, deleted := s.leave("edited", `{"size":1}`), s.leave("deleted", "{}")
	edited.source.Patch("spec: {size: 2}")
	deleted.source.Delete()

	wrong := s.Agent("--agent-name=wrong")
	s.definition.AwaitCondition("Ready", "OtherAgent")
	s.definition.AwaitText(message("Ready"), "(2)", "--agent-name="+s.Name)
	s.barrier()
	wrong.Stop()
	deleted.source.Expect("metadata.finalizers.0", finalizer)
	expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 2)

	s.agent.Restart()
	edited.copied.Await("spec.size", "2")
	deleted.source.AwaitGone()
	testbed.Must(t, deleted.copied.Gone())
	s.definition.AwaitReady()
}

func TestRollbackWritesWhatWasSent(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	newSecret(s.tenant.Client, "default", "key", "sent")
	source, copied := s.order("db", "{size: 1, tier: small, gone: true, key: key}")
	awaitPassword(s.Service.Secret(copied.Namespace, "key"), "sent")
	copied.Patch("spec: {tier: tuned, node: n1}")
	s.agent.Stop()
	source.Patch("spec: {size: 2, gone: null, added: true}")

	state := s.Service.Secret(s.Name, stateName(s.tenant.Cluster, s.Group+"/v1", "Widget", "db"))
	s.cli("", "migrate", "--rollback", "--dry-run")
	testbed.Must(t, state.Gone())
	s.cli("", "migrate", "--rollback")
	version := state.Get("metadata.resourceVersion")
	s.cli("", "migrate", "--rollback")
	state.Expect("metadata.resourceVersion", version)

	entry := func(name string) string {
		decoded, err := base64.StdEncoding.DecodeString(state.Get("data." + stateKey(s.tenant.Cluster, "default", name)))
		testbed.Must(t, err)
		return string(decoded)
	}
	expectEqual(t, "the primary's state", entry("db"),
		`{"apiVersion":"`+s.Group+`/v1","kind":"Widget","metadata":{"name":"db","namespace":"default"},"spec":{"gone":true,"key":"key","size":1,"tier":"small"}}`)
	expectEqual(t, "the Secret's state", gjson.Get(entry("key"), "[kind,data.password]").Raw, `["Secret","`+encoded("sent")+`"]`)
	state.Expect("metadata.labels|@values", fmt.Sprintf(`["true",%q,%q,%q]`, s.tenant.Cluster, sha("db"), sha("default")))

	// Switching once more goes by the state again.
	copied.Expect(testbed.Annotation(record), "")
	s.agent.Restart()
	copied.Await("spec", `{"added":true,"key":"key","node":"n1","size":2,"tier":"tuned"}`)
}

func TestUnreadableStateStopsTheTakeover(t *testing.T) {
	s := stoppedShop(t)
	db := s.leave("db", `{"size":1}`)
	db.copied.Patch("spec: {size: 9}")
	s.agent.Service.Refuse(http.StatusForbidden, http.MethodGet, "obj-state")
	s.agent.Restart()
	s.definition.AwaitText("status.failures", "read the state Secret")
	s.agent.Service.Intercept(nil)
	s.agent.AwaitSynced(1)
	db.copied.Expect("spec.size", "9")
}

func TestUnderTheCRDRolesAndLeaseOfAPISyncagent(t *testing.T) {
	t.Parallel()
	own := *bed
	own.Service = testbed.StartService(t)
	w := own.NewWorld(t)
	crd := w.Service.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "publishedresources.syncagent.kcp.io")
	crd.JSONPatch("[{op: replace, path: /spec/versions/0/schema/openAPIV3Schema/properties/status, value: {type: object, properties: {resourceSchemaName: {type: string}}}}]")
	w.GrantRules(`[{apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch]}]`)
	w.Install(testbed.Kind{Name: "Widget"})
	s := &shop{World: w, t: t, definition: w.Define("Widget", bothWays)}

	lease := w.Service.Create(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: syncagent.%s, namespace: %[1]s},
		spec: {holderIdentity: api-syncagent-0_x, leaseDurationSeconds: 3600, renewTime: %q}}`, w.Name, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
	s.agent = w.Agent("--enable-leader-election")
	s.agent.Service.AwaitWatches(1, "widgets")
	expectNone(t, "writes beside the old leader", s.requests("WRITE"))
	expectEqual(t, "the leader", gjson.Get(s.cli("", "status", "-o", "json"), "agents.0.leader").Str, "api-syncagent-0")
	lease.Patch(`spec: {holderIdentity: ""}`)

	s.definition.AwaitText("status.resourceSchemaName", "widgets")
	s.tenant = w.NewTenant()
	key := newSecret(s.tenant.Client, "default", "key", "x")
	source, copied := s.order("db", "{key: key}")
	awaitPassword(w.Service.Secret(copied.Namespace, "key"), "x")
	s.definition.Patch(`spec: {naming: {name: "{{"}}`)
	s.definition.AwaitEvent("Warning InvalidSpec")
	source.Delete()
	source.AwaitGone()
	source.AwaitEvent("RelatedObjectNotReleased") // These roles cannot delete a Secret.
	key.Expect("metadata.finalizers", "")
	expectEqual(t, "the notices", strings.Count(s.agent.Log(), "Install syncvisor's CRD"), 1)
	expectEqual(t, "the status writes", len(s.requests("WRITE", "publishedresources")) <= 2, true)

	s.definition.Patch("spec: {naming: null}")
	versions, _, _ := unstructured.NestedSlice(testbed.Documents(t, testbed.ReadFile(t, "apis/crds/syncagent.kcp.io_publishedresources.yaml"))[0].Object, "spec", "versions")
	encodedVersions, err := json.Marshal(versions)
	testbed.Must(t, err)
	crd.Patch("spec: {versions: %s}", encodedVersions)
	s.definition.AwaitReady()
	s.definition.Await("status.lastValid.generation", "3")
}
