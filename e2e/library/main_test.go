// Package library_test runs the supervisor's packages and examples/mirror against a real kube-apiserver.
package library_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/syncvisor/syncvisor/e2e/testbed"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/controller"
	"github.com/syncvisor/syncvisor/supervisor/lease"
)

type (
	object  = unstructured.Unstructured
	options = controller.Options[*object]
)

var (
	server *testbed.Service
	serial atomic.Int32
)

func TestMain(m *testing.M) {
	runtimelog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	code := 0
	setupCode := testbed.RunScript(func(t testbed.T) {
		server = testbed.StartService(t)
		testbed.NewClient(t, server.Admin).InstallCRD(crd("library.test", "Def", "Namespaced"))
		code = m.Run()
	})
	os.Exit(max(code, setupCode))
}

func crd(group, kind, scope string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
		spec: {group: %[2]s, scope: %[4]s, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
		subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		strings.ToLower(kind), group, kind, scope)
}

// A rig is a namespace and an API group with the kind Widget, and a manager that reaches them through a proxy.
type rig struct {
	*testbed.Client

	t           *testing.T
	name, group string
	proxy       *testbed.Proxy
	election    bool
	children    *supervisor.Supervisor[*object, supervisor.Child]
	stop        func()

	mu      sync.Mutex
	journal []string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newLoneRig(t)
}

func newLoneRig(t *testing.T) *rig {
	t.Helper()
	name := fmt.Sprint("rig-", serial.Add(1))
	r := &rig{Client: testbed.NewClient(t, server.Admin), t: t, name: name, group: name + ".test", proxy: testbed.NewProxy(t, server.Admin)}
	r.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
	r.install("Widget", "Namespaced")
	return r
}

func (r *rig) install(kind, scope string) testbed.Object {
	r.t.Helper()
	return r.InstallCRD(crd(r.group, kind, scope))
}

// run starts a manager for the definitions in the rig's namespace.
func (r *rig) run(o options, build controller.Build[*object]) {
	r.t.Helper()
	config := rest.CopyConfig(r.proxy.Config)
	config.QPS = -1
	mgr, err := lease.NewManager(config, manager.Options{
		Cache: r.ownNamespace(), Metrics: metricsserver.Options{BindAddress: "0"},
		LeaderElection: r.election, LeaderElectionNamespace: r.name, LeaderElectionID: "rig", RetryPeriod: new(200 * time.Millisecond),
	})
	testbed.Must(r.t, err)
	o.Name, o.MaxBackoff = r.name, 500*time.Millisecond
	if o.DrainTimeout == 0 {
		o.DrainTimeout = testbed.Patience
	}
	r.children, err = controller.PerDefinitionWithOptions(mgr, newObject("library.test/v1", "Def"), build, o)
	testbed.Must(r.t, err)

	ctx, cancel := context.WithCancel(r.t.Context())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		testbed.Must(r.t, <-stopped)
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) ownNamespace() cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{r.name: {}}}
}

func newObject(apiVersion, kind string) *object {
	return &object{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

func (r *rig) kind(name string) *object { return newObject(r.group+"/v1", name) }

func (r *rig) define(name, spec string) testbed.Object {
	r.t.Helper()
	return r.Create("{apiVersion: library.test/v1, kind: Def, metadata: {name: %s, namespace: %s}, spec: %s}", name, r.name, spec)
}

func (r *rig) add(kind, name string) testbed.Object {
	r.t.Helper()
	return r.Create("{apiVersion: %s/v1, kind: %s, metadata: {name: %s, namespace: %s}}", r.group, kind, name, r.name)
}

func field(definition *object, name string) string {
	value, _, _ := unstructured.NestedString(definition.Object, "spec", name)
	return value
}

// widgets is the usual build function: a controller for widgets that notes what it finds.
func (r *rig) widgets(_ context.Context, definition *object, env controller.Env) (controller.Spec, error) {
	return controller.Spec{
		Reconciler: r.noting(definition, env, r.kind("Widget")),
		Watches:    []controller.Watch{controller.For(r.kind("Widget"))},
	}, nil
}

// noting returns a reconciler that notes "<definition>/<generation> has <name>", or "misses".
func (r *rig) noting(definition *object, env controller.Env, example client.Object) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		verb := "has"
		if err := env.Client().Get(ctx, request.NamespacedName, example.DeepCopyObject().(client.Object)); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		} else if err != nil {
			verb = "misses"
		}
		r.note("%s/%d %s %s", definition.GetName(), definition.GetGeneration(), verb, request.Name)
		return reconcile.Result{}, nil
	}
}

func (r *rig) note(format string, arguments ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journal = append(r.journal, fmt.Sprintf(format, arguments...))
}

// notes returns those that contain a text.
func (r *rig) notes(text string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.journal), func(note string) bool { return !strings.Contains(note, text) })
}

func (r *rig) await(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		testbed.Eventually(r.t, func() error { return testbed.Unless(len(r.notes(text)) > 0, "no %q in %q", text, r.notes("")) })
	}
}

func (r *rig) expectNo(text string) {
	r.t.Helper()
	if len(r.notes(text)) > 0 {
		r.t.Errorf("%q is in %q", text, r.notes(""))
	}
}

func (r *rig) status(definition testbed.Object) supervisor.Status[supervisor.Child] {
	status, _ := r.children.Status(client.ObjectKey{Namespace: definition.Namespace, Name: definition.Name})
	return status
}

// awaitReason waits for the reason of Ready at the present generation, and returns the message.
func (r *rig) awaitReason(definition testbed.Object, reason string) (message string) {
	r.t.Helper()
	generation := definition.Get("metadata.generation")
	testbed.Eventually(r.t, func() error {
		ready := meta.FindStatusCondition(r.status(definition).Conditions(), supervisor.ConditionReady)
		message = ready.Message
		return testbed.Unless(ready.Reason == reason && fmt.Sprint(ready.ObservedGeneration) == generation, "Ready is %+v, want %s", ready, reason)
	})
	return message
}

func (r *rig) awaitState(definition testbed.Object, state supervisor.State) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		return testbed.Unless(r.status(definition).State == state, "the status is %+v, want %s", r.status(definition), state)
	})
}

func (r *rig) edit(definition testbed.Object) {
	r.t.Helper()
	definition.Patch("spec: {edit: %d}", serial.Add(1))
}

func (r *rig) replace(definition testbed.Object) {
	r.t.Helper()
	r.edit(definition)
	r.awaitReason(definition, "Ready")
}

// newGate returns a channel, and a function that closes it. The end of the test does so too.
func newGate(t *testing.T) (<-chan struct{}, func()) {
	ctx, open := context.WithCancel(t.Context())
	return ctx.Done(), open
}

func expectEqual[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func expectText(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s is %q, which lacks %q", what, got, want)
	}
}
