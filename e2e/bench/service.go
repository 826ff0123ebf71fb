package main

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// inService measures an agent whose objects have settled.
func (b *bench) inService() {
	b.fill("Widget", objects)
	b.workOff("Widget", objects)
	b.restart("Widget", objects)
	b.updates()
	b.leadership()
	b.unrelatedSecrets()
}

func (b *bench) updates() {
	probe := b.newProbe("Widget")
	defer probe.stop()
	byHand := percentiles(probe.direct)

	agent := b.launch("Widget")
	agent.AwaitReady()
	agent.AwaitSynced(objects)
	b.definition("Widget").AwaitReady()
	probe.update()
	before := agent.Metric("rest_client_requests_total")
	byAgent := percentiles(probe.update)
	requests := (agent.Metric("rest_client_requests_total") - before) / samples
	report("Requests per spec update", "%.2f", requests)
	report("Update latency, p50 and p99", "%s; with a direct write, %s", byAgent, byHand)

	slowest := probe.slowestDuring(func() {
		testbed.InParallel(b.t, 8, objects, func(i int) error {
			_, err := b.tenantOf(1).TryCreate(b.object("Widget", "default", fmt.Sprint("flood-", i)))
			return err
		})
		b.awaitCopies("Widget", 2*objects)
	})
	report("Slowest update while another tenant creates 2,000 objects", "%s", rounded(slowest))
	agent.Stop()
}

func (b *bench) leadership() {
	probe := b.newProbe("Widget")
	defer probe.stop()
	leader := b.launch("Widget", "--enable-leader-election")
	probe.update()
	handOver := func(signal syscall.Signal) time.Duration {
		standby := b.launch("Widget", "--enable-leader-election")
		standby.AwaitReady()
		time.Sleep(3 * time.Second) // A standby in service has had time to fill its caches.
		pause := probe.slowestDuring(func() {
			leader.Signal(signal)
			leader.Wait()
		})
		leader = standby
		return pause
	}
	planned := max(handOver(syscall.SIGTERM), handOver(syscall.SIGTERM), handOver(syscall.SIGTERM))
	report("Planned handover, the slowest of three", "%s", rounded(planned))
	killed := handOver(syscall.SIGKILL)
	report("Failover after a kill, with a lease of 15 s", "%s", rounded(killed))
	leader.Stop()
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
		large := secret(b.Name, name(i))
		large.Object["stringData"] = map[string]any{"blob": strings.Repeat("s", 100_000)}
		return errorOf(b.Service.TryCreate(large))
	})
	report("Memory added by 2,000 unrelated Secrets of 100 KB", "%.0f MiB", peak()-without)
}
