package e2e_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const requests = "propagation: {requests: [example.com/restart]}"

var (
	restart  = testbed.Annotation("example.com/restart")
	underWay = testbed.Annotation("syncagent.kcp.io/requests")
)

func askForRestart(source testbed.Object) {
	source.Patch(`metadata: {annotations: {example.com/restart: "true"}}`)
	source.Await(restart, "")
}

func consumeRestart(copied testbed.Object) {
	copied.Await(restart, "true")
	copied.Patch("metadata: {annotations: {example.com/restart: null}}")
}

// expectNoRestart has an edit go through first, so that the agent has had every chance.
func expectNoRestart(source, copied testbed.Object) {
	source.Await(underWay, "")
	mark := source.Get("metadata.resourceVersion")
	source.Patch("spec: {mark: %q}", mark)
	copied.Await("spec.mark", mark)
	copied.Expect(restart, "")
}

func TestRequestActsOnceEachTime(t *testing.T) {
	test := func(_ *testing.T, s *shop) {
		source, copied := s.order("db", "{}")
		for range 7 {
			askForRestart(source)
			consumeRestart(copied)
		}
		expectNoRestart(source, copied)

		// The second waits until the operator has taken the first.
		askForRestart(source)
		source.Patch(`{metadata: {annotations: {example.com/restart: "true"}}, spec: {again: true}}`)
		copied.Await("spec.again", "true")
		consumeRestart(copied)
		consumeRestart(copied)
		expectNoRestart(source, copied)
		expectAbsent(s.t, "the log", s.agent.Log(), "does not sync")
	}
	t.Parallel()
	t.Run("Keep", func(t *testing.T) { test(t, newOutlet(t, setup{spec: []string{requests}}).shop) })
	t.Run("Correct", func(t *testing.T) {
		test(t, newShop(t, setup{spec: []string{requests, "synchronization: {enabled: true, drift: Correct}"}}))
	})
}

func TestRequestSurvivesACrashAtEachStep(t *testing.T) {
	s := newShop(t, setup{spec: []string{requests}})
	source, copied := s.order("db", "{}")

	sending := s.agent.Service.Hold("PATCH", "widgets")
	askForRestart(source)
	sending.AwaitHeld()
	s.agent.Kill()
	s.agent.Service.Intercept(nil)
	s.agent.Restart()
	consumeRestart(copied)
	expectNoRestart(source, copied)

	sending = s.agent.Service.Hold("PATCH", "widgets")
	askForRestart(source)
	sending.AwaitHeld()
	clearing := s.agent.KCP.Hold("PATCH", "widgets")
	sending.Open()
	clearing.AwaitHeld()
	s.agent.Kill()
	consumeRestart(copied)
	s.agent.KCP.Intercept(nil)
	s.agent.Restart()
	expectNoRestart(source, copied)
}
