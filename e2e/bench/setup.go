package main

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// Each part has a kind of its own, so that none sees another's objects.
var kinds = []string{"Floor", "Widget", "Large", "Wide"}

type bench struct {
	*testbed.World

	t       testbed.T
	tenants []*testbed.Tenant
	// probes numbers the updates whose latency is measured.
	probes int
}

func newBench(t testbed.T) *bench {
	b := &bench{World: testbed.Start(t).NewWorld(t), t: t}
	publisher := b.Launch(testbed.AgentSetup{Direct: true})
	for _, kind := range kinds {
		b.Install(testbed.Kind{Name: kind})
		definition := b.Define(kind, `naming: {name: "$remoteName"}`)
		definition.Patch("metadata: {labels: {kind: %s}}", kind)
		definition.AwaitReady()
	}
	publisher.Stop()
	b.addTenants(workspaces)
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
	if *profiles != "" {
		flags = append(flags, "--pprof-address="+pprofAddress)
	}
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
