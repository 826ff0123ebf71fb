package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// shares measures what one tenant can cost the agent, and the other tenants.
func (b *bench) shares() {
	b.deepObject()
	b.longLists()
	b.unusedConfigMaps()
	b.hangingTenant()
}

// stall publishes a kind for a new tenant, and returns its agent.
func (b *bench) stall(kind string, spec ...string) (*testbed.Agent, *testbed.Tenant) {
	b.Install(testbed.Kind{Name: kind})
	definition := b.Define(kind, spec...)
	definition.Patch("metadata: {labels: {kind: %s}}", kind)
	agent := b.launch(kind)
	definition.AwaitReady()
	return agent, b.NewTenant()
}

// peakAcrossARestart stops the agent. settled must wait until it has dealt with every object.
func (b *bench) peakAcrossARestart(agent *testbed.Agent, settled func()) float64 {
	settled()
	peak := b.peakMemory(agent)
	agent.Stop()
	agent.Restart()
	defer agent.Stop()
	settled()
	return max(peak, b.peakMemory(agent))
}

func (b *bench) deepObject() {
	agent, tenant := b.stall("Deep")
	b.OrderJSON(tenant, "Deep", "deep", testbed.Nested(2000, 300))
	peak := b.peakAcrossARestart(agent, func() { agent.AwaitMetric(1, "syncvisor_objects", "failing") })
	report("Peak memory with one object of 600 KB, nested 2,000 deep", "%.0f MiB", peak)
}

func (b *bench) longLists() {
	const count = 10
	for kind, items := range map[string]string{"Number": testbed.Joined(90_000, "1%06d"), "Map": strings.Repeat(`{"a":1},`, 90_000-1) + "{}"} {
		agent, tenant := b.stall(kind)
		agent.Stop()
		for i := range count {
			b.OrderJSON(tenant, kind, name(i), `{"items":[`+items+`]}`)
		}
		agent.Restart()
		peak := b.peakAcrossARestart(agent, func() { agent.AwaitSynced(count) })
		report("Peak memory with ten objects of 700 KB, each a list of 90,000 "+strings.ToLower(kind)+"s", "%.0f MiB", peak)
	}
}

func (b *bench) unusedConfigMaps() {
	b.Grant("", "configmaps")
	agent, tenant := b.stall("Setting", "related: [{identifier: e, origin: kcp, kind: ConfigMap, object: {reference: {path: spec.name}}}]")
	b.Order(tenant, "Setting", "db", "spec: {name: none}")
	without := b.peakAcrossARestart(agent, func() { agent.AwaitSynced(1) })
	agent.Restart()
	testbed.InParallel(b.t, 4, 160, func(i int) error {
		tenant.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: default}, data: {blob: %s}}", name(i), strings.Repeat("x", 512<<10))
		return nil
	})
	added := b.peakAcrossARestart(agent, func() { agent.AwaitSynced(1) }) - without
	report("Memory added by 80 MiB of a tenant's unused ConfigMaps", "%.0f MiB", added)
}

func (b *bench) hangingTenant() {
	agent, hanging := b.stall("Order")
	agent.Stop()
	agent = b.Launch(testbed.AgentSetup{}, "--published-resource-selector=kind=Order")
	defer agent.Stop()
	other := b.NewTenant()
	b.CopyOf(other, b.Order(other, "Order", "first", "spec: {}"))
	defer agent.KCP.Hold(http.MethodPatch, hanging.Cluster).Open()
	for i := range 40 {
		b.Order(hanging, "Order", name(i), "spec: {}")
	}
	var slowest time.Duration
	for i := range 20 {
		began := time.Now()
		b.CopyOf(other, b.Order(other, "Order", name(i), "spec: {}"))
		slowest = max(slowest, time.Since(began))
	}
	report("Slowest order while the requests for 40 objects of another tenant hang", "%s", rounded(slowest))
}
