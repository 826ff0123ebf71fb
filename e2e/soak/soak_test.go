// Package soak_test keeps tenants and a provider busy while faults strike. It records all that happens, and checks each
// step and the outcome. A seed fixes the faults and each actor's choices, though not their timing.
package soak_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed")
	faultCount = flag.Int("faults", len(faults), "how many faults to inject")
)

// restEvery is the number of faults after which everything must come to rest.
// A later deletion could otherwise clear away what a mistake has left.
const restEvery = 10

type soak struct {
	*testbed.World

	random   *rand.Rand
	replicas map[string]*testbed.Agent
	// tenants are a workspace on the other shard, one on the root shard, another on the other, and the plain cluster.
	tenants       []tenant
	cluster       *testbed.TenantCluster
	clusterServer *testbed.Service
	// places has the tenant's name for each of their Cluster.
	places sync.Map

	crds, definitions map[string]testbed.Object
	// rules holds the value that each kind's definition puts into spec.rule.
	rules                                map[string]string
	serial, addedFields, serviceRestores atomic.Int64

	history history
	// lastRest is a position in the history.
	lastRest int
}

type tenant struct {
	*testbed.Tenant
	name string
}

// next returns a number that has not been used.
func (s *soak) next() int64 { return s.serial.Add(1) }

func newSoak(t *testing.T) *soak {
	testbed.TwoShards = true
	s := &soak{
		World: testbed.Start(t, "-race").NewWorld(t), random: rand.New(rand.NewPCG(*seed, 0)), rules: map[string]string{},
		replicas: map[string]*testbed.Agent{}, crds: map[string]testbed.Object{}, definitions: map[string]testbed.Object{},
	}
	s.Grant("", "secrets")
	s.ServeClusters()
	for _, name := range replicaNames {
		s.replicas[name] = s.Launch(testbed.AgentSetup{Replica: name, Before: func(a *testbed.Agent) {
			s.recordWrites(a.Service, true, "")
			s.recordWrites(a.KCP, false, "")
		}}, agentFlags...)
	}
	for kind, limit := range map[string]string{plainKind: "", limitedKind: fmt.Sprintf("{name: gadgets, max: %d}", quota)} {
		s.crds[kind] = s.Install(testbed.Kind{Name: kind, Spec: specSchema})
		s.definitions[kind] = s.Define(kind, rules(0), related, "quotas: ["+limit+"]")
		s.definitions[kind].AwaitReady()
	}

	add := func(t *testbed.Tenant) {
		s.tenants = append(s.tenants, tenant{t, fmt.Sprint("t", len(s.tenants))})
		s.places.Store(t.Cluster, s.tenants[len(s.tenants)-1].name)
	}
	for range 3 {
		add(s.NewTenant())
	}
	s.clusterServer = s.Bed.Cluster(0)
	s.cluster = s.Join(s.clusterServer, "--namespaces", "default")
	add(s.cluster.Tenant)
	s.recordWrites(s.cluster.Proxy, false, s.tenantIn(s.cluster.Cluster))
	s.record()
	return s
}

func TestSoak(t *testing.T) {
	s := newSoak(t)
	var operator sync.WaitGroup
	t.Cleanup(operator.Wait)
	operator.Go(func() { s.actAsOperator(t.Context()) })
	defer func() {
		if t.Failed() { // An earlier step may be the cause.
			t.Logf("the steps: %v", checkSteps(s.history.since(0)))
		}
	}()

	for round := range slices.Chunk(drawFaults(s.random, *faultCount), restEvery) {
		s.storm(round)
		s.comeToRest()
		testbed.Must(t, checkSteps(s.history.since(0)))
	}
	s.requireTraffic()
	t.Logf("seed %d: %d faults, %d steps, of which %d are writes", *seed, *faultCount, s.history.length(), s.history.count(0, entry.changes))
	s.showThatTheChecksCanFail(t)
}

// storm keeps the tenants and the provider at work while it injects faults.
func (s *soak) storm(round []fault) {
	ctx, stop := context.WithCancel(s.T.Context())
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop()
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(s.random.Uint64(), 0)) }
	for _, t := range s.tenants {
		random := fork()
		actors.Go(func() { s.actAsTenant(ctx, t, random) })
	}
	random := fork()
	actors.Go(func() { s.actAsProvider(ctx, random) })
	for _, f := range round {
		s.busyLeader()
		s.T.Logf("%s", f.name)
		s.history.note(entry{What: struck, Fault: f.name})
		f.inject(s)
	}
}

// requireTraffic fails a run in which some tenant has had too few writes of some sort to prove anything.
func (s *soak) requireTraffic() {
	least := max(*faultCount/10, 1)
	for _, t := range s.tenants {
		for _, sort := range []entry{
			{Service: true, Verb: http.MethodPost, Resource: "widgets"}, {Service: true, Verb: http.MethodPost, Resource: "gadgets"},
			{Service: true, Verb: http.MethodPatch, Resource: "widgets"}, {Service: true, Verb: http.MethodDelete, Resource: "widgets"},
			{Service: true, Verb: http.MethodPost, Resource: "secrets"}, {Service: true, Verb: http.MethodDelete, Resource: "secrets"},
			{Verb: http.MethodPatch, Resource: "widgets"}, {Verb: http.MethodPost, Resource: "secrets"}, {Verb: http.MethodDelete, Resource: "secrets"},
		} {
			count := s.history.count(0, func(e entry) bool {
				return e.syncs() && e.Tenant == t.name && e.Service == sort.Service && e.Verb == sort.Verb && e.Resource == sort.Resource
			})
			if count < least {
				s.T.Errorf("too little traffic: %s has had %d writes %s %s (in the service cluster: %t), want %d", t.name, count, sort.Verb, sort.Resource, sort.Service, least)
			}
		}
	}
}
