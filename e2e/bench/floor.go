package main

import (
	"syscall"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A bareClient makes the requests that no agent can avoid, with the agent's credentials and as many workers.
// What that takes is the floor.
type bareClient struct {
	*bench

	service *testbed.Client
	through map[*testbed.Tenant]*testbed.Client
}

const holdPatch = `{"metadata":{"finalizers":["example.com/floor"]}}`

func (b *bench) newBareClient() *bareClient {
	endpoint := b.Object("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", "", testbed.ExportName).Get("status.endpoints.0.url")
	c := &bareClient{bench: b, service: testbed.NewClient(b.t, b.Account), through: map[*testbed.Tenant]*testbed.Client{}}
	for _, tenant := range b.tenants {
		config := b.AgentConfig()
		config.Host = endpoint + "/clusters/" + tenant.Cluster
		c.through[tenant] = testbed.NewClient(b.t, config)
		b.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", floorNamespace(tenant))
	}
	return c
}

func floorNamespace(tenant *testbed.Tenant) string { return "floor-" + tenant.Cluster }

func (c *bareClient) source(i int) testbed.Object {
	return c.through[c.tenantOf(i)].Object(c.Group+"/v1", "Floor", "default", name(i))
}

func (c *bareClient) place(i int) error {
	if err := c.source(i).TryPatch(holdPatch); err != nil {
		return err
	}
	_, err := c.service.TryCreate(c.object("Floor", floorNamespace(c.tenantOf(i)), name(i)))
	return err
}

func (c *bareClient) finalize(i int) error {
	if err := c.service.Object(c.Group+"/v1", "Floor", floorNamespace(c.tenantOf(i)), name(i)).TryDelete(); err != nil {
		return err
	}
	return c.source(i).TryPatch(`{"metadata":{"finalizers":null}}`)
}

// timeFloor takes a step for each of some objects.
func timeFloor(t testbed.T, count int, step func(i int) error) run {
	began, cpu := time.Now(), ownCPU(t)
	testbed.InParallel(t, 8, count, step)
	return run{took: time.Since(began), cpu: ownCPU(t) - cpu}
}

func ownCPU(t testbed.T) time.Duration {
	var usage syscall.Rusage
	testbed.Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
