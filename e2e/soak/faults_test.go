package soak_test

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A short lease keeps the faults that outlast it quick.
const leaseDuration = 4 * time.Second

var agentFlags = []string{
	"--enable-leader-election", "--leader-election-lease-duration=4s", "--leader-election-renew-deadline=1500ms",
	"--leader-election-retry-period=250ms", "--drain-timeout=1s",
}

type fault struct {
	name string
	// weight is how often it comes up, relative to the others.
	weight int
	inject func(s *soak)
}

var faults = []fault{
	{"kill the leader", 3, func(s *soak) { s.leader().Kill() }},
	{"terminate the leader", 4, func(s *soak) {
		leader := s.leader()
		leader.Signal(syscall.SIGTERM)
		leader.Wait()
	}},
	{"pause the leader past its lease", 2, func(s *soak) {
		leader := s.leader()
		leader.Signal(syscall.SIGSTOP)
		time.Sleep(leaseDuration + 2*time.Second)
		leader.Signal(syscall.SIGCONT)
	}},
	{"add latency", 4, func(s *soak) { s.disturb(func(p *testbed.Proxy) { p.Delay(300 * time.Millisecond) }) }},
	{"cut the watches", 5, func(s *soak) { s.disturb((*testbed.Proxy).CutWatches) }},
	{"answer 429", 4, func(s *soak) {
		s.spoil("", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		})
	}},
	{"answer 500", 4, func(s *soak) {
		s.spoil("", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(http.StatusInternalServerError)
		})
	}},
	{"drop the replies to writes", 7, func(s *soak) {
		s.spoil("WRITE", func(_ http.ResponseWriter, r *http.Request, forward http.Handler) { testbed.LoseReply(r, forward) })
	}},
	{"restart kube-apiserver", 1, func(s *soak) { restart(s.Bed.Service) }},
	{"restart the tenant's cluster", 1, func(s *soak) { restart(s.clusterServer) }},
	{"restart kcp", 1, func(s *soak) {
		s.Bed.KCP.Kill()
		s.Bed.KCP.Start()
		s.Bed.KCP.AwaitReady()
	}},
}

func restart(server *testbed.Service) {
	server.Kill()
	server.Start()
	server.AwaitReady()
}

// drawFaults starts with one of each, so that a short run covers them all.
func drawFaults(random *rand.Rand, count int) []fault {
	var weighted []fault
	for _, f := range faults {
		for range f.weight {
			weighted = append(weighted, f)
		}
	}
	drawn := append([]fault{}, faults...)
	for len(drawn) < count {
		drawn = append(drawn, pick(random, weighted))
	}
	drawn = drawn[:count]
	random.Shuffle(count, func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	return drawn
}

// revive does a kubelet's job.
func (s *soak) revive() {
	for _, agent := range s.agents {
		if agent.Exited() {
			agent.Start()
		}
	}
}

// leader waits until a replica has a child running, so that each fault meets an agent at work.
func (s *soak) leader() (leader *testbed.Agent) {
	testbed.Eventually(s.T, func() error {
		s.revive()
		for _, agent := range s.agents {
			if text, _ := agent.Scrape(); strings.Contains(text, `syncvisor_children{state="running"}`) && !strings.Contains(text, `syncvisor_children{state="running"} 0`) {
				leader = agent
			}
		}
		return testbed.Unless(leader != nil, "no replica leads")
	})
	return leader
}

// disturb applies a fault to some of the proxies for a while.
func (s *soak) disturb(apply func(*testbed.Proxy)) {
	leader := s.leader()
	proxies := pick(s.random, [][]*testbed.Proxy{
		{leader.KCP, s.cluster.Proxy}, {leader.Service}, {leader.KCP, s.cluster.Proxy, leader.Service},
	})
	for _, proxy := range proxies {
		apply(proxy)
	}
	time.Sleep(1500 * time.Millisecond)
	for _, proxy := range proxies {
		proxy.Intercept(nil)
	}
}

// spoil gives half of the matching requests to a handler.
func (s *soak) spoil(verb string, handle func(w http.ResponseWriter, r *http.Request, forward http.Handler)) {
	var mu sync.Mutex
	coin := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	s.disturb(func(proxy *testbed.Proxy) {
		proxy.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			mu.Lock()
			hit := coin.IntN(2) == 0
			mu.Unlock()
			if hit && request.Is(verb) {
				handle(w, r, forward)
			} else {
				forward.ServeHTTP(w, r)
			}
		})
	})
}
