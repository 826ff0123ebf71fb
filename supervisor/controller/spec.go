package controller

import (
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// The reasons that this package adds to the conditions of a supervisor.Status.
const (
	// ReasonKindNotServed means that a watched kind's CRD is missing.
	ReasonKindNotServed = "KindNotServed"
	// ReasonWatchFailed means that the server refuses to list or watch a kind.
	ReasonWatchFailed = "WatchFailed"
)

// Spec describes the controller of one revision of a definition.
type Spec struct {
	// Reconciler is required, here or in Options. It may be given keys that its
	// own predicates never passed, since it inherits its predecessor's.
	Reconciler reconcile.Reconciler

	// Watches fill their caches before the predecessor is drained.
	Watches []Watch

	// Options default to the manager's. NeedLeaderElection, EnableWarmup and SkipNameValidation are ignored.
	Options controller.Options

	// Fingerprint covers all that the controller depends on. While it stays the
	// same, the running controller is kept. The default is the definition's UID and
	// generation, or its resource version if the kind counts no generations.
	Fingerprint string
}

// A Watch is a source of keys. Its object may be typed, an
// *unstructured.Unstructured or a *metav1.PartialObjectMetadata.
type Watch struct {
	object  client.Object
	primary bool
	owned   bool
	raw     bool
	env     *Env
	// source is given the informer of object, and for an owned one the handler that finds its owner.
	source func(informer cache.Informer, toOwner handler.EventHandler) source.Source
}

// For reconciles each object of a kind under its own key. A Spec has at most one.
func For(object client.Object, predicates ...predicate.Predicate) Watch {
	watch := Watches(object, &handler.EnqueueRequestForObject{}, predicates...)
	watch.primary = true
	return watch
}

// Owns reconciles the controlling owner of each object of a kind, if the owner is of the kind given to [For].
func Owns(object client.Object, predicates ...predicate.Predicate) Watch {
	return Watch{object: object, owned: true, source: func(i cache.Informer, toOwner handler.EventHandler) source.Source {
		return &source.Informer{Informer: i, Handler: toOwner, Predicates: predicates}
	}}
}

// Watches gives the events of a kind to a handler.
func Watches(object client.Object, events handler.EventHandler, predicates ...predicate.Predicate) Watch {
	return TypedWatches(object, events, predicates...)
}

// TypedWatches is [Watches] for typed handlers and predicates.
func TypedWatches[T client.Object](
	object T, events handler.TypedEventHandler[T, reconcile.Request], predicates ...predicate.TypedPredicate[T],
) Watch {
	return Watch{object: object, source: func(i cache.Informer, _ handler.EventHandler) source.Source {
		return &source.TypedInformer[T, reconcile.Request]{Informer: i, Handler: events, Predicates: predicates}
	}}
}

// RawSource takes keys from something that is no informer, such as source.Channel.
// Make a new source for each Spec. It must stop when the context given to its Start ends.
func RawSource(raw source.Source) Watch {
	return Watch{raw: true, source: func(cache.Informer, handler.EventHandler) source.Source { return raw }}
}

// In moves the watch to a cluster that [Env.Connect] has returned.
func (w Watch) In(env Env) Watch {
	w.env = &env
	return w
}
