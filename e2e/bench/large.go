package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func (b *bench) restart(kind string, count int) {
	began := time.Now()
	agent := b.launch(kind)
	defer agent.Stop()
	agent.AwaitReady()
	agent.AwaitSynced(count)
	r := b.runOf(agent, time.Since(began))
	report(fmt.Sprintf("A restart with %d settled objects", count), "%.0f requests, %.0f objects written, %.1f s, %.1f s of CPU, %.0f MiB",
		r.reads+r.writes, agent.Metric("syncvisor_writes_total"), r.took.Seconds(), r.cpu.Seconds(), r.mebibytes)
}

func (b *bench) manyObjects() {
	b.fill("Large", manyObjects)
	b.workOff("Large", manyObjects)
	b.restart("Large", manyObjects)
	b.commands("Large", manyObjects)

	b.bystander("Large")

	probe := b.newProbe("Large")
	defer probe.stop()
	agent := b.launch("Large")
	defer agent.Stop()
	agent.AwaitReady()
	testbed.Eventually(b.t, func() error {
		return testbed.Unless(agent.Metric("syncvisor_objects", "synced") > 0, "the sweep has not begun")
	})
	report("An update during the sweep after a restart, with 20,000 objects", "%s", rounded(probe.update()))

	agent.AwaitSynced(manyObjects)
	pause := probe.slowestDuring(func() {
		b.definition("Large").Patch(`spec: {naming: {name: "new-$remoteName"}}`)
		b.definition("Large").AwaitReady()
	})
	report("Slowest update during a replacement, with 20,000 objects", "%s", rounded(pause))
}

// bystander measures an agent whose partition has no shard, so that all the copies are another's.
func (b *bench) bystander(kind string) {
	b.Create("%s", strings.ReplaceAll(testbed.ReadFile(b.t, "examples/kcp/partition.yaml"), "root:provider", b.Path))
	slice := b.Object("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", "", "services-beta")
	slice.Await(testbed.Condition("PartitionValid", "status"), "True")
	testbed.Eventually(b.t, func() error {
		return errors.Join(slice.Has("status.endpoints", ""), slice.TryPatch("status: {endpoints: null}", "status"))
	})
	agent := b.launch(kind, "--apiexportendpointslice-ref", slice.Name, "--agent-name", "bystander")
	defer agent.Stop()
	b.definition(kind).AwaitCondition("Syncing", "NoTenants")
	report("Peak memory of an agent that has none of those as its own", "%.0f MiB", b.peakMemory(agent))
}

func (b *bench) manyWorkspaces() {
	measure := func(kind string) (r run, heap float64) {
		b.fill(kind, objects)
		r = b.workOff(kind, objects)
		agent := b.launch(kind, "--pprof-address="+pprofAddress)
		defer agent.Stop()
		agent.AwaitReady()
		agent.AwaitSynced(objects)
		return r, b.liveHeap()
	}
	few, fewHeap := measure("Widget")
	b.addTenants(manyWorkspaces)
	many, manyHeap := measure("Wide")
	report("Peak memory and goroutines at 200 workspaces, against 20", "%.0f MiB and %.0f, against %.0f MiB and %.0f",
		many.mebibytes, many.goroutines, few.mebibytes, few.goroutines)
	report("Live heap for each further workspace", "%.1f KiB", 1024*(manyHeap-fewHeap)/(manyWorkspaces-workspaces))
}
