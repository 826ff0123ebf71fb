// Package e2e_test runs the built agent against a real kcp and a real kube-apiserver.
package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const (
	finalizer = "syncagent.kcp.io/cleanup"
	record    = "syncagent.kcp.io/record"
	// plainNames gives each copy its source's name, in a namespace of the tenant's own.
	plainNames = `naming: {name: "$remoteName"}`
)

var bed *testbed.Bed

func TestMain(m *testing.M) {
	code := 0
	setupCode := testbed.RunScript(func(t testbed.T) {
		bed = testbed.Start(t, "-race")
		code = m.Run()
	})
	os.Exit(max(code, setupCode))
}

func newWorld(t *testing.T) *testbed.World {
	t.Helper()
	t.Parallel()
	return bed.NewWorld(t)
}

// shop is the usual setup: one running definition of the kind Widget, and one tenant.
type shop struct {
	*testbed.World

	t          *testing.T
	agent      *testbed.Agent
	crd        testbed.Object
	definition testbed.Object
	tenant     *testbed.Tenant
	barriers   int
	// invitation is set if the tenant is a plain cluster.
	invitation func() string
}

// setup describes a shop. Its zero value will do.
type setup struct {
	kind  testbed.Kind
	spec  []string
	flags []string
	// grants are core resources that the agent may make copies of.
	grants []string
}

func newShop(t *testing.T, setup setup) *shop {
	t.Helper()
	return openShop(t, newWorld(t), setup)
}

func openShop(t *testing.T, w *testbed.World, setup setup) *shop {
	t.Helper()
	s := stock(t, w, setup)
	s.tenant = w.NewTenant()
	return s
}

// stock returns a shop that has no tenant yet.
func stock(t *testing.T, w *testbed.World, setup setup) *shop {
	t.Helper()
	s := &shop{World: w, t: t}
	setup.kind.Name = "Widget"
	s.crd = w.Install(setup.kind)
	if len(setup.grants) > 0 {
		w.Grant("", setup.grants...)
	}
	s.definition = w.Define("Widget", setup.spec...)
	s.agent = w.Agent(setup.flags...)
	s.definition.AwaitReady()
	return s
}

// order creates a widget with some spec, and returns it with its copy.
func (s *shop) order(name, spec string) (source, copied testbed.Object) {
	s.t.Helper()
	source = s.Order(s.tenant, "Widget", name, "spec: "+spec)
	return source, s.CopyOf(s.tenant, source)
}

// neighbour adds a second tenant of the same sort as the first.
func (s *shop) neighbour() *testbed.Tenant {
	s.t.Helper()
	if s.Provider == nil {
		return s.Join(bed.Cluster(1)).Tenant
	}
	return s.NewTenant()
}

// barrier takes a new widget through its whole life. Both of the agent's caches
// have then seen all that came before, so a test can assert that nothing happened.
func (s *shop) barrier() {
	s.t.Helper()
	s.barriers++
	source, copied := s.order(fmt.Sprint("barrier-", s.barriers), "{}")
	copied.SetStatus("{phase: passed}")
	source.Await("status.phase", "passed")
	source.Delete()
	source.AwaitGone()
}

// edit changes the definition's spec, and waits until the change is in force.
func (s *shop) edit(format string, arguments ...any) {
	s.t.Helper()
	s.definition.Patch("spec: "+format, arguments...)
	s.definition.AwaitReady()
}

// whileDown runs a function between a stop and a start of the agent.
func (s *shop) whileDown(act func()) {
	s.t.Helper()
	s.agent.Stop()
	act()
	s.agent.Restart()
}

// requests returns the agent's requests to both sides that match.
func (s *shop) requests(verb string, texts ...string) []testbed.Request {
	return append(s.agent.KCP.Requests(verb, texts...), s.agent.Service.Requests(verb, texts...)...)
}

func (s *shop) forgetRequests() {
	s.agent.KCP.Forget()
	s.agent.Service.Forget()
}

func expectNone(t *testing.T, what string, requests []testbed.Request) {
	t.Helper()
	if len(requests) > 0 {
		t.Errorf("%s: %d requests, want none: %v", what, len(requests), requests)
	}
}

func expectAbsent(t *testing.T, where, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%s reveals %q:\n%s", where, part, text)
		}
	}
}

func expectEqual[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func message(condition string) string { return testbed.Condition(condition, "message") }
