package main

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const secretEachWay = `spec: {related: [
	{identifier: key, origin: kcp, kind: Secret, object: {template: {template: "{{ .Object.kind | lower }}-key-{{ .Object.metadata.name }}"}}},
	{identifier: login, origin: service, kind: Secret, object: {template: {template: "{{ .Object.kind | lower }}-login-{{ .Object.metadata.name }}"}}}]}`

func secret(namespace, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name, "namespace": namespace},
		"stringData": map[string]any{"password": name},
	}}
}

// compareOrders has both Secrets of each order wait, so that no operator's speed is measured.
func compareOrders(t testbed.T) {
	var took comparison
	var writes, reads series
	eachPair(t, func(t testbed.T, both inTurn) {
		b := newBench(t)
		b.Grant("", "secrets")
		b.definition("Widget").Patch(secretEachWay)
		publisher := b.launch("Widget")
		b.definition("Widget").AwaitReady()
		publisher.Stop()
		bare := b.newBareClient()
		for _, tenant := range b.tenants {
			b.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", tenant.Cluster)
		}

		var floor, agent run
		both(func() {
			b.fill("Floor", objects)
			b.fillSecrets("floor", floorNamespace)
			floor = timeFloor(t, objects, bare.placeWithSecrets)
		}, func() {
			b.fill("Widget", objects)
			b.fillSecrets("widget", func(tenant *testbed.Tenant) string { return tenant.Cluster })
			agent = b.deliverAll("Widget")
		})
		took.add(t, agent.took.Seconds(), floor.took.Seconds())
		writes.add(agent.writes / objects)
		reads.add(agent.reads / objects)
	})
	report("Time for orders with a Secret each way, over the floor", "%s", took.summary(" s"))
	report("Writes and reads per such order", "%s and %s", writes.summary(2, ""), reads.summary(2, ""))
}

func (b *bench) fillSecrets(prefix string, namespaceOf func(*testbed.Tenant) string) {
	testbed.InParallel(b.t, 16, objects, func(i int) error {
		if _, err := b.tenantOf(i).TryCreate(secret("default", prefix+"-key-"+name(i))); err != nil {
			return err
		}
		_, err := b.Service.TryCreate(secret(namespaceOf(b.tenantOf(i)), prefix+"-login-"+name(i)))
		return err
	})
}

func (b *bench) deliverAll(kind string) run {
	began := time.Now()
	agent := b.launch(kind)
	defer agent.Stop()
	b.awaitWrites(agent, objects, `side="kcp"`, `verb="create"`)
	agent.AwaitSynced(objects)
	return b.runOf(agent, time.Since(began))
}

// placeWithSecrets also holds the tenant's Secret, which reads it, and announces the provider's.
func (c *bareClient) placeWithSecrets(i int) error {
	tenant, namespace, key, login := c.through[c.tenantOf(i)], floorNamespace(c.tenantOf(i)), "floor-key-"+name(i), "floor-login-"+name(i)
	for _, step := range []func() error{
		func() error { return c.place(i) },
		func() error { return tenant.Secret("default", key).TryPatch(holdPatch) },
		func() error { return errorOf(c.service.TryCreate(secret(namespace, key))) },
		func() error { return errorOf(c.service.Secret(namespace, login).TryGet()) },
		func() error { return errorOf(tenant.TryCreate(secret("default", login))) },
		func() error {
			return c.source(i).TryPatch(fmt.Sprintf(`{"metadata":{"annotations":{"login":%q}}}`, login))
		},
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func errorOf[V any](_ V, err error) error { return err }
