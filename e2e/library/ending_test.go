package library_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"weak"

	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/syncvisor/syncvisor/e2e/testbed"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/controller"
)

func TestFinalizerOutlastsTheChildAndTheCleanup(t *testing.T) {
	r := newRig(t)
	gate, open := newGate(t)
	var willing atomic.Bool
	o := options{Finalizer: &supervisor.Finalizer[*object]{Name: "library.test/cleanup", Cleanup: func(context.Context, *object) error {
		r.note("cleanup")
		if !willing.Load() {
			return errors.New("not yet")
		}
		return nil
	}}}
	build := r.firstRevision(func(spec *controller.Spec, _ reconcile.Reconciler) {
		spec.Reconciler = reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			r.note("began")
			<-gate
			return reconcile.Result{}, nil
		})
	})
	r.run(o, build)
	r.add("Widget", "w")
	definition := r.define("d", "{}")
	r.await("began")
	definition.Expect("metadata.finalizers", `["library.test/cleanup"]`)
	definition.Patch("metadata: {finalizers: [other.test/hold]}")
	definition.Await("metadata.finalizers", `["other.test/hold","library.test/cleanup"]`)

	definition.Delete()
	r.awaitState(definition, supervisor.Draining)
	r.expectNo("cleanup")
	open()
	r.await("cleanup")
	testbed.Eventually(t, func() error {
		return testbed.Unless(strings.Contains(r.awaitReason(definition, "Finalizing"), "not yet"), "the cause is not reported")
	})
	r.proxy.AwaitWatches(0, "widgets")

	r.stop()
	definition.Expect("metadata.finalizers.#", "2")
	willing.Store(true)
	r.run(o, build)
	definition.Await("metadata.finalizers", `["other.test/hold"]`)
	expectEqual(t, "the number of reconciles", len(r.notes("began")), 1)
}

func TestSuspendedDefinitionHasNoChildAndNoWatch(t *testing.T) {
	r := newRig(t)
	r.run(options{Suspended: func(definition *object) bool { return definition.GetAnnotations()["pause"] != "" }}, r.widgets)
	definition := r.define("d", "{}")
	r.awaitReason(definition, "Ready")
	definition.Patch("metadata: {annotations: {pause: please}}")
	r.awaitReason(definition, "Suspended")
	r.proxy.AwaitWatches(0, "widgets")
	r.add("Widget", "w")
	definition.Patch("metadata: {annotations: null}")
	r.await("d/1 has w")
}

// It runs alone, because it counts what the whole process has.
func TestNothingGrowsWithReplacementsAndDefinitions(t *testing.T) {
	r := newLoneRig(t)
	built := make(chan weak.Pointer[object], 10000)
	r.proxy.Refuse(http.StatusForbidden, "", "/endpoints")
	r.run(options{Cache: r.ownNamespace()}, func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		built <- weak.Make(definition) // The reconciler keeps it alive, as a leaked handler or queue would the reconciler.
		spec, err := r.widgets(ctx, definition, env)
		spec.Watches = append(spec.Watches, controller.Owns(newObject("v1", field(definition, "owns"))))
		return spec, err
	})
	r.add("Widget", "w")
	lasting := r.define("lasting", "{owns: Secret}")
	r.await("lasting/1 has w")
	round := func(i int) {
		r.edit(lasting)
		passing := r.define(fmt.Sprint("passing-", i), "{owns: ConfigMap}")
		r.await(passing.Name+"/1 has w", fmt.Sprintf("lasting/%d has w", i+2))
		if i%10 == 0 {
			passing.Patch("spec: {owns: Endpoints}")
			r.awaitReason(passing, controller.ReasonWatchFailed)
		}
		passing.Delete()
	}
	settle := func() {
		r.proxy.AwaitWatches(0, "configmaps")
		testbed.Eventually(t, func() error { return testbed.Unless(len(r.children.Statuses()) == 1, "a child lives on") })
	}
	round(0)
	settle()
	goroutines, series := runtime.NumGoroutine(), countSeries(t, r.name)
	if series == 0 {
		t.Fatal("the lasting child has no series")
	}

	for i := range 200 {
		round(i + 1)
	}
	settle()
	var revisions []weak.Pointer[object]
	for len(built) > 0 {
		revisions = append(revisions, <-built)
	}
	testbed.Eventually(t, func() error {
		runtime.GC()
		alive := 0
		for _, revision := range revisions {
			if revision.Value() != nil {
				alive++
			}
		}
		return errors.Join(
			testbed.Unless(alive == 1, "%d of %d children are in memory", alive, len(revisions)),
			testbed.Unless(runtime.NumGoroutine() <= goroutines, "%d goroutines, from %d", runtime.NumGoroutine(), goroutines),
			testbed.Unless(countSeries(t, r.name) <= series, "%d series, from %d", countSeries(t, r.name), series))
	})

	r.stop()
	expectEqual(t, "the number of series after the stop", countSeries(t, r.name), 0)
	r.proxy.AwaitWatches(0)
}

func countSeries(t *testing.T, family string) (count int) {
	t.Helper()
	families, err := metrics.Registry.Gather()
	testbed.Must(t, err)
	for _, metric := range families {
		for _, series := range metric.GetMetric() {
			if strings.Contains(series.String(), family+"/") {
				count++
			}
		}
	}
	return count
}
