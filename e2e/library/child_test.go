package library_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/syncvisor/syncvisor/e2e/testbed"
	"github.com/syncvisor/syncvisor/supervisor"
)

// flakyChild panics in its first run and returns from its second.
type flakyChild struct{ runs *atomic.Int32 }

func (flakyChild) Fingerprint() string           { return "" }
func (flakyChild) Warm(context.Context) error    { return nil }
func (flakyChild) Prepare(context.Context) error { return nil }
func (flakyChild) Close()                        {}

func (c flakyChild) Run(_ context.Context, drain <-chan struct{}) error {
	switch c.runs.Add(1) {
	case 1:
		panic("on purpose")
	case 2:
		return nil
	}
	<-drain
	return nil
}

func TestChildThatPanicsOrReturnsIsRestarted(t *testing.T) {
	t.Parallel()
	clients, err := kubernetes.NewForConfig(server.Admin)
	testbed.Must(t, err)
	informer := informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace("library")).Core().V1().ConfigMaps().Informer()
	var runs atomic.Int32
	children, err := supervisor.New(supervisor.Options[*corev1.ConfigMap, flakyChild]{
		Definitions: informer,
		Validate:    func(context.Context, *corev1.ConfigMap) (flakyChild, error) { return flakyChild{&runs}, nil },
	})
	testbed.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { informer.RunWithContext(t.Context()) })
	running.Go(func() { _ = children.Start(t.Context()) })

	service := testbed.NewClient(t, server.Admin)
	service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: library}}")
	definition := service.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: one, namespace: library}}")
	testbed.Eventually(t, func() error { return testbed.Unless(runs.Load() == 3, "%d runs", runs.Load()) })
	definition.Delete()
	testbed.Eventually(t, func() error { return testbed.Unless(len(children.Statuses()) == 0, "the child lives on") })
}
