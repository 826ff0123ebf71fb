package soak_test

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// leastHits is how many requests or events a fault of the network must have met before it ends.
const leastHits = 10

// someProxies returns a replica's for one side, or for both.
func (s *soak) someProxies(replica *testbed.Agent) []*testbed.Proxy {
	tenants := []*testbed.Proxy{replica.KCP, s.cluster.Proxy}
	return pick(s.random, [][]*testbed.Proxy{tenants, {replica.Service}, append(tenants, replica.Service)})
}

// spoil gives one in some number of the leader's matching requests to a handler. If the lease moves, it goes on there.
func (s *soak) spoil(verb string, oneIn int, handle func(w http.ResponseWriter, r *http.Request, forward http.Handler)) {
	var mu sync.Mutex
	var hits atomic.Int32
	die := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	intercept := func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		mu.Lock()
		hit := request.Is(verb) && die.IntN(oneIn) == 0
		mu.Unlock()
		if hit {
			hits.Add(1)
			handle(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	}
	for hits.Load() < leastHits {
		leader, began := s.awaitRenewal(""), s.history.length()
		proxies := s.someProxies(s.replicas[leader])
		for _, proxy := range proxies {
			proxy.Intercept(intercept)
		}
		anothers := func(e entry) bool { return e.syncs() && e.Replica != leader }
		s.awaitHit("requests", func() bool { return hits.Load() >= leastHits || s.history.count(began, anothers) > 0 })
		for _, proxy := range proxies {
			proxy.Intercept(nil)
		}
	}
}

func (s *soak) cutWatches() {
	for _, proxy := range s.someProxies(s.leader()) {
		s.awaitHit("watches", func() bool { return proxy.Watches(resourceOf(plainKind)) > 0 })
		proxy.CutWatches()
	}
}

// expireWatches puts an error in the place of some events, which are then lost unless the agent lists again.
func (s *soak) expireWatches() {
	const expired = `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too old resource version","reason":"Expired","code":410}}` + "\n"
	var hits atomic.Int32
	for _, proxy := range s.someProxies(s.leader()) {
		proxy.EditLines(func(request testbed.Request, line string) string {
			if line == "" || !request.Is("WATCH") {
				return line
			}
			hits.Add(1)
			return expired
		})
		defer proxy.EditLines(nil)
	}
	s.awaitHit("events", func() bool { return hits.Load() >= leastHits })
}

// whileStale keeps back a replica's events about one kind while that changes, and goes on doing so after an act.
func (s *soak) whileStale(replica *testbed.Agent, act func()) {
	resource := pick(s.random, []string{resourceOf(plainKind), resourceOf(limitedKind), "secrets"})
	var gates []*testbed.Gate
	for _, proxy := range s.someProxies(replica) {
		gate := proxy.HoldEvents("/" + resource)
		defer gate.Open()
		gates = append(gates, gate)
	}
	changes := func(e entry) bool { return e.Resource == resource && (e.What == seen || e.What == gone) }
	s.awaitHit("events", func() bool { return gates[0].Held() > 0 })
	s.await("changes", leastHits, changes)
	act()
	s.await("changes", leastHits, changes)
}
