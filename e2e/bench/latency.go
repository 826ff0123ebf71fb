package main

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A probe times how long an edit takes to show on one copy.
type probe struct {
	*bench

	source, copied testbed.Object
	events         watch.Interface
}

func (b *bench) newProbe(kind string) *probe {
	tenant := b.tenantOf(0)
	p := &probe{bench: b, source: tenant.Object(b.Group+"/v1", kind, "default", name(0)), copied: b.Copies(kind).Named(tenant.Cluster, name(0))}
	p.watch()
	return p
}

func (p *probe) watch() {
	var err error
	p.events, err = p.Service.Dynamic.Resource(p.copied.Resource).Namespace(p.copied.Namespace).
		Watch(p.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + p.copied.Name})
	testbed.Must(p.t, err)
}

func (p *probe) stop() { p.events.Stop() }

// update edits the source, as a tenant would.
func (p *probe) update() time.Duration { return p.time(p.source, "probe") }

// direct does the same edit by hand: the tenant's write, and then one to the copy.
func (p *probe) direct() time.Duration {
	began := time.Now()
	p.source.Patch("spec: {byHand: %d}", p.probes)
	p.time(p.copied, "direct")
	return time.Since(began)
}

func (p *probe) time(target testbed.Object, field string) time.Duration {
	p.probes++
	began := time.Now()
	target.Patch("spec: {%s: %d}", field, p.probes)
	for deadline := time.After(testbed.Patience); ; {
		select {
		case event, open := <-p.events.ResultChan():
			if !open {
				p.watch()
			} else if object, ok := event.Object.(*unstructured.Unstructured); ok {
				if seen, _, _ := unstructured.NestedInt64(object.Object, "spec", field); seen == int64(p.probes) {
					return time.Since(began)
				}
			}
		case <-deadline:
			p.t.Fatalf("an update did not arrive")
		}
	}
}

// slowestDuring probes without a break while a disturbance runs.
func (p *probe) slowestDuring(disturbance func()) (slowest time.Duration) {
	var (
		over    atomic.Bool
		running sync.WaitGroup
	)
	running.Go(func() {
		defer over.Store(true)
		disturbance()
	})
	for last := false; !last; {
		last = over.Load()
		slowest = max(slowest, p.update())
	}
	running.Wait()
	return slowest
}

func rounded(duration time.Duration) time.Duration { return duration.Round(time.Millisecond) }

const samples = 300

type latency struct{ p50, p99 time.Duration }

func (l latency) String() string { return fmt.Sprintf("%s and %s", rounded(l.p50), rounded(l.p99)) }

func percentiles(measure func() time.Duration) latency {
	all := make([]time.Duration, samples)
	for i := range all {
		all[i] = measure()
	}
	slices.Sort(all)
	return latency{all[samples/2], all[samples*99/100]}
}
