package e2e_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// legacy makes a widget that no tenant has ordered.
func (s *shop) legacy(name, spec string) testbed.Object {
	s.t.Helper()
	return s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s, namespace: %s, labels: {cost-centre: internal}}, spec: %s}", s.Group, name, s.Name, spec)
}

// adoption returns the arguments that give a widget to the shop's tenant, and the source that is to come of it.
func (s *shop) adoption(object testbed.Object, name string, more ...string) (arguments []string, source testbed.Object) {
	source = s.tenant.Object(s.Group+"/v1", "Widget", homeOf(s.tenant), name)
	return append([]string{"adopt", s.definition.Name, object.Namespace + "/" + object.Name, "--to", nameOf(s.tenant) + "/" + source.Namespace + "/" + name}, more...), source
}

// unchanged returns a check that an object has its UID and content, has never been edited since, and is a source's only copy.
func (s *shop) unchanged(object testbed.Object) func(tenant *testbed.Tenant, source testbed.Object) {
	const essence = "[metadata.uid,metadata.generation,metadata.labels.cost-centre,spec]"
	before := object.Get(essence)
	return func(tenant *testbed.Tenant, source testbed.Object) {
		s.t.Helper()
		object.SetStatus("{phase: %s}", source.UID())
		source.Await("status.phase", source.UID())
		object.Expect(essence, before)
		object.Expect(testbed.Annotation("syncagent.kcp.io/paused"), "")
		expectEqual(s.t, "the copy", s.CopyOf(tenant, source).Name, object.Name)
	}
}

const hostileRules = `naming: {name: "n-{{ .Object.metadata.name }}"}, synchronization: {enabled: true, drift: Correct},
	projection: {fields: {exclude: [spec.hidden]}}, mutation: {spec: [{regex: {path: spec.class, pattern: "^", replacement: "tenant-"}},
	{cel: {path: spec.owner, expression: "self.metadata.uid"}}, {delete: {path: spec.backup}}]}`

func TestAdoptionKeepsTheObjectWhateverTheRules(t *testing.T) {
	kind := testbed.Kind{Spec: fields("size: {type: integer}, class: {type: string}, owner: {type: string}, backup: {type: string}, hidden: {type: string}")}
	forEachTenancy(t, setup{kind: kind, spec: []string{hostileRules}}, func(t *testing.T, s *shop) {
		object := s.legacy("orders", "{size: 1, class: fast, backup: nightly, hidden: the-providers-own}")
		check, version := s.unchanged(object), object.Get("metadata.resourceVersion")
		arguments, source := s.adoption(object, "db")

		preview := s.cli("", append(arguments, "--dry-run")...)
		expectMatch(t, preview, `size: 1`, `~ spec.class: "fast" -> "tenant-fast"`, "the object is deleted", "are undone")
		expectAbsent(t, "the source", preview, "the-providers-own", "cost-centre")
		output, code := s.try("no\n", arguments...)
		expectMatch(t, fmt.Sprint(code, " ", output), "^1 ", "nothing was written")
		object.Expect("metadata.resourceVersion", version)
		testbed.Must(t, source.Gone())

		// The agent's cache does not show the link when the source arrives.
		lag := s.agent.Service.HoldEvents("widgets")
		expectMatch(t, s.cli("yes\n", arguments...), `1 adopted\.`)
		testbed.Eventually(t, func() error {
			found := s.agent.Metric("syncvisor_objects", `"synced"`) + s.agent.Metric("syncvisor_objects", `"paused"`)
			return testbed.Unless(found == 1, "the agent has not found the object")
		})
		lag.Open()
		s.whileDown(func() {})
		check(s.tenant, source)
		expectNone(t, "creations", s.agent.Service.Requests("POST", "widgets"))
		expectMatch(t, s.cli("", arguments...), "linked already")

		source.Patch("spec: {size: 2}")
		object.Await("spec", `{"backup":"nightly","class":"fast","hidden":"the-providers-own","size":2}`)

		free, taken := s.legacy("free", "{}"), func(object testbed.Object, name string, more ...string) string {
			arguments, _ := s.adoption(object, name, append(more, "--yes")...)
			output, code := s.try("", arguments...)
			expectEqual(t, "the exit code with "+output, code, 1)
			return output
		}
		expectMatch(t, taken(object, "second"), "it is the copy of .*/db, which exists")
		expectMatch(t, taken(free, "db"), "that source has the copy")
		expectMatch(t, taken(free, "Not_A_Name"), "metadata.name")
		expectMatch(t, taken(free, "free", "--patch={spec: {hidden: x}}"), "the patch sets spec.hidden")
		expectMatch(t, taken(free.Named(s.Name, "nothing"), "free"), "not found")
		free.Expect("metadata.annotations", "")

		source.Delete()
		object.AwaitGone()
	})
}

// cutShort runs a subcommand, and kills it once it has made a number of writes. It reports whether it has come to that.
func (s *shop) cutShort(writes int32, arguments ...string) (killed bool) {
	s.t.Helper()
	ctx, kill := context.WithCancel(s.t.Context())
	defer kill()
	var made atomic.Int32
	count := func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is("WRITE") && made.Add(1) == writes {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			kill()
			<-r.Context().Done()
			return
		}
		forward.ServeHTTP(w, r)
	}
	service, tenant := testbed.NewProxy(s.t, s.Service.Config), testbed.NewProxy(s.t, s.tenant.Config)
	service.Intercept(count)
	tenant.Intercept(count)
	command := exec.CommandContext(ctx, bed.Binary, s.withFlags(service.Config, append(arguments, "--tenant-kubeconfig", kubeconfig(s.t, tenant.Config))...)...)
	output, err := command.CombinedOutput()
	testbed.Must(s.t, testbed.Unless(err == nil || ctx.Err() != nil, "%v: %s", err, output))
	return ctx.Err() != nil
}

func TestAdoptionIsSafeToRepeatAfterACrashAtAnyStep(t *testing.T) {
	forEachTenancy(t, setup{spec: []string{hostileRules}}, func(t *testing.T, s *shop) {
		steps := 0
		for killed := true; killed; steps++ {
			object := s.legacy(fmt.Sprint("o", steps), "{size: 1, class: fast, backup: nightly}")
			check := s.unchanged(object)
			arguments, source := s.adoption(object, object.Name, "--yes")
			killed = s.cutShort(int32(steps+1), arguments...)
			s.whileDown(func() {})
			s.barrier()
			s.cli("", "orphans", "--delete", "--yes")
			s.cli("", arguments...)
			check(s.tenant, source)
		}
		expectEqual(t, "the writes of an adoption", steps-1, 3)

		// Someone ends the pause of an object that has no source yet.
		unfinished := s.legacy("unfinished", "{}")
		begun, _ := s.adoption(unfinished, "unfinished", "--yes")
		s.cutShort(1, begun...)
		unfinished.Patch("metadata: {annotations: {syncagent.kcp.io/paused: null}}")
		expectMatch(t, s.cli("", "orphans", "--delete", "--yes"), "its adoption has not finished", `0 deleted\.`)

		// An edit that the tenant makes before the last step is not taken for the object's own content.
		object := s.legacy("edited", "{size: 1, class: fast}")
		arguments, source := s.adoption(object, "edited", "--yes")
		s.cutShort(2, arguments...)
		source.Patch("spec: {size: 2}")
		expectMatch(t, s.cli("", "describe", s.Name+"/edited"), "run syncvisor adopt again")
		s.cli("", arguments...)
		object.Await("[spec.size,spec.class]", `[2,"fast"]`)
	})
}

func TestAdoptionTakesAFileWithReferencesAndChoices(t *testing.T) {
	const tiers = `projection: {fields: {exclude: [spec.cpu]}, schema: {spec.tier: {type: string, enum: [small, large], default: small}, spec.team: {type: string}}},
		mutation: {spec: [{cel: {path: spec.cpu, expression: "self.spec.tier == 'large' ? 8 : 1"}}]}, filter: {resource: {matchExpressions: [{key: region, operator: In, values: [eu]}]}}`
	forEachTenancy(t, setup{kind: testbed.Kind{Spec: fields("cpu: {type: integer}")}, spec: []string{tiers}}, func(t *testing.T, s *shop) {
		backups := s.withBackups()
		probe := s.Order(s.tenant, "Backup", "probe", "spec: {}") // The kind is served once this has a copy.
		s.CopyOf(s.tenant, probe)
		object := s.legacy("pg-17", "{cpu: 8}")
		backup := s.Service.Create("{apiVersion: %s/v1, kind: Backup, metadata: {name: pg-17-nightly, namespace: %s}, spec: {of: {name: pg-17}}}", s.Group, s.Name)
		check, to := s.unchanged(object), nameOf(s.tenant)+"/"+homeOf(s.tenant)
		first := fmt.Sprintf("- definition: %s\r\n  object: %s/pg-17-nightly\r\n  to: %s/nightly\r\n", backups.Name, s.Name, to)
		second := fmt.Sprintf("- {definition: %s, object: %s/pg-17, to: %s/main, patch: {spec: {team: shop}}}\r\n", s.definition.Name, s.Name, to)

		for file, cause := range map[string]string{
			first: "adopt what it names", first + "  too: x\n": "standard input:4: too: there is no such field",
			"- {definition: a, object: b}": "to: it is required", second + second: "an earlier item has the same",
		} {
			output, code := s.try(file, "adopt", "-f", "-", "--dry-run")
			expectMatch(t, fmt.Sprint(code, " ", output), "^1 ", cause)
		}
		expectMatch(t, s.cli("\uFEFF"+first+second, "adopt", "-f", "-", "--yes"), `spec.tier is taken to be "large"`, `2 adopted\.`)
		source, nightly := s.tenant.Object(s.Group+"/v1", "Widget", homeOf(s.tenant), "main"), s.tenant.Object(s.Group+"/v1", "Backup", homeOf(s.tenant), "nightly")
		source.Expect("[metadata.labels.region,spec]", `["eu",{"team":"shop","tier":"large"}]`)
		nightly.Expect("spec.of.name", "main")
		nightly.AwaitCondition("Synced", "CopyUpToDate")
		check(s.tenant, source)
		backup.Expect("[metadata.generation,spec.of.name]", `[1,"pg-17"]`)
		source.Patch("spec: {tier: small}")
		object.Await("spec.cpu", "1")
	})
}

func TestAdoptionGivesATenantEverythingBack(t *testing.T) {
	forEachTenancy(t, setup{grants: secrets, spec: []string{bothWays, "synchronization: {enabled: true, deletion: Retain}"}}, func(t *testing.T, s *shop) {
		former, heir := s.tenant, s.neighbour()
		retained, orphan := s.orderWithSecrets(former, "retained"), s.orderWithSecrets(former, "orphan")
		checks := []func(*testbed.Tenant, testbed.Object){s.unchanged(retained.copied), s.unchanged(orphan.copied)}
		if s.tenant = heir; heir.Home != "" {
			heir.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", former.Home)
			registration := s.Service.Object("syncagent.kcp.io/v1alpha1", "TenantCluster", s.Name, heir.Name)
			registration.Patch("spec: {namespaces: [%s, %s]}", heir.Home, former.Home)
			invitation, _ := syncvisor(t, "", "join", heir.Name, "-n", s.Name, "--kubeconfig", kubeconfig(t, s.Service.Config), "-l", "world="+s.Name)
			heir.Apply(invitation)
			registration.AwaitReady()
		}
		arguments := []string{"adopt", "--from", nameOf(former), "--to", nameOf(heir), "--yes"}
		output, code := s.try("", arguments...)
		expectMatch(t, fmt.Sprint(code, " ", output), "^1 ", "which exists", "2 refused")

		retained.source.Delete()
		retained.source.AwaitGone()
		s.abandon(orphan.source)
		orphan.key.Await("metadata.finalizers", "")
		retained.key.Await("metadata.finalizers", "")

		// Each run gets one write further, and both tenants' leftovers are swept in between.
		for runs := 0; s.cutShort(int32(1+runs%2), arguments...); runs++ {
			testbed.Must(t, testbed.Unless(runs < 20, "it gets no further"))
			s.whileDown(func() {})
			s.barrier()
		}
		for i, o := range []supplied{retained, orphan} {
			source := heir.Object(s.Group+"/v1", "Widget", o.source.Namespace, o.source.Name)
			checks[i](heir, source)
			awaitPassword(heir.Secret(source.Namespace, o.login.Name), "hunter2")
			o.copied.Expect(testbed.Annotation("syncagent.kcp.io/retained-at"), "")
			source.AwaitEvent("the provider keeps its last content")
			o.keyCopy.Expect("data.password", encoded("first"))
			uid := o.keyCopy.UID()
			newSecret(heir.Client, source.Namespace, o.key.Name, "second")
			awaitPassword(o.keyCopy, "second")
			o.keyCopy.Expect("metadata.uid", uid)
		}
		s.definition.Await("status.objects.[failing,orphans]", "[0,0]")
	})
}

func TestAdoptionAfterAWorkspaceIsMadeAgain(t *testing.T) {
	s := newShop(t, setup{spec: []string{"synchronization: {enabled: true, deletion: Retain}"}})
	former := s.tenant
	former.Create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	former.Home = "shop"
	source, copied := s.order("db", "{size: 1}")
	check := s.unchanged(copied)
	s.tenant = s.NewTenant()
	former.Workspace.Delete()
	former.Workspace.AwaitGone()

	arguments := []string{"adopt", "--from", former.Cluster, "--to", s.tenant.Cluster, "--yes"}
	output, _ := s.try("", arguments...) // The export has no claim on namespaces.
	expectMatch(t, output, "the tenant has no namespace shop")
	output, _ = s.try("", append(arguments, "--tenant-kubeconfig", kubeconfig(t, s.Config))...)
	expectMatch(t, output, "leads to another cluster or workspace")
	expectMatch(t, s.cli("", append(arguments, "--tenant-kubeconfig", kubeconfig(t, s.tenant.Config))...), "whose tenant is gone", `1 adopted\.`)
	check(s.tenant, s.tenant.Object(s.Group+"/v1", "Widget", "shop", source.Name))
	expectMatch(t, s.cli("", arguments...), `0 adopted\.`)
}

func TestAdoptionTakesNothingFromOthers(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	former := s.tenant
	key := newSecret(former.Client, "default", "shared", "x")
	first, firstCopy := s.order("first", "{secret: shared}")
	second, secondCopy := s.order("second", "{secret: shared}")
	awaitPassword(s.Service.Secret(firstCopy.Namespace, key.Name), "x")
	s.agent.AwaitSynced(2)
	s.abandon(first, second)
	s.tenant = s.NewTenant()
	former.Binding.Delete()
	former.Binding.AwaitGone()

	arguments, _ := s.adoption(firstCopy, "first", "--yes")
	testbed.Eventually(t, func() error {
		output, _ := s.try("", arguments...)
		return testbed.Unless(strings.Contains(output, "add --include-unbound"), "%s", output)
	})
	output, _ := s.try("", append(arguments, "--include-unbound")...)
	expectMatch(t, output, `it shares \S+/shared with \S+/`+secondCopy.Name)

	// A path counts only if kcp vouches for it.
	_ = s.tenant.Binding.TryPatch("metadata: {annotations: {kcp.io/path: 'root:victim'}}")
	output, _ = s.try("", "adopt", "--from", former.Cluster, "--to", "root:victim", "--yes")
	expectMatch(t, output, "the path root:victim cannot be looked up")
	arguments = append(s.withFlags(s.Service.Config, "adopt", "--from", former.Cluster, "--to", "root:"+s.tenant.Name), "--kcp-kubeconfig", kubeconfig(t, s.Config))

	// The tenant orders one of the names while the provider is being asked.
	command := exec.CommandContext(t.Context(), bed.Binary, arguments...)
	answer, stdinErr := command.StdinPipe()
	questions, stderrErr := command.StderrPipe()
	testbed.Must(t, cmp.Or(stdinErr, stderrErr, command.Start()))
	for words := bufio.NewReader(questions); ; {
		word, err := words.ReadString(' ')
		if testbed.Must(t, err); word == "yes: " {
			break
		}
	}
	source, empty := s.order("second", "{}")
	_, _ = io.WriteString(answer, "yes\n")
	expectEqual(t, "that it fails", command.Wait() != nil, true)
	expectEqual(t, "the source's copy", s.CopyOf(s.tenant, source).Namespace, empty.Namespace)
	secondCopy.Expect(testbed.Annotation("syncagent.kcp.io/paused"), "")
}

func TestAdoptionWarnsOfTenantsWhoWouldShareANamespace(t *testing.T) {
	s := newShop(t, setup{})
	other := s.NewTenant()
	item := func(name string, tenant *testbed.Tenant) string {
		s.CopyOf(tenant, s.Order(tenant, "Widget", "probe", "spec: {}"))
		s.legacy(name, "{}")
		return fmt.Sprintf("- {definition: %s, object: %s/%s, to: %s/default/db}\n", s.definition.Name, s.Name, name, tenant.Cluster)
	}
	first, second := item("first", s.tenant), item("second", other)
	const warning = "will share its namespace with the tenant "

	expectMatch(t, s.cli(first+second, "adopt", "-f", "-", "--dry-run"), warning+other.Cluster, warning+s.tenant.Cluster)
	expectAbsent(t, "the preview", s.cli(first, "adopt", "-f", "-", "--yes"), warning)
	expectMatch(t, s.cli(second, "adopt", "-f", "-", "--dry-run"), warning+s.tenant.Cluster)
}
