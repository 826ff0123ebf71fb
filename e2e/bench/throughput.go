package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// floor times the two writes that no agent can avoid, with the agent's credentials and as many workers.
func (b *bench) floor() time.Duration {
	b.fill("Floor", objects)
	endpoint := b.Object("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", "", testbed.ExportName).Get("status.endpoints.0.url")
	service, through := testbed.NewClient(b.t, b.Account), map[*testbed.Tenant]*testbed.Client{}
	for _, tenant := range b.tenants {
		config := b.AgentConfig()
		config.Host = endpoint + "/clusters/" + tenant.Cluster
		through[tenant] = testbed.NewClient(b.t, config)
		b.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: floor-%s}}", tenant.Cluster)
	}

	began := time.Now()
	testbed.InParallel(b.t, 8, objects, func(i int) error {
		tenant := b.tenantOf(i)
		if err := through[tenant].Object(b.Group+"/v1", "Floor", "default", name(i)).TryPatch(`{"metadata":{"finalizers":["example.com/floor"]}}`); err != nil {
			return err
		}
		_, err := service.TryCreate(b.object("Floor", "floor-"+tenant.Cluster, name(i)))
		return err
	})
	return time.Since(began)
}

func (b *bench) backlog() {
	b.fill("Widget", objects)
	floor := b.floor()
	r, agent := b.workOff("Widget", objects)
	agent.Stop()
	b.base = r

	overFloor, cpu := r.took.Seconds()/floor.Seconds(), r.cpu.Seconds()/floor.Seconds()
	report("Time until all copies exist, over the floor", overFloor <= 1.25, "≤ 1.25×", "%.2f× (%.1f s over %.1f s)", overFloor, r.took.Seconds(), floor.Seconds())
	report("Writes and reads per new object", math.Round(10*r.writes/objects) <= 20 && r.reads/objects <= 0.05, "2 and ≤ 0.05", "%.2f and %.3f", r.writes/objects, r.reads/objects)
	report("Agent CPU for the backlog, over the floor's time", cpu <= 0.25, "≤ 0.25×", "%.2f× (%.1f s)", cpu, r.cpu.Seconds())
	report("Peak memory", r.mebibytes <= 80, "≤ 80 MiB", "%.0f MiB", r.mebibytes)
	b.restart("Widget", objects).Stop()
}

func (b *bench) restart(kind string, count int) *testbed.Agent {
	began := time.Now()
	agent := b.launch(kind)
	agent.AwaitReady()
	agent.AwaitSynced(count)
	requests, writes := agent.Metric("rest_client_requests_total"), agent.Metric("syncvisor_writes_total")
	report(fmt.Sprintf("Requests for a restart with %d settled objects", count), requests <= 100 && writes == 0, "≤ 100, and no object written",
		"%.0f, and %.0f written (%.1f s, %.0f MiB)", requests, writes, time.Since(began).Seconds(), b.peakMemory(agent))
	return agent
}

func (b *bench) manyObjects() {
	b.fill("Large", manyObjects)
	r, agent := b.workOff("Large", manyObjects)
	slowdown := r.took.Seconds() / b.base.took.Seconds() * objects / manyObjects
	report("20,000 objects: time per object against 2,000, and peak memory", slowdown <= 1.2 && r.mebibytes <= 300, "≤ 1.2×, ≤ 300 MiB",
		"%.2f× (%.0f s), %.0f MiB", slowdown, r.took.Seconds(), r.mebibytes)
	agent.Stop()
	b.restart("Large", manyObjects).Stop()
	b.commands("Large", manyObjects)

	probe := b.newProbe("Large")
	defer probe.stop()
	agent = b.launch("Large")
	agent.AwaitReady()
	testbed.Eventually(b.t, func() error {
		return testbed.Unless(agent.Metric("syncvisor_objects", "synced") > 0, "the sweep has not begun")
	})
	afterRestart := probe.update()
	report("An update during the sweep after a restart, with 20,000 objects", afterRestart <= time.Second, "≤ 1 s", "%s", rounded(afterRestart))

	agent.AwaitSynced(manyObjects)
	pause := probe.slowestDuring(func() {
		b.definition("Large").Patch(`spec: {naming: {name: "new-$remoteName"}}`)
		b.definition("Large").AwaitReady()
	})
	report("Slowest update during a replacement, with 20,000 objects", pause < time.Second, "< 1 s", "%s", rounded(pause))
	agent.Stop()
}

func (b *bench) manyWorkspaces() {
	b.addTenants(manyWorkspaces)
	b.fill("Wide", objects)
	r, agent := b.workOff("Wide", objects)
	agent.Stop()
	report("Peak memory and goroutines at 200 workspaces, against 20", r.mebibytes <= 1.1*b.base.mebibytes && r.goroutines <= 1.1*b.base.goroutines, "within 10%",
		"%.0f MiB and %.0f, against %.0f MiB and %.0f", r.mebibytes, r.goroutines, b.base.mebibytes, b.base.goroutines)
}

func (b *bench) unrelatedSecrets() {
	b.Grant("", "secrets")
	b.definition("Widget").Patch("spec: {related: [{identifier: login, origin: service, kind: Secret, object: {template: {template: login}}}]}")
	peak := func() float64 {
		agent := b.launch("Widget")
		defer agent.Stop()
		agent.AwaitReady()
		b.definition("Widget").AwaitReady()
		testbed.Eventually(b.t, func() error {
			return testbed.Unless(agent.Metric("syncvisor_objects", "synced") >= objects, "not all is synced")
		})
		return b.peakMemory(agent)
	}
	without := peak()
	testbed.InParallel(b.t, 8, 2000, func(i int) error {
		secret := b.object("Secret", b.Name, name(i))
		secret.SetAPIVersion("v1")
		delete(secret.Object, "spec")
		secret.Object["stringData"] = map[string]any{"blob": strings.Repeat("s", 100_000)}
		_, err := b.Service.TryCreate(secret)
		return err
	})
	added := peak() - without
	report("Memory added by 2,000 unrelated Secrets of 100 KB", added < 20, "< 20 MiB", "%.0f MiB", added)
}

func (b *bench) definitions() {
	const count = 100
	w := b.Bed.NewWorld(b.t)
	w.GrantRules(fmt.Sprintf(`[{apiGroups: [%s], resources: ["*"], verbs: [get, list, watch, create, patch, delete]}]`, w.Group))
	kind := func(i int) string { return fmt.Sprintf("Kind%dx", i) }
	testbed.InParallel(b.t, 10, count, func(i int) error {
		w.Service.InstallCRD(w.CRD(testbed.Kind{Name: kind(i)}))
		return nil
	})
	agent := w.Launch(testbed.AgentSetup{Direct: true})
	agent.AwaitReady()

	began := time.Now()
	testbed.InParallel(b.t, count, count, func(i int) error {
		w.Define(kind(i))
		return nil
	})
	agent.AwaitMetric(count, "syncvisor_definition_ready")
	report("100 definitions at once, without tenants, until all are Ready", true, "", "%.1f s, %.0f MiB", time.Since(began).Seconds(), b.peakMemory(agent))
	agent.Stop()
}
