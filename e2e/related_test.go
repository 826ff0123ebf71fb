package e2e_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// tenantSecret is an entry that sends down the Secret which a widget's spec.secret names.
const tenantSecret = "related: [{identifier: key, origin: kcp, kind: Secret, object: {reference: {path: spec.secret}}}]"

var secrets = []string{"secrets"}

func encoded(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

func newSecret(client *testbed.Client, namespace, name, password string, metadata ...string) testbed.Object {
	return client.Create("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s, %s}, stringData: {password: %s}}", name, namespace, append(metadata, "")[0], password)
}

func awaitPassword(secret testbed.Object, password string) {
	secret.Await("data.password", encoded(password))
}

func announcement(key string) string {
	return testbed.Annotation("related-resources.syncagent.kcp.io/" + key)
}

func TestCredentialsAreAlwaysLive(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{credentials("cleanupPolicy: MatchOrigin")}, flags: []string{"--log-debug"}})
	s.Export().Expect("spec.permissionClaims.#.resource", `["events","namespaces","secrets"]`)
	source, copied := s.order("db", "{secret: login}")
	s.order("bystander", "{secret: other}")
	delivered := s.tenant.Secret("default", "login")

	original := newSecret(s.Service, copied.Namespace, "login", "first-password")
	awaitPassword(delivered, "first-password")
	source.Await(announcement("credentials.0"), `{"namespace":"default","name":"login","apiVersion":"v1","kind":"Secret"}`)
	original.Expect("metadata.finalizers", "")
	expectAbsent(t, "the tenant's copy", delivered.Get("metadata"), s.Name+`\"`, copied.Name, "first-password", encoded("first-password"))
	delivered.Expect(testbed.Annotation(record)+"|@fromstr|fields", `{"/data/password":"","/type":""}`)

	s.forgetRequests()
	original.Patch("stringData: {password: second-password, extra: x}")
	awaitPassword(delivered, "second-password")
	expectNone(t, "requests for primaries", s.requests("", "widgets"))
	delivered.Patch("stringData: {mine: x}")
	original.Patch("data: {extra: null}")
	delivered.Await("data|@keys", `["mine","password"]`)

	for _, damage := range []func(){delivered.Delete, func() { delivered.Patch("stringData: {password: edited}") }, func() { delivered.Patch("data: {password: null}") }} {
		damage()
		awaitPassword(delivered, "second-password")
		s.whileDown(damage)
		awaitPassword(delivered, "second-password")
	}

	// An immutable Secret is rotated by making it anew.
	original.Patch("immutable: true")
	delivered.Await("immutable", "true")
	s.whileDown(func() {
		original.Delete()
		newSecret(s.Service, copied.Namespace, "login", "third-password")
	})
	awaitPassword(delivered, "third-password")

	original.Delete()
	delivered.AwaitGone()
	source.Await(announcement("credentials.0"), "")
	expectAbsent(t, "the log", s.agent.Log(), "-password", encoded("second-password"))
}

func TestCleanupPolicies(t *testing.T) {
	entry := func(name, policy string) string {
		return fmt.Sprintf(`{identifier: %s, origin: service, kind: Secret, %s object: {template: {template: "%[1]s-{{ .Object.spec.set }}"}}}`, name, policy)
	}
	s := newShop(t, setup{grants: secrets, spec: []string{"related: [" +
		entry("orphan", "") + "," + entry("primary", "cleanup: true,") + "," + entry("origin", "cleanupPolicy: MatchOrigin,") + "]"}})
	source, copied := s.order("db", "{set: a}")
	awaitSecrets := func(want string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			var names []string
			for _, secret := range s.tenant.Secret("default", "").List("") {
				if secret.Get(testbed.Annotation(record)).Exists() {
					names = append(names, secret.Get("metadata.name").Str)
				}
			}
			return testbed.Unless(fmt.Sprint(names) == want, "the tenant has %v, want %s", names, want)
		})
	}
	for _, name := range []string{"orphan-a", "primary-a", "origin-a", "orphan-b", "primary-b", "origin-b"} {
		newSecret(s.Service, copied.Namespace, name, "x")
	}
	awaitSecrets("[origin-a orphan-a primary-a]")

	source.Patch("spec: {set: b}")
	awaitSecrets("[origin-b orphan-a orphan-b primary-a primary-b]")
	source.AwaitText(announcement("primary.0"), "primary-b")
	for _, name := range []string{"orphan-b", "primary-b", "origin-b"} {
		s.Service.Secret(copied.Namespace, name).Delete()
	}
	awaitSecrets("[orphan-a orphan-b primary-a primary-b]")
	source.Await(announcement("origin.0"), "")
	source.AwaitText(announcement("orphan.0"), "orphan-b")

	source.Delete()
	source.AwaitGone()
	testbed.Must(t, s.tenant.Secret("default", "primary-a").Gone())
	awaitSecrets("[orphan-a orphan-b]")
	s.Service.Secret(copied.Namespace, "primary-a").Expect("metadata.deletionTimestamp", "")
}

func TestSelectorsAndNamespaceLocators(t *testing.T) {
	s := newShop(t, setup{grants: []string{"secrets", "configmaps"}, spec: []string{`related: [
		{identifier: down, origin: kcp, kind: ConfigMap, projection: {resource: secrets}, mutation: {spec: [{regex: {path: data.added, replacement: eWVz}}]}, object: {
			selector: {matchLabels: {for: "{{ .RemoteObject.metadata.name }}"}, rewrite: {template: {template: "{{ .RelatedObject.metadata.namespace }}-{{ .Value }}"}}},
			namespace: {selector: {matchLabels: {share: "yes"}, rewrite: {template: {template: "{{ .ClusterName }}-configs"}}}}}},
		{identifier: up, origin: service, kind: Secret, object: {
			selector: {matchLabels: {current: "yes"}, rewrite: {regex: {replacement: login}}},
			namespace: {template: {template: '{{ if eq .Side "kcp" }}not-there-yet{{ else }}{{ .Object.metadata.namespace }}{{ end }}'}}}}]`}})
	_, copied := s.order("db", "{}")
	namespace := s.tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
	config := s.tenant.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: team, labels: {for: db}}, data: {key: dmFsdWU=}}")
	down := s.Service.Secret(s.tenant.Cluster+"-configs", "team-config")

	for _, toggle := range []struct {
		object  testbed.Object
		off, on string
	}{{namespace, "share: null", "share: 'yes'"}, {config, "for: other", "for: db"}} {
		namespace.Patch("metadata: {labels: {share: 'yes'}}")
		down.Await("data", `{"added":"eWVz","key":"dmFsdWU="}`)
		config.Expect("metadata.finalizers.0", finalizer)
		toggle.object.Patch("metadata: {labels: {%s}}", toggle.off)
		down.AwaitGone()
		config.Await("metadata.finalizers", "")
		toggle.object.Patch("metadata: {labels: {%s}}", toggle.on)
	}

	// The operator rotates by making a new Secret, and the tenant's keeps its name and identity.
	up := s.tenant.Secret("not-there-yet", "login")
	first := newSecret(s.Service, copied.Namespace, "v1", "one", "labels: {current: 'yes'}")
	awaitPassword(up, "one")
	uid := up.UID()
	first.Delete()
	s.barrier()
	newSecret(s.Service, copied.Namespace, "v2", "two", "labels: {current: 'yes'}")
	awaitPassword(up, "two")
	expectEqual(t, "the copy's UID", up.UID(), uid)
}

func TestAnyKindWithStatus(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Backup"})
	w.Install(testbed.Kind{Name: "Note", NoSubresource: true})
	w.Define("Backup", "synchronization: {enabled: false}, projection: {kind: Snapshot}")
	w.Define("Note", "synchronization: {enabled: false}")
	entry := func(identifier, resource, more string) string {
		return fmt.Sprintf("{identifier: %s, group: %s, version: v1, resource: %s, %s}", identifier, w.Group, resource, more)
	}
	s := openShop(t, w, setup{spec: []string{"related: [" +
		entry("live", "backups", "origin: service, projection: {resource: snapshots}, syncStatus: true, watch: {byOwner: {}}, object: {reference: {path: 'spec.backups.#.name'}}") + "," +
		entry("plain", "backups", "origin: service, projection: {resource: snapshots}, object: {template: {template: plain}}") + "," +
		entry("note", "notes", "origin: kcp, syncStatus: true, object: {template: {template: note}}") + "]"}})
	s.Export().Expect("spec.permissionClaims.#.resource", `["events","namespaces"]`)
	source, copied := s.order("db", "{backups: [{name: b}, {name: a}]}")
	snapshot := func(name string) testbed.Object { return s.tenant.Object(s.Group+"/v1", "Snapshot", "default", name) }
	for _, name := range []string{"plain", "a", "b"} {
		s.Service.Create("{apiVersion: %s/v1, kind: Backup, metadata: {name: %s, namespace: %s}, spec: {size: 1}}", s.Group, name, copied.Namespace).SetStatus("{done: true}")
	}
	snapshot("b").Await("[spec.size,status.done]", "[1,true]")
	source.Await(announcement("live.0"), fmt.Sprintf(`{"namespace":"default","name":"a","apiVersion":"%s/v1","kind":"Snapshot"}`, s.Group))
	source.AwaitText(announcement("live.1"), `"name":"b"`)
	snapshot("plain").Await("[spec.size,status]", "[1]")
	snapshot("b").SetStatus("{done: false}")
	snapshot("b").Await("status.done", "true")

	note := s.Order(s.tenant, "Note", "note", "spec: {text: hi}")
	source.AwaitEvent("has no status subresource")
	s.Service.Object(s.Group+"/v1", "Note", copied.Namespace, "note").Await("spec.text", "hi")
	source.Delete()
	source.AwaitGone()
	note.Expect("metadata.finalizers", "")
}

func TestRelatedKindOfAnotherExport(t *testing.T) {
	other := newWorld(t)
	other.Install(testbed.Kind{Name: "Token"})
	tokens := other.Define("Token", plainNames)
	otherAgent := other.Agent()
	tokens.AwaitReady()
	identity := other.Export().Get("status.identityHash")

	w := bed.NewWorld(t)
	w.Grant(other.Group, "tokens")
	s := openShop(t, w, setup{spec: []string{fmt.Sprintf(`related: [{identifier: key, origin: kcp, group: %s, version: v1, resource: tokens, identityHash: %q,
		object: {template: {template: '{{ if eq .Side "service" }}related-{{ end }}key'}}}]`, other.Group, identity)}})
	s.Export().Expect(`spec.permissionClaims.#(resource=="tokens").identityHash`, identity)
	s.tenant.Create("{apiVersion: apis.kcp.io/v1alpha1, kind: APIBinding, metadata: {name: tokens}, spec: {reference: {export: {path: %q, name: services}}}}", other.Path)
	key := other.Order(s.tenant, "Token", "key", "spec: {bits: 256}")
	primaryCopy := other.CopyOf(s.tenant, key)
	s.tenant.Binding.JSONPatch("[{op: add, path: /spec/permissionClaims/-, value: {group: %s, resource: tokens, identityHash: %q, all: true, state: Accepted}}]", other.Group, identity)

	source, _ := s.order("db", "{}")
	relatedCopy := primaryCopy.Named(primaryCopy.Namespace, "related-key")
	relatedCopy.Await("spec.bits", "256")
	source.Delete()
	source.AwaitGone()
	testbed.Must(t, relatedCopy.Gone())

	// The other agent would put its finalizer back, so only the count of its writes can show that it never had to.
	key.Expect("[metadata.finalizers,"+testbed.Annotation("syncagent.kcp.io/held-by")+"]", `[["`+finalizer+`"]]`)
	expectEqual(t, "the other agent's writes to its source", len(otherAgent.KCP.Requests("WRITE", "tokens/key")), 1)
	key.Delete()
	primaryCopy.AwaitGone()
}

func TestRelatedObjectsKeepTenantsApart(t *testing.T) {
	w := newWorld(t)
	s := openShop(t, w, setup{grants: secrets, spec: []string{fmt.Sprintf(`naming: {name: "$remoteClusterName-$remoteName", namespace: %s}`, w.Name), `related: [
		{identifier: key, origin: kcp, kind: Secret, object: {reference: {path: spec.secret}}},
		{identifier: login, origin: service, kind: Secret, cleanup: true, object: {template: {template: "{{ .Object.metadata.name }}-login"}}}]`}})
	s.definition.AwaitText("status.warnings", "spec.related[0].object: a tenant's text chooses")
	s.definition.Expect("status.warnings.#", "1")
	other := s.NewTenant()

	newSecret(s.tenant.Client, "default", "key", "mine")
	_, copied := s.order("db", "{secret: key}")
	shared := s.Service.Secret(s.Name, "key")
	awaitPassword(shared, "mine")
	providers := newSecret(s.Service, s.Name, "admin", "the-providers")
	for name, victim := range map[string]testbed.Object{"key": shared, "admin": providers} {
		before := victim.Get("metadata.resourceVersion")
		original := newSecret(other.Client, "default", name, "theirs")
		rival := s.Order(other, "Widget", name, "spec: {secret: "+name+"}")
		rival.AwaitEvent(`for the related object "key", the name of its copy is taken`)
		original.Expect("metadata.finalizers", "")
		rival.Delete()
		rival.AwaitGone()
		victim.Expect("metadata.resourceVersion", before)
	}

	source := s.Order(other, "Widget", "db")
	otherCopy := s.CopyOf(other, source)
	tenants := newSecret(other.Client, "default", "db-login", "the-tenants")
	newSecret(s.Service, s.Name, copied.Name+"-login", "first")
	newSecret(s.Service, s.Name, otherCopy.Name+"-login", "second")
	awaitPassword(s.tenant.Secret("default", "db-login"), "first")
	source.AwaitEvent(`for the related object "login", the name of its copy is taken`)
	source.Expect(announcement("login.0"), "")
	source.Delete()
	source.AwaitGone()
	tenants.Expect("data.password", encoded("the-tenants"))
}

func TestEntriesAreIndependent(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{`related: [
		{identifier: broken, origin: kcp, kind: Secret, object: {template: {template: '{{ if not .Object.spec.fixed }}{{ fail "not yet" }}{{ end }}'}}},
		{identifier: no-rights, origin: kcp, kind: ConfigMap, object: {template: {template: config}}},
		{identifier: leaky, origin: service, kind: Secret, object: {template: {template: leaky}},
			mutation: {spec: [{template: {path: data.x, template: '{{ fail .LocalObject.data.password }}'}}]}},
		{identifier: login, origin: service, kind: Secret, object: {template: {template: login}}}]`}})
	s.tenant.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: default}, data: {key: value}}")
	source, copied := s.order("db", "{}")
	newSecret(s.Service, copied.Namespace, "login", "x")
	leaky := newSecret(s.Service, copied.Namespace, "leaky", "top-secret")
	awaitPassword(s.tenant.Secret("default", "login"), "x")
	s.definition.AwaitText("status.failures", "not yet", "no-rights", "withheld")
	s.definition.AwaitText("status.warnings", "cannot watch configmaps on the service side")
	s.definition.AwaitReady()
	expectAbsent(t, "what is reported", s.definition.Get("status.failures")+s.agent.Log()+source.Events(), encoded("top-secret"))

	leaky.Delete()
	source.Patch("spec: {fixed: true}")
	s.Grant("", "configmaps")
	s.Service.Object("v1", "ConfigMap", copied.Namespace, "config").Await("data.key", "value")
	s.definition.Await("status.[objects.failing,warnings]", "[0]")

	reluctant := s.NewTenant("secrets")
	source = s.Order(reluctant, "Widget", "db", "spec: {fixed: true}")
	newSecret(s.Service, s.CopyOf(reluctant, source).Namespace, "login", "later")
	source.AwaitEvent("must accept the permission claim on secrets")
	reluctant.Withhold()
	awaitPassword(reluctant.Secret("default", "login"), "later")
	if reads := s.agent.KCP.Requests(http.MethodGet, "/configmaps/"); len(reads) > 1 { // One gets the body, at its first use.
		t.Errorf("polling: %v", reads)
	}
}
