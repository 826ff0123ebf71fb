package library_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/syncvisor/syncvisor/e2e/testbed"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/controller"
)

// firstRevision is rig.widgets, except that the first generation's spec goes through a function.
func (r *rig) firstRevision(change func(spec *controller.Spec, usual reconcile.Reconciler)) controller.Build[*object] {
	return func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		spec, err := r.widgets(ctx, definition, env)
		if definition.GetName() == "d" && definition.GetGeneration() == 1 {
			change(&spec, spec.Reconciler)
		}
		return spec, err
	}
}

func TestDrainFinishesItsReconcileAndLeavesTheRest(t *testing.T) {
	for _, prioritized := range []bool{true, false} {
		t.Run(fmt.Sprint("priority queue ", prioritized), func(t *testing.T) {
			r := newRig(t)
			gate, open := newGate(t)
			r.run(options{}, r.firstRevision(func(spec *controller.Spec, usual reconcile.Reconciler) {
				spec.Options.UsePriorityQueue = &prioritized
				spec.Reconciler = reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
					if request.Name == "slow" {
						r.note("began")
						<-gate
						r.note("ended with %v", ctx.Err())
					}
					return usual.Reconcile(ctx, request)
				})
			}))
			definition, before, during := r.define("d", "{}"), r.add("Widget", "before"), r.add("Widget", "during")
			r.define("witness", "{}")
			r.await("d/1 has before", "d/1 has during", "witness/1 has before", "witness/1 has during")
			r.add("Widget", "slow")
			r.await("began")

			before.Delete() // Only the old child will ever hear of this.
			r.await("witness/1 misses before")
			r.edit(definition)
			r.awaitState(definition, supervisor.Draining)
			during.Delete()
			r.add("Widget", "new")
			r.await("witness/1 has new")
			r.expectNo("d/2")

			open()
			r.await("ended with <nil>", "d/2 misses before", "d/2 misses during", "d/2 has new", "d/2 has slow")
			r.expectNo("d/1 misses")
			r.expectNo("d/1 has new")
		})
	}
}

func TestDrainKeepsTheKeysThatFailedWaitedOrWereCutShort(t *testing.T) {
	r := newRig(t)
	r.run(options{DrainTimeout: 100 * time.Millisecond}, r.firstRevision(func(spec *controller.Spec, usual reconcile.Reconciler) {
		spec.Options.MaxConcurrentReconciles = 3
		spec.Reconciler = reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			_, _ = usual.Reconcile(ctx, request)
			switch {
			case len(r.notes("misses "+request.Name)) == 0:
			case request.Name == "failing":
				return reconcile.Result{}, errors.New("on purpose")
			case request.Name == "waiting":
				return reconcile.Result{RequeueAfter: time.Second}, nil
			case request.Name == "endless":
				<-ctx.Done()
			}
			return reconcile.Result{}, nil
		})
	}))
	definition := r.define("d", "{}")
	for _, name := range []string{"done", "failing", "waiting", "endless"} {
		widget := r.add("Widget", name)
		r.await("d/1 has " + name)
		widget.Delete()
		r.await("d/1 misses " + name)
	}
	r.edit(definition)
	r.await("d/2 misses failing", "d/2 misses waiting", "d/2 misses endless")
	r.expectNo("d/2 misses done")
}

func TestDeletionBehindASlowHandlerReachesTheSuccessor(t *testing.T) {
	r := newRig(t)
	gate, open := newGate(t)
	r.run(options{}, r.firstRevision(func(spec *controller.Spec, _ reconcile.Reconciler) {
		spec.Watches = []controller.Watch{controller.For(r.kind("Widget"), predicate.NewPredicateFuncs(func(o client.Object) bool {
			if o.GetName() == "slow" {
				<-gate
			}
			return true
		}))}
	}))
	definition, doomed := r.define("d", "{}"), r.add("Widget", "doomed")
	r.define("witness", "{}")
	r.await("d/1 has doomed", "witness/1 has doomed")
	r.add("Widget", "slow")
	doomed.Delete()
	r.await("witness/1 misses doomed") // A slow handler holds up no other definition.

	r.replace(definition)
	r.await("d/2 has slow")
	open()
	r.await("d/2 misses doomed")
}

func TestHandlerThatNeverReturnsHoldsUpNoReplacement(t *testing.T) {
	r := newRig(t)
	r.run(options{DrainTimeout: 100 * time.Millisecond}, r.firstRevision(func(spec *controller.Spec, _ reconcile.Reconciler) {
		spec.Watches = []controller.Watch{controller.For(r.kind("Widget"), predicate.NewPredicateFuncs(func(client.Object) bool {
			r.note("hanging")
			<-t.Context().Done()
			return true
		}))}
	}))
	definition := r.define("d", "{}")
	r.awaitReason(definition, "Ready")
	r.add("Widget", "w")
	r.await("hanging")
	r.replace(definition)
	r.replace(definition)
	r.await("d/3 has w")
}

func TestDeletionReachesASuccessorThatHasNotAddedItsWatchYet(t *testing.T) {
	r := newRig(t)
	r.install("Gadget", "Namespaced")
	r.run(options{}, func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		spec, err := r.widgets(ctx, definition, env)
		spec.Reconciler = reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if definition.GetGeneration() == 1 {
				if err := env.Watch(ctx, "gadgets", controller.Watches(r.kind("Gadget"), &handler.EnqueueRequestForObject{})); err != nil {
					return reconcile.Result{}, err
				}
			}
			return r.noting(definition, env, r.kind("Gadget"))(ctx, request)
		})
		return spec, err
	})
	definition, doomed := r.define("d", "{}"), r.add("Gadget", "doomed")
	r.add("Widget", "w")
	r.await("d/1 has doomed")
	r.replace(definition)
	r.await("d/2 misses w")
	doomed.Delete()
	r.await("d/2 misses doomed")
}

func TestDeletionThatOnlyTheSuccessorsInformerKnowsIsReconciled(t *testing.T) {
	r := newRig(t)
	r.run(options{}, func(_ context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		config := rest.CopyConfig(r.proxy.Config)
		config.UserAgent = fmt.Sprint(definition.GetGeneration()) // As when credentials are rotated.
		remote, err := env.Connect(config)
		return controller.Spec{
			Reconciler: r.noting(definition, remote, r.kind("Widget")), Watches: []controller.Watch{controller.For(r.kind("Widget")).In(remote)},
		}, err
	})
	definition, doomed := r.define("d", "{}"), r.add("Widget", "doomed")
	r.await("d/1 has doomed")
	r.proxy.EditLines(func(_ testbed.Request, line string) string {
		if strings.Contains(line, `"DELETED"`) {
			return ""
		}
		return line
	})
	doomed.Delete()
	r.edit(definition)
	r.await("d/2 misses doomed")
}

func TestChannelLosesNoKeyAcrossReplacements(t *testing.T) {
	r := newRig(t)
	events := make(chan event.GenericEvent)
	r.run(options{}, func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		spec, err := r.widgets(ctx, definition, env)
		spec.Watches = []controller.Watch{controller.RawSource(source.Channel(events, &handler.EnqueueRequestForObject{}))}
		return spec, err
	})
	definition := r.define("d", "{}")
	for i := range 30 {
		r.edit(definition)
		widget := r.kind("Widget")
		widget.SetName(fmt.Sprintf("w%02d", i))
		select {
		case events <- event.GenericEvent{Object: widget}:
		case <-time.After(testbed.Patience):
			t.Fatal("no child reads the channel")
		}
	}
	for i := range 30 {
		r.await(fmt.Sprintf("misses w%02d", i))
	}
}

func TestEditsUnderLoadOverlapNothingAndLoseNothing(t *testing.T) {
	r := newRig(t)
	var busy, exists sync.Map
	r.run(options{}, func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		spec, err := r.widgets(ctx, definition, env)
		spec.Options.MaxConcurrentReconciles = 4
		spec.Reconciler = reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if _, twice := busy.LoadOrStore(request, nil); twice {
				r.note("overlap on %s", request)
			}
			defer busy.Delete(request)
			found := env.Client().Get(ctx, request.NamespacedName, r.kind("Widget")) == nil
			err := env.APIReader().Get(ctx, request.NamespacedName, r.kind("Widget")) // It takes time.
			exists.Store(request.Name, found)
			r.note("generation %d worked", definition.GetGeneration())
			return reconcile.Result{}, client.IgnoreNotFound(err)
		})
		return spec, err
	})
	r.proxy.Delay(20 * time.Millisecond)
	definition := r.define("d", "{}")
	awaitKnown := func(name string, want bool) {
		testbed.Eventually(t, func() error {
			got, _ := exists.Load(name)
			return testbed.Unless(got == want, "that %s exists is taken as %v", name, got)
		})
	}
	var widgets []testbed.Object
	for i := range 120 {
		widgets = append(widgets, r.add("Widget", fmt.Sprint("w", i)))
	}
	for _, widget := range widgets {
		awaitKnown(widget.Name, true)
	}

	for i, widget := range widgets {
		widget.Delete()
		r.edit(definition)
		if i%10 == 9 {
			r.await(fmt.Sprintf("generation %d worked", i+2))
		}
		if i == 0 {
			r.add("Widget", "lasting") // Every generation has work.
		}
	}
	for _, widget := range widgets {
		awaitKnown(widget.Name, false)
	}
	r.expectNo("overlap")
}
