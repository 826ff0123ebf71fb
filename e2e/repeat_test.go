package e2e_test

import (
	"net/http"
	"testing"
)

// A cache keeps a deleted object until its watch reports the deletion. A pass in between must not delete it again.
func TestLaggingWatchRepeatsNoDeletion(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--workers=1"}})
	source, _ := s.order("db", "{}")
	s.barrier()
	s.forgetRequests()

	lagging := s.agent.Service.HoldEvents("widgets")
	source.Delete()
	lagging.AwaitHeld()
	source.Patch("metadata: {labels: {wakes: it}}")
	s.order("later", "{}") // The one worker has made the pass for the label by the time that this has its copy.
	lagging.Open()

	source.AwaitGone()
	expectEqual(t, "the deletions", len(s.requests(http.MethodDelete, "/widgets")), 1)
}
