package e2e_test

import (
	"fmt"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func (s *shop) awaitCounts(synced, waiting int) {
	s.t.Helper()
	s.definition.Await("[status.objects.synced,status.objects.waiting]", fmt.Sprintf("[%d,%d]", synced, waiting))
}

func TestQuotaHoldsForOrdersThatArriveAtOnce(t *testing.T) {
	forEachTenancy(t, setup{spec: []string{syncedFeedback, "quotas: [{name: widgets, max: 3}]"}}, func(t *testing.T, s *shop) {
		s.barrier()
		creations := s.agent.Service.Hold("POST", "widgets")
		sources := make([]testbed.Object, 8)
		testbed.InParallel(t, 8, 8, func(i int) error {
			sources[i] = s.Order(s.tenant, "Widget", fmt.Sprint("w", i), "spec: {}")
			return nil
		})
		s.definition.Await("status.objects.waiting", "5")
		creations.Open()
		s.awaitCounts(3, 5)

		var placed, waiting []testbed.Object
		for _, source := range sources {
			if len(testbed.CopiesOf(s.Copies("Widget"), s.tenant, source)) > 0 {
				placed = append(placed, source)
			} else {
				waiting = append(waiting, source)
			}
		}
		expectEqual(t, "the number of copies", len(placed), 3)
		waiting[0].AwaitCondition("Synced", "QuotaExceeded")
		waiting[0].AwaitEvent(`the quota "widgets" allows 3 in all, and has no room for 1 more`)

		// A copy counts until it is gone.
		going := s.CopyOf(s.tenant, placed[0])
		going.Patch("metadata: {finalizers: [example.com/slow]}")
		placed[0].Delete()
		s.awaitCounts(2, 6)
		going.Patch("metadata: {finalizers: null}")
		s.awaitCounts(3, 4)
		expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 3)
		for _, source := range waiting {
			expectAbsent(t, "the events", source.Events(), "CopyRecreated")
		}
		s.edit("{feedback: {condition: Accepted}}")
		for _, source := range waiting {
			source.Await("status.conditions.#.type", `["Accepted"]`)
		}
	})
}

func TestQuotaOnASumDiffersByTenantAndDeletesNothing(t *testing.T) {
	s := newShop(t, setup{spec: []string{syncedFeedback, "projection: {schema: {spec.copies: {type: integer, default: 1}}}",
		"synchronization: {enabled: true, missingCopy: Hold}"}})
	favoured := s.NewTenant()
	quota := func(usual string) {
		s.edit(`{quotas: [{name: storage, max: 'tenant.name == "%s" ? "1Ti" : "%s"', amount: "quantity(self.spec.size).asInteger() * self.spec.copies"}]}`, favoured.Cluster, usual)
	}
	older, olderCopy := s.order("older", "{size: 3Gi, copies: 2}")
	quota("10Gi")
	s.CopyOf(favoured, s.Order(favoured, "Widget", "huge", "spec: {size: 500Gi}"))
	s.tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: second}}")
	late := s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: late, namespace: second}, spec: {size: 5Gi}}", s.Group)
	late.AwaitText(message("Synced"), `the quota "storage" allows 10Gi in all, and has no room for 5Gi more`)
	small, smallCopy := s.order("small", "{size: 2Gi}")

	// A field that is never sent can raise the amount.
	small.Patch("spec: {copies: 3, note: waits}")
	small.AwaitCondition("Synced", "QuotaExceeded")
	s.edit(`{quotas: [{name: storage, max: 10Gi, amount: "self.spec.?copies.orValue(1) * quantity(self.spec.size).asInteger()"}]}`)
	s.definition.Await("status.objects.waiting", "2") // A new expression does not take the edit for granted.
	small.AwaitCondition("Synced", "QuotaExceeded")
	smallCopy.Expect("spec.note", "")
	small.Patch("spec: {copies: 1}")
	smallCopy.Await("spec.note", "waits")

	quota("1Gi")
	older.Patch("spec: {note: same}")
	olderCopy.Await("spec.note", "same")
	older.Patch("spec: {size: 1Gi}")
	olderCopy.Await("spec.size", "1Gi")
	s.awaitCounts(3, 1)

	quota("8Gi")
	s.awaitCounts(3, 1)
	older.Patch("spec: {copies: 1}")
	s.CopyOf(s.tenant, late)
	late.AwaitCondition("Synced", "CopyUpToDate")
	s.Order(s.tenant, "Widget", "absurd", "spec: {size: '1e999999999'}").AwaitCondition("Synced", "CopyFailing")
	s.Order(s.tenant, "Widget", "negative", "spec: {size: -5Gi}").AwaitCondition("Synced", "CopyFailing")
}

func TestQuotaCountsACreationThatItsPredecessorHadUnderWay(t *testing.T) {
	s := newShop(t, setup{spec: []string{syncedFeedback, "quotas: [{name: widgets, max: 1}]"}})
	s.barrier()
	lost, deliver := s.agent.Service.Stray("POST", "widgets")
	first := s.Order(s.tenant, "Widget", "first", "spec: {}")
	lost.AwaitHeld()
	second := s.Order(s.tenant, "Widget", "second", "spec: {}")
	second.AwaitCondition("Synced", "QuotaExceeded") // The unanswered creation keeps its room.
	s.agent.Kill()
	second.Delete()

	// The successor can do nothing about the first, and must not give its room away.
	first.Patch("spec: {broken: true}")
	s.definition.Patch("spec: {mutation: {spec: [{when: has(self.spec.broken), cel: {path: spec.x, expression: self.none}}]}}")
	s.agent.Service.Intercept(nil)
	third := s.Order(s.tenant, "Widget", "third", "spec: {}")
	s.agent.Restart()
	third.Await(testbed.Annotation("syncagent.kcp.io/placed"), "never")
	deliver()
	third.AwaitCondition("Synced", "QuotaExceeded")
	expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 1)
}

func TestQuotaHoldsWhenTheNewLeadersCacheLags(t *testing.T) {
	p := newPair(t, setup{spec: []string{syncedFeedback, "quotas: [{name: widgets, max: 1}]"}})
	p.standby.Service.HoldEvents("widgets")
	first, _ := p.order("first", "{}")
	lease := p.standby.Service.Hold("PUT", "leases")
	p.agent.Stop()
	first.Patch("metadata: {finalizers: null}") // No pass over a source will now find that copy.
	first.Delete()
	lease.Open()
	p.awaitTakeover()
	p.Order(p.tenant, "Widget", "second", "spec: {}").AwaitCondition("Synced", "QuotaExceeded")
}
