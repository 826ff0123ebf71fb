package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A relation is a kind with one related entry for Secrets, its agent and one tenant.
type relation struct {
	*bench

	kind   string
	agent  *testbed.Agent
	tenant *testbed.Tenant
}

func (b *bench) relate(kind, entry string) *relation {
	b.Install(testbed.Kind{Name: kind})
	b.Grant("", "secrets")
	definition := b.Define(kind, fmt.Sprintf(`naming: {name: "$remoteName"}, related: [{identifier: e, kind: Secret, %s}]`, entry))
	definition.Patch("metadata: {labels: {kind: %s}}", kind)
	r := &relation{bench: b, kind: kind, agent: b.launch(kind, "--pprof-address="+pprofAddress)}
	definition.AwaitReady()
	r.tenant = b.NewTenant()
	return r
}

func selecting(rewrite string) string {
	return fmt.Sprintf("object: {selector: {matchLabels: {bag: 'yes'}, rewrite: {template: {template: '%s'}}}}", rewrite)
}

func (r *relation) addSecrets(client *testbed.Client, namespace string, count, size int) {
	testbed.InParallel(r.t, 8, count, func(i int) error {
		client.Create("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %q, labels: {bag: 'yes'}}, stringData: {key: %s}}",
			name(i), namespace, strings.Repeat("x", size))
		return nil
	})
}

func (r *relation) addPrimaries(count int) {
	for i := range count {
		r.Order(r.tenant, r.kind, name(i), "spec: {}")
	}
	r.agent.AwaitSynced(count)
}

// changes returns the agent's requests and CPU time for each change to one original.
func (r *relation) changes(original, copied testbed.Object) (requests float64, cpu time.Duration) {
	const samples = 100
	change := func(i int) {
		original.Patch("metadata: {labels: {round: r%d}}", i)
		copied.Await("metadata.labels.round", fmt.Sprint("r", i))
	}
	change(samples)
	requests, seconds := r.agent.Metric("rest_client_requests_total"), r.agent.Metric("process_cpu_seconds_total")
	for i := range samples {
		change(i)
	}
	seconds = r.agent.Metric("process_cpu_seconds_total") - seconds
	return (r.agent.Metric("rest_client_requests_total") - requests) / samples, rounded(time.Duration(seconds / samples * float64(time.Second)))
}

func (b *bench) related() {
	b.sharedSecrets()
	b.readSecrets()
	b.secretRounds()
	b.manyRelated()
}

func (b *bench) manyRelated() {
	const count = 5_000
	r := b.relate("Archive", "origin: service, cleanupPolicy: MatchOrigin, "+selecting("{{ .Value }}"))
	defer r.agent.Stop()
	r.addPrimaries(1)
	began := time.Now()
	r.addSecrets(b.Service, r.tenant.Cluster, count, 10)
	r.awaitWrites(r.agent, count, `side="kcp"`, `verb="create"`)
	took := time.Since(began)
	r.agent.AwaitSynced(1)
	source := r.tenant.Object(b.Group+"/v1", r.kind, "default", name(0))
	source.AwaitText("metadata.annotations", "/e.199")
	sourceSize, copySize := len(source.Get("@this")), len(b.CopyOf(r.tenant, source).Get("@this"))
	report("One entry with 5,000 objects: the source and its copy", "%d KB and %.1f KB (%s, %.0f MiB)", sourceSize/1000, float64(copySize)/1000, took.Round(time.Second), b.peakMemory(r.agent))
	requests, cpu := r.changes(b.Service.Secret(r.tenant.Cluster, name(0)), r.tenant.Secret("default", name(0)))
	report("Requests and CPU for a change to one of the 5,000", "%.2f and %s", requests, cpu)
}

func (b *bench) sharedSecrets() {
	const secrets, primaries = 200, 60
	r := b.relate("Sharer", "origin: kcp, "+selecting("{{ .Value }}"))
	defer r.agent.Stop()
	r.addSecrets(r.tenant.Client, "default", secrets, 10)
	r.addPrimaries(1)
	heap := r.liveHeap()
	for i := 1; i < primaries; i++ {
		r.Order(r.tenant, r.kind, name(i), "spec: {}")
	}
	r.agent.AwaitSynced(primaries)
	each := (r.liveHeap() - heap) * 1024 / (primaries - 1)
	requests, cpu := r.changes(r.tenant.Secret("default", name(0)), b.Service.Secret(r.tenant.Cluster, name(0)))
	report("Requests and CPU for a change to one of 200 Secrets that 60 primaries share", "%.2f and %s (%.0f KiB of heap per primary)", requests, cpu, each)
}

func (b *bench) readSecrets() {
	const secrets, primaries = 60, 8
	r := b.relate("Reader", "origin: kcp, "+selecting(`{{ if eq .RelatedObject.type "Opaque" }}{{ .Value }}{{ end }}`))
	defer r.agent.Stop()
	r.addSecrets(r.tenant.Client, "default", secrets, 1_000_000)
	r.addPrimaries(primaries)
	peak := b.peakMemory(r.agent)
	r.agent.Stop()
	r.agent.Restart()
	r.agent.AwaitSynced(primaries)
	reads := r.agent.Metric("rest_client_requests_total", `"GET"`)
	report("A rewrite that reads 60 Secrets of 1 MB for 8 primaries: peak memory, and all reads of a restart", "%.0f MiB and %.0f", peak, reads)
}

func (b *bench) secretRounds() {
	r := b.relate("Round", "origin: kcp, object: {reference: {path: spec.secret}}")
	defer r.agent.Stop()
	r.addSecrets(r.tenant.Client, "default", 1, 1_000_000)
	rounds := func(count int) float64 {
		for range count {
			source := r.Order(r.tenant, r.kind, "db", "spec: {secret: "+name(0)+"}")
			r.agent.AwaitSynced(1)
			source.Delete()
			source.AwaitGone()
			r.agent.AwaitSynced(0)
		}
		return r.liveHeap()
	}
	before, after := rounds(1), rounds(200)
	report("Live heap before and after 200 primaries have each used a Secret of 1 MB", "%.1f and %.1f MiB", before, after)
}
