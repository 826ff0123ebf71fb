package main

import (
	"fmt"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const (
	manyClusters, clusterDefinitions = 200, 5
	idleTime                         = time.Minute
)

// enrol makes a workspace stand in for a plain cluster. The agent is its administrator, and so creates the CRDs.
func enrol(w *testbed.World, number int) *testbed.Tenant {
	name := fmt.Sprint("plain-", number)
	client, _ := w.Bed.KCP.NewWorkspace(w.T, name)
	client.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}")
	w.Service.Create("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {kubeconfig: %q}}",
		name, w.Name, testbed.KubeconfigText(w.T, client.Config))
	w.Service.Create("{apiVersion: syncagent.kcp.io/v1alpha1, kind: TenantCluster, metadata: {name: %s, namespace: %s}, spec: {kubeconfigSecretRef: {name: %[1]s}, clusterID: %[3]q}}",
		name, w.Name, client.ID()).AwaitReady()
	return &testbed.Tenant{Client: client, Name: name, Cluster: "cluster-" + name}
}

func manyPlainClusters(t testbed.T) {
	w := testbed.Start(t).NewPlainWorld(t)
	for i := range clusterDefinitions {
		w.Install(testbed.Kind{Name: numberedKind(i)})
		w.Define(numberedKind(i), `naming: {name: "$remoteName"}`)
	}
	agent := w.Launch(testbed.AgentSetup{Direct: true})
	defer agent.Stop()
	b := &bench{World: w, t: t, tenants: []*testbed.Tenant{enrol(w, 0)}}
	w.CopyOf(b.tenants[0], w.Order(b.tenants[0], numberedKind(0), name(0), "spec: {}"))
	probe := b.newProbe(numberedKind(0))
	defer probe.stop()
	alone, base := percentiles(probe.update), b.peakMemory(agent)

	testbed.InParallel(b.t, 4, manyClusters, func(i int) error {
		enrol(w, 1+i)
		return nil
	})
	time.Sleep(30 * time.Second) // The last counts are written late.
	before, cpu := agent.Metric("rest_client_requests_total"), agent.Metric("process_cpu_seconds_total")
	time.Sleep(idleTime)
	const watches = manyClusters * clusterDefinitions
	requests := agent.Metric("rest_client_requests_total") - before
	report("Requests and CPU in an idle minute", "%.0f and %.1f s, with %d watches",
		requests, agent.Metric("process_cpu_seconds_total")-cpu, watches)
	among := percentiles(probe.update)
	report("Update latency, p50 and p99", "%s; with one cluster, %s", among, alone)
	slowest := probe.slowestDuring(func() { enrol(w, 1+manyClusters) })
	report("Slowest update while one more cluster joins", "%s", rounded(slowest))
	each := (b.peakMemory(agent) - base) / manyClusters
	report("Peak memory for each of 200 clusters with 5 definitions", "%.2f MiB", each)
}
