package library_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/syncvisor/syncvisor/e2e/testbed"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/controller"
)

func TestOrdinaryPartsWorkOnEveryForm(t *testing.T) {
	configMapKind := metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
	for form, examples := range map[string]struct {
		one  client.Object
		many client.ObjectList
	}{
		"typed":        {&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
		"unstructured": {newObject("v1", "ConfigMap"), &unstructured.UnstructuredList{Object: newObject("v1", "ConfigMapList").Object}},
		"metadata":     {&metav1.PartialObjectMetadata{TypeMeta: configMapKind}, &metav1.PartialObjectMetadataList{TypeMeta: configMapKind}},
	} {
		t.Run(form, func(t *testing.T) {
			r := newRig(t)
			byName := controller.Index{Object: examples.one, Field: "name", Extract: func(o client.Object) []string { return []string{o.GetName()} }}
			r.run(options{Cache: r.ownNamespace(), Indexes: []controller.Index{byName}}, func(_ context.Context, definition *object, env controller.Env) (controller.Spec, error) {
				return controller.Spec{
					Options: runtimecontroller.Options{ReconciliationTimeout: time.Hour},
					Watches: []controller.Watch{
						controller.For(examples.one, predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetName() == "wanted" })),
						controller.Owns(r.kind("Widget")),
						controller.TypedWatches(&corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{}),
					},
					Reconciler: reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
						_, limited := ctx.Deadline()
						list := examples.many.DeepCopyObject().(client.ObjectList)
						r.note("limited %v, list %v", limited, env.Client().List(ctx, list, client.MatchingFields{"name": request.Name}))
						return r.noting(definition, env, examples.one)(ctx, request)
					}),
				}, nil
			})
			r.awaitReason(r.define("d", "{}"), "Ready")
			r.proxy.Forget()

			const manifest = "{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: %s}}"
			owner := r.Create(manifest, "ConfigMap", "owner", r.name)
			r.Create(manifest, "ConfigMap", "wanted", r.name)
			r.await("d/1 has wanted", "limited true, list <nil>")
			r.expectNo("owner")
			r.add("Widget", "owned").Patch("metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %q, controller: true}]}", owner.UID())
			r.Create(manifest, "Secret", "secret", r.name)
			r.await("d/1 has owner", "d/1 misses secret")
			expectEqual(t, "the number of requests for reads", len(r.proxy.Requests("", "configmaps")), 0)
		})
	}
}

func TestInformersAreSharedAndCounted(t *testing.T) {
	r := newRig(t)
	r.run(options{}, r.widgets)
	first, second := r.define("first", "{}"), r.define("second", "{}")
	r.awaitReason(first, "Ready")
	r.awaitReason(second, "Ready")
	r.proxy.AwaitWatches(1, "widgets")
	r.proxy.Forget()

	first.Delete()
	for range 5 {
		r.replace(second)
	}
	r.add("Widget", "w")
	r.await("second/6 has w")
	expectEqual(t, "the number of new lists and watches", len(r.proxy.Requests("", "widgets")), 0)

	second.Delete()
	r.proxy.AwaitWatches(0, "widgets")
}

func TestLabelsAndStatusReplaceNoChild(t *testing.T) {
	r := newRig(t)
	r.run(options{}, func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		r.note("built for %v", definition.GetLabels())
		return r.widgets(ctx, definition, env)
	})
	definition := r.define("d", "{}")
	r.awaitReason(definition, "Ready")
	child := r.status(definition).Child
	definition.SetStatus("{phase: any}")
	for _, round := range []string{"one", "two"} { // The second begins only when the first is through.
		definition.Patch("metadata: {labels: {round: %s}}", round)
		r.await("round:" + round)
	}
	expectEqual(t, "the child", r.status(definition).Child, child)
}

func TestKindsTakenUpWhileRunning(t *testing.T) {
	r := newRig(t)
	r.install("Gadget", "Namespaced")
	r.run(options{}, func(_ context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		return controller.Spec{
			Watches: []controller.Watch{controller.For(r.kind("Widget"))},
			Reconciler: reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				if field(definition, "mode") == "plain" {
					return reconcile.Result{}, nil
				}
				if err := env.Watch(ctx, "late", controller.Watches(r.kind("Late"), &handler.EnqueueRequestForObject{})); err != nil {
					r.note("%v", err)
					return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
				}
				return r.noting(definition, env, r.kind("Gadget"))(ctx, request)
			}),
		}, nil
	})
	definition := r.define("d", "{}")
	r.add("Widget", "w")
	r.await(`add the watch "late": the server does not serve Late`)
	r.add("Gadget", "both")
	r.install("Late", "Namespaced")
	r.await("d/1 misses w")
	r.add("Late", "both")
	r.await("d/1 has both")

	r.proxy.Forget()
	r.replace(definition)
	r.await("d/2 has both")
	expectEqual(t, "the number of new lists and watches", len(r.proxy.Requests("", r.group+"/v1/")), 0)

	definition.Patch("spec: {mode: plain}")
	r.proxy.AwaitWatches(0, "lates")
	r.proxy.AwaitWatches(0, "gadgets")
	r.proxy.AwaitWatches(1, "widgets")
}

func TestReadsWhileBuildingHoldNothing(t *testing.T) {
	r := newRig(t)
	r.add("Widget", "w")
	r.run(options{}, func(ctx context.Context, _ *object, env controller.Env) (controller.Spec, error) {
		err := env.Client().Get(ctx, client.ObjectKey{Namespace: r.name, Name: "w"}, r.kind("Widget"))
		return controller.Spec{}, supervisor.Permanent(fmt.Errorf("the read failed: %t", err != nil))
	})
	expectText(t, "the message", r.awaitReason(r.define("d", "{}"), "Invalid"), "failed: false")
	expectEqual(t, "the number of watches", len(r.proxy.Requests("WATCH", "widgets")), 0)
}

func TestOwnConfigIsSharedByValueAndFenced(t *testing.T) {
	r := newRig(t)
	r.election = true
	remote := testbed.NewProxy(t, server.Admin)
	rival := r.Create(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: rig, namespace: %s},
		spec: {holderIdentity: rival, leaseDurationSeconds: 3600}}`, r.name)
	r.run(options{}, func(ctx context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		config := rest.CopyConfig(remote.Config)
		config.UserAgent = definition.GetLabels()["agent"]
		other, err := env.Connect(config)
		if err != nil {
			return controller.Spec{}, err
		}
		probe := r.kind("Widget")
		probe.SetNamespace(r.name)
		probe.SetName("probe")
		r.note("write: %v", other.Client().Create(ctx, probe, client.DryRunAll))
		return controller.Spec{
			Reconciler: r.noting(definition, other, r.kind("Widget")),
			Watches:    []controller.Watch{controller.For(r.kind("Widget")).In(other)},
		}, nil
	})
	definition := r.define("d", "{}")
	r.add("Widget", "w")
	remote.AwaitWatches(1, "widgets") // A standby is warm.
	r.await("does not hold the lease")
	r.expectNo("has w")

	rival.Patch(`spec: {holderIdentity: ""}`)
	r.await("write: <nil>", "d/1 has w")
	r.replace(definition)
	expectEqual(t, "the number of watches so far", len(remote.Requests("WATCH", "widgets")), 1)
	expectEqual(t, "the number of requests to the manager's cluster", len(r.proxy.Requests("", "widgets")), 0)

	definition.Patch("metadata: {labels: {agent: another}}") // The config changes, and the generation does not.
	remote.AwaitRequests(2, "WATCH", "widgets")
	remote.AwaitWatches(1, "widgets")
	definition.Delete()
	remote.AwaitWatches(0)
}

func TestKindIsFollowedAsItsCRDComesAndGoes(t *testing.T) {
	r := newRig(t)
	r.run(options{}, func(_ context.Context, definition *object, env controller.Env) (controller.Spec, error) {
		kind := r.kind(field(definition, "kind"))
		return controller.Spec{Reconciler: r.noting(definition, env, kind), Watches: []controller.Watch{controller.For(kind)}}, nil
	})
	definition, bystander := r.define("d", "{kind: Gadget}"), r.define("bystander", "{kind: Widget}")
	expectText(t, "the message", r.awaitReason(definition, controller.ReasonKindNotServed), "Gadget in "+r.group+"/v1")
	r.awaitReason(bystander, "Ready")

	gadgets := r.install("Gadget", "Namespaced")
	r.add("Gadget", "first")
	r.await("d/1 has first")
	gadgets.Delete()
	r.awaitReason(definition, controller.ReasonKindNotServed)
	r.awaitState(definition, supervisor.Idle)
	r.proxy.AwaitWatches(0, "gadgets")

	gadgets.AwaitGone()
	r.install("Gadget", "Cluster")
	r.Create("{apiVersion: %s/v1, kind: Gadget, metadata: {name: second}}", r.group)
	r.await("d/1 has second")
	r.awaitReason(definition, "Ready")

	bystander.Patch("spec: {kind: Misspelt}")
	r.awaitReason(bystander, controller.ReasonKindNotServed)
	r.add("Widget", "w")
	r.await("bystander/1 has w")
}

func TestRefusedWatchIsReportedUntilItIsAllowed(t *testing.T) {
	r := newRig(t)
	r.proxy.Refuse(http.StatusForbidden, "", "widgets")
	r.run(options{}, r.widgets)
	definition, widget := r.define("d", "{}"), r.add("Widget", "w")
	expectText(t, "the message", r.awaitReason(definition, controller.ReasonWatchFailed), "Widget")
	r.proxy.Intercept(nil)
	r.await("d/1 has w")

	r.proxy.Refuse(http.StatusForbidden, "", "widgets")
	r.proxy.CutWatches()
	r.awaitReason(definition, controller.ReasonWatchFailed)
	widget.Delete()
	r.proxy.Intercept(nil)
	r.await("d/1 misses w")
	r.awaitReason(definition, "Ready")
}

func TestPanickingHandlerEndsOnlyItsChild(t *testing.T) {
	r := newRig(t)
	r.run(options{}, r.firstRevision(func(spec *controller.Spec, _ reconcile.Reconciler) {
		spec.Watches = []controller.Watch{controller.For(r.kind("Widget"), predicate.NewPredicateFuncs(func(client.Object) bool { panic("on purpose") }))}
	}))
	definition := r.define("d", "{}")
	r.define("witness", "{}")
	r.awaitReason(definition, "Ready")
	widget := r.add("Widget", "w")
	expectText(t, "the message", r.awaitReason(definition, "PrepareFailed"), "on purpose")
	r.await("witness/1 has w")
	widget.Delete()
	r.awaitReason(definition, "Ready")
}

func TestBrokenChildThatDoesNotStopIsReported(t *testing.T) {
	r := newRig(t)
	gate, open := newGate(t)
	r.run(options{DrainTimeout: 50 * time.Millisecond}, r.firstRevision(func(spec *controller.Spec, usual reconcile.Reconciler) {
		spec.Watches = []controller.Watch{controller.For(r.kind("Widget"), predicate.Funcs{DeleteFunc: func(event.DeleteEvent) bool { panic("on purpose") }})}
		spec.Reconciler = reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			r.note("began")
			<-gate
			return usual.Reconcile(context.WithoutCancel(ctx), request)
		})
	}))
	definition, widget := r.define("d", "{}"), r.add("Widget", "w")
	r.await("began")
	widget.Delete()
	r.awaitReason(definition, "Stuck")
	testbed.Eventually(t, func() error { return testbed.Unless(r.children.Checker()(nil) != nil, "the checker passes") })
	open()
	r.awaitReason(definition, "Ready")
}

func TestFaultySpecIsNamed(t *testing.T) {
	r := newRig(t)
	type stranger struct{ corev1.ConfigMap }
	widgets := controller.For(r.kind("Widget"))
	faults := map[string][]controller.Watch{
		"Spec.Watches[1]: there can be only one For": {widgets, widgets},
		"an Owns needs a For":                        {controller.Owns(r.kind("Widget"))},
		"Spec.Watches[0]: the watch is empty":        {{}},
		"Spec.Watches[0]: the object is nil":         {controller.For(nil)},
		"Spec.Watches[0]: no kind is registered":     {controller.For(&stranger{})},
		"Spec.Reconciler is required":                {widgets},
	}
	r.run(options{}, func(_ context.Context, definition *object, _ controller.Env) (controller.Spec, error) {
		return controller.Spec{Watches: faults[field(definition, "fault")]}, nil
	})
	definition := r.define("d", "{}")
	for fault := range faults {
		definition.Patch("spec: {fault: %q}", fault)
		expectText(t, "the message", r.awaitReason(definition, "Invalid"), fault)
	}
}
