package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestTenantThatHangsHoldsUpNoOther(t *testing.T) {
	s := newShop(t, setup{})
	hanging := s.NewTenant()
	s.barrier() // An order from before the watch began would count as pending only after its first pass.
	gate := s.agent.KCP.Hold(http.MethodPatch, hanging.Cluster)
	for i := range 20 {
		s.Order(hanging, "Widget", fmt.Sprint("w", i), "spec: {}")
	}
	s.agent.AwaitMetric(20, "syncvisor_pending_objects")
	s.agent.AwaitMetric(14, "syncvisor_backlog")
	s.barrier()
	expectEqual(t, "the requests that had timed out by then", gate.Abandoned(), 0)
	expectEqual(t, "whether the backlog has an age", s.agent.Metric("syncvisor_oldest_backlog_age_seconds") > 0, true)

	gate.Open()
	s.agent.AwaitSynced(20)
	for _, metric := range []string{"syncvisor_pending_objects", "syncvisor_backlog", "syncvisor_oldest_pending_age_seconds"} {
		s.agent.AwaitMetric(0, metric)
	}
}

func TestTenantsThatHangWithEveryWorkerHoldUpNoLargeOrder(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--workers=2"}})
	heavy := `{"items":[` + testbed.Joined(50_000, `{"a":%d}`) + `]}`
	first, second := s.NewTenant(), s.NewTenant()
	gate := s.agent.KCP.Hold(http.MethodPatch, "/widgets/hangs")
	s.OrderJSON(first, "Widget", "hangs", heavy)
	s.Order(second, "Widget", "hangs", "spec: {}")
	s.agent.KCP.AwaitRequests(2, http.MethodPatch, "/widgets/hangs")

	s.CopyOf(s.tenant, s.OrderJSON(s.tenant, "Widget", "large", heavy))
	expectEqual(t, "the requests that had timed out by then", gate.Abandoned(), 0)
}

func TestSourceEditedWithoutPauseGetsItsStatus(t *testing.T) {
	s := newShop(t, setup{})
	source := s.tenant.Object(s.Group+"/v1", "Widget", "default", "db")
	var edits atomic.Int32
	s.agent.KCP.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is(http.MethodPatch, "/widgets/db") { // An edit gets ahead of every write.
			_ = source.TryPatch(fmt.Sprintf("spec: {size: %d}", edits.Add(1)))
		}
		forward.ServeHTTP(w, r)
	})
	_, copied := s.order("db", "{}")
	for _, phase := range []string{"Starting", "Ready"} {
		copied.SetStatus("{phase: %s}", phase)
		source.Await("status.phase", phase)
	}
	testbed.Eventually(t, func() error { return copied.Has("spec.size", fmt.Sprint(edits.Load())) })
}

func TestOrdersAndDeletionsCostNoList(t *testing.T) {
	s := newShop(t, setup{})
	s.barrier()
	s.forgetRequests()
	for range 3 {
		s.barrier()
	}
	expectNone(t, "lists", s.agent.Service.Requests(http.MethodGet, "/widgets?"))
}

func TestRetryWithTheSameCauseIsQuiet(t *testing.T) {
	s := newShop(t, setup{})
	source, _ := s.order("db", "{}")
	breakOff := func(verb, text string) { // Each such failure names another stream.
		s.agent.Service.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if request.Is(verb, text) {
				panic(http.ErrAbortHandler)
			}
			forward.ServeHTTP(w, r)
		})
		s.agent.Service.CutWatches()
	}
	breakOff(http.MethodPatch, "/widgets/")
	source.Patch("spec: {size: 1}")
	s.agent.Service.AwaitRequests(7, http.MethodPatch, "/widgets/")
	expectEqual(t, "the lines about the object", strings.Count(s.agent.Log(), "An object does not sync"), 1)

	breakOff("", "/widgets?")
	s.definition.AwaitCondition("Ready", "WatchFailed")
	s.forgetRequests()
	s.agent.Service.AwaitRequests(2, http.MethodGet, "/widgets?")
	lines := strings.Count(s.agent.Log(), "Waiting to watch")
	s.agent.Service.AwaitRequests(5, http.MethodGet, "/widgets?")
	expectEqual(t, "the lines about the watch", strings.Count(s.agent.Log(), "Waiting to watch"), lines)
}
