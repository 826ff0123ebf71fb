package main

import (
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func compareBacklogs(t testbed.T) {
	var took, cpu, deletion comparison
	var writes, reads, memory series
	eachPair(t, func(t testbed.T, both inTurn) {
		b := newBench(t)
		bare := b.newBareClient()
		b.fill("Floor", objects)
		b.fill("Widget", objects)
		var floor, agent run
		both(func() { floor = timeFloor(t, objects, bare.place) }, func() { agent = b.workOff("Widget", objects) })
		took.add(t, agent.took.Seconds(), floor.took.Seconds())
		cpu.add(t, agent.cpu.Seconds(), floor.cpu.Seconds())
		writes.add(agent.writes / objects)
		reads.add(agent.reads / objects)
		memory.add(agent.mebibytes)

		b.deleteSources("Floor")
		b.deleteSources("Widget")
		both(func() { floor = timeFloor(t, objects, bare.finalize) }, func() { agent = b.finalizeAll("Widget") })
		deletion.add(t, agent.took.Seconds(), floor.took.Seconds())
	})
	report("Time until all copies exist, over the floor", "%s", took.summary(" s"))
	report("The agent's CPU for that, over the bare client's", "%s", cpu.summary(" s"))
	report("Writes and reads per new object", "%s and %s", writes.summary(2, ""), reads.summary(2, ""))
	report("Peak memory", "%s", memory.summary(0, " MiB"))
	report("Time until all deleted sources are gone, over the floor", "%s", deletion.summary(" s"))
}

func (b *bench) deleteSources(kind string) {
	testbed.InParallel(b.t, 16, objects, func(i int) error {
		return b.tenantOf(i).Object(b.Group+"/v1", kind, "default", name(i)).TryDelete()
	})
}

// finalizeAll starts an agent on sources that have been deleted. Its only patch of each takes the finalizer off.
func (b *bench) finalizeAll(kind string) run {
	began := time.Now()
	agent := b.launch(kind)
	defer agent.Stop()
	b.awaitWrites(agent, objects, `side="kcp"`, `verb="patch"`)
	agent.AwaitMetric(0, "syncvisor_deleting_objects")
	r := b.runOf(agent, time.Since(began))
	b.awaitCopies(kind, 0)
	return r
}

func compareScales(t testbed.T) {
	var each comparison
	var memory series
	eachPair(t, func(t testbed.T, both inTurn) {
		b := newBench(t)
		b.fill("Widget", objects)
		b.fill("Large", manyObjects)
		var few, many run
		both(func() { few = b.workOff("Widget", objects) }, func() { many = b.workOff("Large", manyObjects) })
		each.add(t, 1000*many.took.Seconds()/manyObjects, 1000*few.took.Seconds()/objects)
		memory.add(many.mebibytes)
	})
	report("Time per object at 20,000, against 2,000", "%s", each.summary(" ms"))
	report("Peak memory at 20,000", "%s", memory.summary(0, " MiB"))
}
