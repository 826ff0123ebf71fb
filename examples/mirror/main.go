// Mirror runs one controller for each Mirror, which copies labelled objects of any kind into other namespaces.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/controller"
	"github.com/syncvisor/syncvisor/supervisor/lease"
)

const madeBy = "mirror.example.com/made-by" // the label that holds the Mirror's UID on each copy

func main() {
	options := ctrl.Options{Scheme: newScheme(), LeaderElection: true, LeaderElectionReleaseOnCancel: true}
	flag.StringVar(&options.LeaderElectionID, "lease", "mirror", "the name of the lease")
	flag.StringVar(&options.LeaderElectionNamespace, "namespace", "default", "the namespace of the lease")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-address", "0", "where to serve /metrics; 0 is off")
	flag.StringVar(&options.HealthProbeBindAddress, "health-address", "0", "where to serve /healthz; 0 is off")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	mgr, err := lease.NewManager(ctrl.GetConfigOrDie(), options)
	must(err)
	byName := controller.Index{Field: "name", Extract: func(o client.Object) []string { return []string{o.GetName()} }}
	mirrors, err := controller.PerDefinitionWithOptions(mgr, &Mirror{}, build, controller.Options[*Mirror]{
		Suspended: func(m *Mirror) bool { return m.Spec.Suspend },
		Indexes:   []controller.Index{byName},
		Finalizer: &supervisor.Finalizer[*Mirror]{Name: "mirror.example.com/copies",
			Cleanup: func(ctx context.Context, m *Mirror) error { return prune(ctx, mgr.GetClient(), m, nil) }},
	})
	must(err)
	must(mgr.AddHealthzCheck("mirrors", mirrors.Checker()))
	must(ctrl.NewControllerManagedBy(mgr).Named("status").For(&Mirror{}).WatchesRawSource(mirrors.Source()).Complete(
		reconcile.AsReconciler(mgr.GetClient(), &statusWriter{mgr.GetClient(), mirrors})))
	must(mgr.Start(ctrl.SetupSignalHandler()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func build(_ context.Context, m *Mirror, env controller.Env) (controller.Spec, error) {
	selector, err := labels.Parse(m.Spec.Label)
	if err != nil {
		return controller.Spec{}, supervisor.Permanent(fmt.Errorf("spec.label: %w", err))
	}
	if namespaced, err := env.Client().IsObjectNamespaced(m.object()); err == nil && !namespaced {
		return controller.Spec{}, supervisor.Permanent(errors.New("spec.kind: it is not namespaced"))
	}
	toOriginal := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: m.Spec.From, Name: o.GetName()}}}
	})
	watches := []controller.Watch{controller.Watches(m.object(), toOriginal)}
	return controller.Spec{Reconciler: &copier{env.Client(), m, selector}, Watches: watches}, nil
}

type copier struct {
	client   client.Client
	mirror   *Mirror
	selector labels.Selector
}

func (c *copier) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	m, original := c.mirror, c.mirror.object()
	err := c.client.Get(ctx, client.ObjectKey{Namespace: m.Spec.From, Name: request.Name}, original)
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	var targets []string
	if tags := labels.Set(original.GetLabels()); err == nil && c.selector.Matches(tags) && !tags.Has(madeBy) {
		targets = m.Spec.To
	}
	errs := []error{prune(ctx, c.client, m, targets, client.MatchingFields{"name": request.Name})}
	for _, namespace := range targets {
		copied := m.object()
		copied.SetNamespace(namespace)
		copied.SetName(request.Name)
		_, err := ctrl.CreateOrUpdate(ctx, c.client, copied, func() error {
			if copied.GetUID() != "" && copied.GetLabels()[madeBy] != string(m.UID) {
				return fmt.Errorf("%s is in the way", client.ObjectKeyFromObject(copied))
			}
			maps.DeleteFunc(copied.Object, func(field string, _ any) bool { return isContent(field) })
			content := original.DeepCopy().Object
			maps.DeleteFunc(content, func(field string, _ any) bool { return !isContent(field) })
			maps.Copy(copied.Object, content)
			copied.SetLabels(labels.Merge(copied.GetLabels(), labels.Set{madeBy: string(m.UID)}))
			return nil
		})
		errs = append(errs, client.IgnoreAlreadyExists(err)) // The cache is behind, and will wake us.
	}
	return ctrl.Result{}, errors.Join(errs...)
}

func isContent(field string) bool { return field != "metadata" && field != "status" }

// prune deletes a Mirror's copies, except in some namespaces.
func prune(ctx context.Context, c client.Client, m *Mirror, keep []string, only ...client.ListOption) error {
	copies := m.list()
	err := c.List(ctx, copies, append(only, client.MatchingLabels{madeBy: string(m.UID)})...)
	if meta.IsNoMatchError(err) {
		return nil // Nothing can be reached under this version.
	}
	for _, copied := range copies.Items {
		if !slices.Contains(keep, copied.GetNamespace()) {
			asRead := client.Preconditions{ResourceVersion: new(copied.GetResourceVersion())}
			err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, &copied, asRead)))
		}
	}
	return client.IgnoreNotFound(err)
}

type statusWriter struct {
	client  client.Client
	mirrors *supervisor.Supervisor[*Mirror, supervisor.Child]
}

func (w *statusWriter) Reconcile(ctx context.Context, m *Mirror) (ctrl.Result, error) {
	if status, _ := w.mirrors.Status(client.ObjectKeyFromObject(m)); !status.SetConditions(m, &m.Status.Conditions) {
		return ctrl.Result{}, nil
	}
	if err := w.client.Status().Update(ctx, m); !apierrors.IsConflict(err) { // A newer version brings us back.
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, nil
}
