package soak_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A fault fails the test unless it hits something: each waits for the proof, and no wait is endless.
type fault struct {
	name string
	// weight is how often it comes up, relative to the others.
	weight int
	inject func(s *soak)
}

var faults = []fault{
	{"kill the leader", 6, (*soak).killLeader},
	{"terminate the leader", 8, func(s *soak) {
		s.busyLeader()
		s.terminateLeader()
	}},
	{"pause the leader past its lease", 4, (*soak).pauseLeader},

	{"add latency", 8, func(s *soak) {
		s.spoil("WRITE", 1, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			time.Sleep(300 * time.Millisecond)
			forward.ServeHTTP(w, r)
		})
	}},
	{"answer 429", 8, func(s *soak) {
		s.spoil("", 2, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		})
	}},
	{"answer 500", 8, func(s *soak) {
		s.spoil("", 2, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(http.StatusInternalServerError)
		})
	}},
	{"drop the replies to writes", 14, func(s *soak) {
		s.spoil("WRITE", 2, func(_ http.ResponseWriter, r *http.Request, forward http.Handler) { testbed.LoseReply(r, forward) })
	}},
	{"cut the watches", 8, (*soak).cutWatches},
	{"expire the watches", 8, (*soak).expireWatches},
	{"make the leader's view stale", 10, func(s *soak) { s.whileStale(s.leader(), func() {}) }},
	{"hand over to a replica with a stale view", 6, func(s *soak) { s.whileStale(s.standby(), s.terminateLeader) }},

	{"unbind a workspace", 2, (*soak).unbind},
	{"change the schema under a lagging binding", 2, (*soak).changeSchema},

	{"restart kube-apiserver", 1, func(s *soak) { s.restart(s.Bed.Service, func() {}) }},
	{"restart the tenant's cluster", 1, func(s *soak) { s.restart(s.clusterServer, func() { s.awaitOrder(s.tenants[0]) }) }},
	{"restart the root shard", 1, func(s *soak) { s.restart(s.Bed.KCP, func() {}) }},
	{"kill the other shard", 1, func(s *soak) { s.restart(s.Bed.KCP.Beta, func() { s.awaitOrder(s.tenants[1]) }) }},
	{"restore the service cluster", 1, func(s *soak) { s.restore(s.Bed.Service) }},
	{"restore the tenant's cluster", 1, func(s *soak) { s.restore(s.clusterServer, s.tenants[3]) }},
	{"restore a shard", 1, func(s *soak) { s.restore(s.Bed.KCP.Beta, s.tenants[0], s.tenants[2]) }},
}

// drawFaults starts with one of each, so that a short run covers them all.
func drawFaults(random *rand.Rand, count int) []fault {
	var weighted []fault
	for _, f := range faults {
		weighted = append(weighted, slices.Repeat([]fault{f}, f.weight)...)
	}
	drawn := slices.Clone(faults)
	for len(drawn) < count {
		drawn = append(drawn, pick(random, weighted))
	}
	random.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	return drawn[:count]
}

// await waits until the history has gained a number of entries of some sort.
func (s *soak) await(what string, least int, counts func(entry) bool) {
	began := s.history.length()
	s.awaitHit(what, func() bool { return s.history.count(began, counts) >= least })
}

func (s *soak) awaitHit(what string, hit func() bool) {
	testbed.Eventually(s.T, func() error {
		s.revive()
		return testbed.Unless(hit(), "the fault has hit nothing: there were too few %s", what)
	})
}

// syncs reports whether an entry is a replica's write to a source, a copy or a Secret.
func (e entry) syncs() bool {
	return e.succeeded() && e.changes() && slices.Contains([]string{resourceOf(plainKind), resourceOf(limitedKind), "secrets"}, e.Resource)
}
