// Package soak_test keeps tenants and a provider busy while faults strike, and
// then checks the outcome. A seed fixes the faults and each actor's choices, though not their timing.
package soak_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed")
	faultCount = flag.Int("faults", len(faults), "how many faults to inject")
)

// checkEvery is the number of faults after which everything must come to rest.
// A later deletion could otherwise clear away the evidence of a mistake.
const checkEvery = 12

type soak struct {
	*testbed.World

	random  *rand.Rand
	agents  []*testbed.Agent
	tenants []*testbed.Tenant
	// cluster is the last of the tenants, and clusterServer its API server.
	cluster       *testbed.TenantCluster
	clusterServer *testbed.Service
	definitions   map[string]testbed.Object
	// rules holds the value that each kind's definition puts into spec.rule.
	rules  map[string]string
	serial atomic.Int64
}

// next returns a number that has not been used.
func (s *soak) next() int64 { return s.serial.Add(1) }

func newSoak(t *testing.T) *soak {
	s := &soak{
		World: testbed.Start(t, "-race").NewWorld(t), random: rand.New(rand.NewPCG(*seed, 0)),
		definitions: map[string]testbed.Object{}, rules: map[string]string{},
	}
	s.Grant("", "secrets")
	s.ServeClusters()
	s.agents = []*testbed.Agent{s.Launch(testbed.AgentSetup{}, agentFlags...), s.Launch(testbed.AgentSetup{}, agentFlags...)}
	for _, kind := range kinds {
		s.Install(testbed.Kind{Name: kind})
		s.definitions[kind] = s.Define(kind, rules(0), related)
	}
	s.leader()
	s.tenants = make([]*testbed.Tenant, 2)
	testbed.InParallel(t, len(s.tenants), len(s.tenants), func(i int) error {
		s.tenants[i] = s.NewTenant()
		return nil
	})
	s.clusterServer = s.Bed.Cluster(0)
	s.cluster = s.Join(s.clusterServer, "--namespaces", "default")
	s.tenants = append(s.tenants, s.cluster.Tenant)
	return s
}

func TestSoak(t *testing.T) {
	s := newSoak(t)
	c := &checker{soak: s, uids: map[string][]string{}}
	var operator sync.WaitGroup
	t.Cleanup(operator.Wait)
	operator.Go(func() { s.actAsOperator(t.Context(), c) })

	struck := map[string]int{}
	for round := range slices.Chunk(drawFaults(s.random, *faultCount), checkEvery) {
		s.storm(func() {
			for _, f := range round {
				s.leader()
				f.inject(s)
				struck[f.name]++
			}
		})
		s.calm(c)
		t.Logf("in order after %v", struck)
	}
	t.Logf("seed %d: %d faults, %d sources", *seed, *faultCount, len(c.uids))
	s.showThatTheCheckerCanFail(t, c)
}

// storm keeps the tenants and the provider at work while it injects faults.
func (s *soak) storm(inject func()) {
	ctx, stop := context.WithCancel(s.T.Context())
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop()
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(s.random.Uint64(), 0)) }
	for _, tenant := range s.tenants {
		random := fork()
		actors.Go(func() { s.actAsTenant(ctx, tenant, random) })
	}
	random := fork()
	actors.Go(func() { s.actAsProvider(ctx, random) })
	inject()
}

// calm ends on valid definitions, and waits until the checker has nothing to say.
func (s *soak) calm(c *checker) {
	for _, kind := range kinds {
		revision := s.next()
		testbed.Eventually(s.T, func() error { return s.definitions[kind].TryPatch("spec: {" + rules(revision) + "}") })
		s.rules[kind] = fmt.Sprint("r", revision)
	}
	testbed.Eventually(s.T, func() error {
		s.revive()
		return c.check()
	})
}

// showThatTheCheckerCanFail makes, by hand, each of the mistakes that the checker is there to find.
func (s *soak) showThatTheCheckerCanFail(t *testing.T, c *checker) {
	tenant, other := s.tenants[0], s.tenants[1]
	s.tryCreate(tenant.Client, "{apiVersion: v1, kind: Secret, metadata: {name: key-1, namespace: default}, stringData: {password: p}}")
	source := s.Order(tenant, "Widget", "last", "spec: {id: last, size: 1, key: key-1}")
	s.calm(c)
	copied := s.CopyOf(tenant, source)
	for _, agent := range s.agents {
		agent.Kill()
	}
	for _, mistake := range []struct {
		make    func()
		finding string
	}{
		{func() { copied.Patch("spec: {optional: stray}") }, "the copy of last is wrong"},
		{func() { tenant.Secret("default", "login-last").Patch("stringData: {password: %s-1}", other.Name) }, "last has the credentials of"},
		{s.Service.Secret(tenant.Cluster, "key-1").Delete, "shared key-1 is in use: true, but has a copy: false"},
		{source.Delete, "the finalizer of last is stuck"},
		{func() {
			s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: twin, namespace: %q}, spec: {id: last}}", s.Group, tenant.Cluster)
		}, "last has 2 copies"},
		{copied.Delete, "the copy of last has had several UIDs"},
	} {
		mistake.make()
		if found := fmt.Sprint(c.check()); !strings.Contains(found, mistake.finding) {
			t.Errorf("the checker did not find that %s, only: %s", mistake.finding, found)
		}
	}
}
