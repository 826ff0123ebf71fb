package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// Each part has a kind of its own, so that none sees another's objects.
var kinds = []string{"Floor", "Widget", "Large", "Wide"}

type bench struct {
	*testbed.World

	t        testbed.T
	profiles string
	tenants  []*testbed.Tenant
	// base is the run that the others are compared with.
	base run
	// probes numbers the updates whose latency is measured.
	probes int
}

func newBench(t testbed.T, profiles string) *bench {
	b := &bench{World: testbed.Start(t).NewWorld(t), t: t, profiles: profiles}
	publisher := b.Launch(testbed.AgentSetup{Direct: true})
	for _, kind := range kinds {
		b.Install(testbed.Kind{Name: kind})
		definition := b.Define(kind, `naming: {name: "$remoteName"}`)
		definition.Patch("metadata: {labels: {kind: %s}}", kind)
		definition.AwaitReady()
	}
	publisher.Stop()
	b.addTenants(workspaces)
	fmt.Println("| | Measured | Goal |\n|---|---|---|")
	return b
}

func (b *bench) addTenants(total int) {
	added := make([]*testbed.Tenant, total-len(b.tenants))
	testbed.InParallel(b.t, 10, len(added), func(i int) error {
		added[i] = b.NewTenant()
		return nil
	})
	b.tenants = append(b.tenants, added...)
}

func (b *bench) definition(kind string) testbed.Object {
	return b.Service.Object("syncagent.kcp.io/v1alpha1", "PublishedResource", "", b.Name+"-"+strings.ToLower(kind))
}

// launch starts an agent for one kind.
func (b *bench) launch(kind string, flags ...string) *testbed.Agent {
	return b.Launch(testbed.AgentSetup{Direct: true}, append(flags, "--published-resource-selector=kind="+kind)...)
}

// object returns an object with 1 KB of spec, in twenty fields.
func (b *bench) object(kind, namespace, name string) *unstructured.Unstructured {
	spec := map[string]any{}
	for i := range 20 {
		spec[fmt.Sprint("field", i)] = strings.Repeat("x", 38)
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": b.Group + "/v1", "kind": kind, "metadata": map[string]any{"name": name, "namespace": namespace}, "spec": spec,
	}}
}

func name(i int) string { return fmt.Sprint("object-", i) }

func (b *bench) tenantOf(i int) *testbed.Tenant { return b.tenants[i%len(b.tenants)] }

// fill spreads sources evenly over the tenants.
func (b *bench) fill(kind string, count int) {
	testbed.InParallel(b.t, 16, count, func(i int) error {
		_, err := b.tenantOf(i).TryCreate(b.object(kind, "default", name(i)))
		return err
	})
}

// awaitCopies asks for a count, and seldom until the end is near, since the floor bears no such load.
func (b *bench) awaitCopies(kind string, want int) {
	const fastestCopy = time.Millisecond
	for have := 0; have < want; {
		before := have
		testbed.Eventually(b.t, func() error { // Patience is renewed as long as there is progress.
			time.Sleep(min(50*time.Millisecond+time.Duration(want-have)*fastestCopy, 10*time.Second))
			list, err := b.Service.Dynamic.Resource(b.Copies(kind).Resource).List(b.t.Context(), metav1.ListOptions{Limit: 1})
			if err != nil {
				return err
			}
			have = len(list.Items) + int(ptr.Deref(list.GetRemainingItemCount(), 0))
			return testbed.Unless(have > before, "there are %d of %d copies", have, want)
		})
	}
}

// A run is what it took an agent to work off a backlog.
type run struct {
	took, cpu             time.Duration
	writes, reads         float64
	mebibytes, goroutines float64
}

// workOff starts an agent on sources that are waiting, and leaves it running.
func (b *bench) workOff(kind string, count int) (run, *testbed.Agent) {
	var flags []string
	if b.profiles != "" {
		flags = append(flags, "--pprof-address="+pprofAddress)
	}
	began := time.Now()
	agent := b.launch(kind, flags...)
	if b.profiles != "" {
		agent.AwaitReady()
		testbed.Must(b.t, os.WriteFile(filepath.Join(b.profiles, kind+".pprof"), b.download("profile?seconds=5"), 0o600))
	}
	b.awaitCopies(kind, count)
	r := run{took: time.Since(began)}
	agent.AwaitSynced(count)
	r.cpu = time.Duration(agent.Metric("process_cpu_seconds_total") * float64(time.Second))
	r.reads = agent.Metric("rest_client_requests_total", `"GET"`)
	r.writes = agent.Metric("rest_client_requests_total") - r.reads
	r.mebibytes, r.goroutines = b.peakMemory(agent), agent.Metric("go_goroutines")
	return r, agent
}

// download fetches a profile from the agent that has the pprofAddress.
func (b *bench) download(path string) []byte {
	response, err := http.Get("http://" + pprofAddress + "/debug/pprof/" + path)
	testbed.Must(b.t, err)
	defer func() { _ = response.Body.Close() }()
	profile, err := io.ReadAll(response.Body)
	testbed.Must(b.t, err)
	return profile
}

// peakMemory returns the most that has been resident, in MiB.
func (b *bench) peakMemory(agent *testbed.Agent) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.PID()))
	testbed.Must(b.t, err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	testbed.Must(b.t, err)
	return kibibytes / 1024
}
