package testbed

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/client-go/rest"
)

// Agent is a process of the built binary.
type Agent struct {
	*Process

	// KCP and Service are the proxies that it talks through, unless it is direct.
	KCP, Service                     *Proxy
	KCPKubeconfig, ServiceKubeconfig string

	health, metrics string
	stopped         bool
}

// AgentSetup changes how an agent is connected.
type AgentSetup struct {
	// Direct leaves out the proxies.
	Direct bool
	// KCP replaces the credentials for the world's workspace.
	KCP *rest.Config
	// Replica names the program, which shows in the user agent of its requests.
	Replica string
	// Before runs when the proxies exist and the process does not.
	Before func(*Agent)
}

// Agent starts an agent for the world's definitions, and waits until it is ready.
func (w *World) Agent(flags ...string) *Agent {
	w.T.Helper()
	agent := w.Launch(AgentSetup{}, flags...)
	agent.AwaitReady()
	return agent
}

// Launch starts an agent and does not wait.
func (w *World) Launch(setup AgentSetup, flags ...string) *Agent {
	w.T.Helper()
	a := &Agent{health: "127.0.0.1:" + freePort(), metrics: "127.0.0.1:" + freePort()}
	dir := TempDir(w.T)
	connect := func(side string, config *rest.Config, siblings ...string) (proxy *Proxy, kubeconfig string) {
		if !setup.Direct {
			proxy = NewProxy(w.T, config, siblings...)
			config = proxy.Config
		}
		return proxy, WriteKubeconfig(w.T, filepath.Join(dir, side), config)
	}
	a.Service, a.ServiceKubeconfig = connect("service", w.Account)
	if w.Provider != nil {
		var shards []string
		if w.kcp.Beta != nil {
			shards = append(shards, w.kcp.Beta.Admin.Host)
		}
		a.KCP, a.KCPKubeconfig = connect("kcp", cmp.Or(setup.KCP, w.AgentConfig()), shards...)
		flags = append([]string{"--kcp-kubeconfig", a.KCPKubeconfig, "--apiexportendpointslice-ref", ExportName}, flags...)
	}
	if w.servesClusters {
		flags = append([]string{"--tenant-clusters"}, flags...)
	}
	if setup.Before != nil {
		setup.Before(a)
	}
	binary := filepath.Join(dir, cmp.Or(setup.Replica, "syncvisor"))
	Must(w.T, os.Symlink(w.Bed.Binary, binary))
	a.Process = startProcess(w.T, filepath.Join(dir, "log"), nil, binary, append([]string{
		"--kubeconfig", a.ServiceKubeconfig, "--namespace", w.Name, "--agent-name", w.Name,
		"--published-resource-selector", "world=" + w.Name, "--health-address", a.health, "--metrics-address", a.metrics,
	}, flags...)...)
	w.T.Cleanup(func() {
		if log := a.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			w.T.Errorf("the agent raced or panicked:\n%s", log)
		} else if w.T.Failed() && !a.stopped {
			w.T.Logf("the agent's log ends with:\n%s", a.logTail(12))
		}
	})
	return a
}

// Probe asks a health endpoint, and returns its answer.
func (a *Agent) Probe(path string) (string, error) {
	return fetch(a.t, http.DefaultClient, "http://"+a.health+path)
}

// AwaitReady waits for /readyz.
func (a *Agent) AwaitReady() {
	a.t.Helper()
	a.await(func() error {
		_, err := a.Probe("/readyz")
		return err
	})
}

// Stop sends SIGTERM, and requires a clean exit.
func (a *Agent) Stop() {
	a.t.Helper()
	a.Signal(syscall.SIGTERM)
	code := a.Wait()
	Must(a.t, Unless(code == 0, "the agent exited with %d", code))
	a.stopped = true
}

// Restart starts the agent again with the same flags, after Stop or Kill.
func (a *Agent) Restart() {
	a.t.Helper()
	a.stopped = false
	a.Start()
	a.AwaitReady()
}

// Scrape returns the text of /metrics.
func (a *Agent) Scrape() (string, error) {
	return fetch(a.t, http.DefaultClient, "http://"+a.metrics+"/metrics")
}

// Series returns the samples of /metrics, by name with labels.
func (a *Agent) Series() map[string]float64 {
	a.t.Helper()
	text, err := a.Scrape()
	Must(a.t, err)
	series := map[string]float64{}
	for line := range strings.Lines(text) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			series[line[:space]], _ = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		}
	}
	return series
}

// Metric sums the samples of a metric whose labels contain each of some texts.
func (a *Agent) Metric(name string, labels ...string) (sum float64) {
	a.t.Helper()
	for series, value := range a.Series() {
		seriesName, seriesLabels, _ := strings.Cut(series, "{")
		if seriesName == name && containsAll(seriesLabels, labels) {
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until [Agent.Metric] has a value.
func (a *Agent) AwaitMetric(want float64, name string, labels ...string) {
	a.t.Helper()
	Eventually(a.t, func() error {
		got := a.Metric(name, labels...)
		return Unless(got == want, "%s%v is %v, want %v", name, labels, got, want)
	})
}

// AwaitSynced waits until the agent has found a number of sources to be in order.
func (a *Agent) AwaitSynced(sources int) {
	a.t.Helper()
	a.AwaitMetric(float64(sources), "syncvisor_objects", `"synced"`)
}

// AwaitLog waits for a text in the agent's log.
func (a *Agent) AwaitLog(text string) {
	a.t.Helper()
	Eventually(a.t, func() error { return Unless(strings.Contains(a.Log(), text), "the log lacks %q", text) })
}

func containsAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}
