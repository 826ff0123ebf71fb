package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// An informer watches one kind. It has a cache to itself, so that it can stop
// alone, and so that nobody waits for a kind that is another's.
type informer struct {
	target

	pool   *pool
	cache  cache.Cache
	events cache.Informer
	users  map[*holdings]int // guarded by the pool's lock

	// These are set by start. The cause of ctx says why the informer has stopped.
	ctx    context.Context
	stop   context.CancelCauseFunc
	synced chan struct{}

	mu      sync.Mutex
	failure error         // why the server refuses to list or watch, until it stops doing so
	failed  chan struct{} // closed while there is a failure
}

// newInformer starts nothing.
func newInformer(p *pool, t target) (i *informer, err error) {
	i = &informer{target: t, pool: p, users: map[*holdings]int{}, failed: make(chan struct{})}
	isKind := func(obj client.Object) bool {
		gvk, _ := apiutil.GVKForObject(obj, p.scheme)
		return gvk == t.gvk
	}

	options := p.options
	options.Scheme, options.Mapper, options.HTTPClient = p.scheme, t.mapper, t.server.http
	options.ReaderFailOnMissingInformer, options.NewInformer = true, i.monitored
	options.ByObject = maps.Clone(options.ByObject) // Another kind's CRD may be missing.
	maps.DeleteFunc(options.ByObject, func(obj client.Object, _ cache.ByObject) bool { return !isKind(obj) })
	if i.cache, err = cache.New(t.server.config, options); err != nil {
		return nil, err
	}

	ctx := context.Background() // Nothing blocks before the cache has started.
	i.events, err = i.cache.GetInformer(ctx, t.example)
	for _, index := range p.indexes {
		if err == nil && (index.Object == nil || isKind(index.Object) && reflect.TypeOf(index.Object) == t.form) {
			err = i.cache.IndexField(ctx, t.example, index.Field, index.Extract)
		}
	}
	return i, err
}

func (i *informer) start() {
	i.ctx, i.stop = context.WithCancelCause(context.Background())
	i.synced = make(chan struct{})
	go func() {
		i.stop(i.cache.Start(i.ctx))
		if i.hasSynced() {
			i.server.forgetKinds() // From now on, nobody would notice this one change.
		}
		if i.server != i.pool.home {
			utilnet.CloseIdleConnectionsFor(i.server.http.Transport)
		}
	}()
	go func() {
		if i.cache.WaitForCacheSync(i.ctx) {
			close(i.synced)
		}
	}()
}

// monitored makes a client-go informer whose requests are observed. By itself, it would only log their errors.
func (i *informer) monitored(
	source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	server := toolscache.ToListerWatcherWithContext(source)
	observed := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := server.ListWithContext(ctx, options)
			if err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
				i.observe(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := server.WatchWithContext(ctx, options)
			// Other errors are routine: the informer tries again, or falls back on a list.
			if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
				i.observe(err)
			}
			return stream, err
		},
	}
	if custom := i.pool.options.NewInformer; custom != nil {
		return custom(observed, example, resync, indexers)
	}
	return toolscache.NewSharedIndexInformer(observed, example, resync, indexers)
}

func (i *informer) observe(err error) {
	if apierrors.IsNotFound(err) {
		i.pool.evict(i)
		i.pool.notify(i)
		return
	}

	i.mu.Lock()
	changed := (err == nil) != (i.failure == nil)
	i.failure = err
	if changed && err == nil {
		i.failed = make(chan struct{})
	} else if changed {
		close(i.failed)
	}
	i.mu.Unlock()
	if changed {
		i.pool.notify(i)
	}
}

// trouble returns why the cache is not being kept current, or nil.
func (i *informer) trouble() error {
	if i.ctx.Err() != nil {
		return context.Cause(i.ctx)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.failure != nil {
		return watchError{fmt.Errorf("watch %s: %w", i.gvk.Kind, i.failure)}
	}
	return nil
}

func (i *informer) isGone() bool { return errors.As(i.trouble(), new(notServedError)) }

func (i *informer) hasSynced() bool { return isClosed(i.synced) }

// await blocks until the cache is filled, or the server has refused to fill it.
func (i *informer) await(ctx context.Context) error {
	for !i.hasSynced() {
		i.mu.Lock()
		failed := i.failed
		i.mu.Unlock()
		select {
		case <-i.synced:
		case <-failed:
		case <-i.ctx.Done():
		case <-ctx.Done():
			return watchError{fmt.Errorf("wait for the list of %s: %w", i.gvk.Kind, ctx.Err())}
		}
		if err := i.trouble(); err != nil {
			return err
		}
	}
	return context.Cause(i.ctx)
}

type watchError struct{ error }

func (watchError) Reason() string  { return ReasonWatchFailed }
func (e watchError) Unwrap() error { return e.error }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
