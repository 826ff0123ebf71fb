package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A run is what it took to work off a backlog.
type run struct {
	took, cpu             time.Duration
	writes, reads         float64
	mebibytes, goroutines float64
}

// workOff runs an agent on sources that are waiting.
func (b *bench) workOff(kind string, count int) run {
	began := time.Now()
	agent := b.launch(kind)
	defer agent.Stop()
	if *profiles != "" {
		agent.AwaitReady()
		b.saveProfile(kind+"-cpu", "profile?seconds=10")
	}
	b.awaitCopies(kind, count)
	took := time.Since(began)
	agent.AwaitSynced(count)
	r := b.runOf(agent, took)
	if *profiles != "" {
		b.saveProfile(kind+"-heap", "heap?gc=1")
	}
	return r
}

func (b *bench) runOf(agent *testbed.Agent, took time.Duration) run {
	r := run{took: took, cpu: time.Duration(agent.Metric("process_cpu_seconds_total") * float64(time.Second))}
	r.reads = agent.Metric("rest_client_requests_total", `"GET"`)
	r.writes = agent.Metric("rest_client_requests_total") - r.reads
	r.mebibytes, r.goroutines = b.peakMemory(agent), agent.Metric("go_goroutines")
	b.t.Logf("%+v", r)
	return r
}

// approach asks how much is left, and seldom until the end is near, since the floor bears no such load.
// Its patience is renewed as long as there is progress.
func (b *bench) approach(remaining func() int) {
	const fastestStep = time.Millisecond
	for left := remaining(); left > 0; {
		before := left
		testbed.Eventually(b.t, func() error {
			time.Sleep(min(50*time.Millisecond+time.Duration(left)*fastestStep, 10*time.Second))
			left = remaining()
			return testbed.Unless(left < before, "%d are left", left)
		})
	}
}

func (b *bench) awaitCopies(kind string, want int) {
	b.approach(func() int {
		list, err := b.Service.Dynamic.Resource(b.Copies(kind).Resource).List(b.t.Context(), metav1.ListOptions{Limit: 1})
		testbed.Must(b.t, err)
		have := len(list.Items) + int(ptr.Deref(list.GetRemainingItemCount(), 0))
		return max(want-have, have-want)
	})
}

// awaitWrites counts by the agent's own metric, where lists would load the servers.
func (b *bench) awaitWrites(agent *testbed.Agent, want int, labels ...string) {
	agent.AwaitReady()
	b.approach(func() int { return want - int(agent.Metric("syncvisor_writes_total", labels...)) })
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

func (b *bench) saveProfile(name, path string) {
	testbed.Must(b.t, os.WriteFile(filepath.Join(*profiles, name+".pprof"), b.download(path), 0o600))
}

// liveHeap is in MiB, after a garbage collection.
func (b *bench) liveHeap() float64 {
	b.download("heap?gc=1") // Pools are emptied by the second one.
	bytes, err := strconv.ParseFloat(string(regexp.MustCompile(`HeapAlloc = (\d+)`).FindSubmatch(b.download("heap?gc=1&debug=1"))[1]), 64)
	testbed.Must(b.t, err)
	return bytes / (1 << 20)
}

// peakMemory returns the most that has been resident, in MiB.
func (b *bench) peakMemory(agent *testbed.Agent) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.PID()))
	testbed.Must(b.t, err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	testbed.Must(b.t, err)
	return kibibytes / 1024
}
