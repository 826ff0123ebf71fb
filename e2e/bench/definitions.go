package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const manyDefinitions = 100

func numberedKind(i int) string { return fmt.Sprintf("Kind%dx", i) }

func compareDefinitions(t testbed.T) {
	var took comparison
	var memory series
	eachPair(t, func(t testbed.T, both inTurn) {
		bed := testbed.Start(t)
		bare, w := bed.NewWorld(t), bed.NewWorld(t)
		w.Grant(w.Group, `"*"`)
		testbed.InParallel(t, 10, manyDefinitions, func(i int) error {
			w.Service.InstallCRD(w.CRD(testbed.Kind{Name: numberedKind(i)}))
			return nil
		})
		var floor time.Duration
		var agent run
		both(func() { floor = publishBarely(bare) }, func() { agent = (&bench{World: w, t: t}).publishAll() })
		took.add(t, agent.took.Seconds(), floor.Seconds())
		memory.add(agent.mebibytes)
	})
	report("Time until 100 new definitions are Ready, over the floor", "%s", took.summary(" s"))
	report("Peak memory for that", "%s", memory.summary(0, " MiB"))
}

// publishBarely creates the schemas, and updates the export once.
func publishBarely(w *testbed.World) time.Duration {
	client, names := testbed.NewClient(w.T, w.AgentConfig()), make([]string, manyDefinitions)
	began := time.Now()
	testbed.InParallel(w.T, 8, manyDefinitions, func(i int) error {
		const anything = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
		plural := strings.ToLower(numberedKind(i)) + "s"
		names[i] = "v1." + plural + "." + w.Group
		client.Create(`{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: %s}, spec: {group: %s, scope: Namespaced,
			names: {kind: %s, plural: %s, singular: %s, listKind: %[3]sList}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
			schema: {type: object, properties: {spec: %[6]s, status: %[6]s}}}]}}`, names[i], w.Group, numberedKind(i), plural, strings.TrimSuffix(plural, "s"), anything)
		return nil
	})
	client.Object("apis.kcp.io/v1alpha1", "APIExport", "", testbed.ExportName).Patch("spec: {latestResourceSchemas: [%s]}", strings.Join(names, ","))
	return time.Since(began)
}

// publishAll starts an agent on definitions that are waiting.
func (b *bench) publishAll() run {
	testbed.InParallel(b.t, 8, manyDefinitions, func(i int) error {
		b.Define(numberedKind(i)).Patch("metadata: {labels: {kind: Numbered}}")
		return nil
	})
	began := time.Now()
	agent := b.launch("Numbered")
	defer agent.Stop()
	agent.AwaitReady()
	if *profiles != "" {
		b.saveProfile("Numbered-cpu", "profile?seconds=2")
	}
	agent.AwaitMetric(manyDefinitions, "syncvisor_definition_ready")
	return b.runOf(agent, time.Since(began))
}
