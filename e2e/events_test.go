package e2e_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// sized takes the spec of a widget only if it has a size.
const sized = "mutation: {spec: [{cel: {path: spec.size, expression: self.spec.size}}]}"

func TestWarningLastsAsLongAsTheFailure(t *testing.T) {
	s := newShop(t, setup{spec: []string{sized}})
	source := s.Order(s.tenant, "Widget", "db", "spec: {}")
	events := s.tenant.Object("v1", "Event", "default", "")
	for range 2 { // To a client, an event that expires is one that is deleted.
		source.AwaitEvent("Warning ReconcilingError")
		events.Named("default", events.List("")[0].Get("metadata.name").Str).Delete()
	}
	source.AwaitEvent("Warning ReconcilingError")

	source.Patch("spec: {size: 1}")
	s.agent.AwaitSynced(1)
	s.agent.KCP.AwaitWatches(0, "/events")
}

func TestWarningArrivesOnceItCanBePosted(t *testing.T) {
	s := newShop(t, setup{spec: []string{"enableWorkspacePaths: true"}})
	tenant := s.NewTenant("events", "logicalclusters")
	source := s.Order(tenant, "Widget", "db", "spec: {}")
	s.agent.AwaitLog("Could not post an event")
	tenant.Withhold("logicalclusters")
	source.AwaitEvent("logicalclusters")
}

func TestWarningFollowsItsCauseWhereEventsCanOnlyBeCreated(t *testing.T) {
	changeTheCause(t, http.StatusForbidden)
}

func TestWarningFollowsItsCauseWhereEventsAreHidden(t *testing.T) {
	changeTheCause(t, http.StatusNotFound)
}

// changeTheCause requires a second warning, although each read of the first gets a status code.
func changeTheCause(t *testing.T, code int) {
	t.Helper()
	s := newShop(t, setup{spec: []string{sized}})
	s.agent.KCP.Refuse(code, http.MethodGet, "/events/")
	source := s.Order(s.tenant, "Widget", "db", "spec: {}")
	source.AwaitEvent("spec.mutation.spec[0].cel")
	source.Patch("spec: %s", testbed.Nested(110, 1))
	source.AwaitEvent("levels of nesting")
}

func TestWarningOfAPassDuringTheDrainIsPosted(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{}")
	s.agent.AwaitSynced(1)
	gate := s.agent.Service.Hold(http.MethodPost, "/widgets")
	copied.Delete()
	gate.AwaitHeld()
	s.definition.Patch("spec: {%s}", plainNames)
	s.definition.AwaitCondition("Syncing", "Replacing")
	gate.Open()
	source.AwaitEvent("CopyRecreated")
}

func TestEventsAreAggregated(t *testing.T) {
	forEachTenancy(t, setup{flags: []string{"--object-events=all"}}, func(t *testing.T, s *shop) {
		source, copied := s.order("db", "{}")
		for size := range 5 {
			source.Patch("spec: {size: %d}", size)
			copied.Await("spec.size", fmt.Sprint(size))
		}
		testbed.Eventually(t, func() error {
			var counts []int64
			for _, event := range s.tenant.Object("v1", "Event", source.Namespace, "").List("") {
				if event.Get("reason").Str == "ObjectSynced" {
					counts = append(counts, event.Get("count").Int())
				}
			}
			// kcp 0.26 can hide an event from the agent for minutes, and its count then lags.
			hidden := s.Provider != nil && regexp.MustCompile(`ObjectSynced.*events \S+ not found`).MatchString(s.agent.Log())
			lags := hidden && len(counts) == 1 && counts[0] < 5
			return testbed.Unless(slices.Equal(counts, []int64{5}) || lags, "the events have the counts %v", counts)
		})
	})
}

func TestEventThatHangsHoldsUpNoSync(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--object-events=all"}})
	gate := s.agent.KCP.Hold(http.MethodPost, "/events")
	s.barrier()
	gate.AwaitHeld()
	expectEqual(t, "the requests that had timed out by then", gate.Abandoned(), 0)
}
