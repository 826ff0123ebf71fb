package controller

import (
	"cmp"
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
	"k8s.io/apimachinery/pkg/types"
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

	pool  *pool
	cache cache.Cache
	// parts are the client-go informers in the cache: one, or one for each namespace that it is limited to.
	parts []toolscache.SharedIndexInformer
	users map[*holdings]int // guarded by the pool's lock

	// These are set by start. The cause of ctx says why the informer has stopped.
	ctx    context.Context
	stop   context.CancelCauseFunc
	synced chan struct{}

	mu       sync.Mutex
	failures []error       // for each part, why the server refuses to list or watch it now
	failed   chan struct{} // closed while there is a failure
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

	// An empty index makes the cache create its parts. GetInformer would too, but
	// for several namespaces it leaks a goroutine if they are never listed.
	ctx := context.Background()
	err = i.cache.IndexField(ctx, t.example, "", func(client.Object) []string { return nil })
	for _, index := range p.indexes {
		if err == nil && (index.Object == nil || isKind(index.Object) && reflect.TypeOf(index.Object) == t.form) {
			err = i.cache.IndexField(ctx, t.example, index.Field, func(obj client.Object) (values []string) {
				_ = contain(p.log, func() error { // The panic is logged, and the object is left out.
					values = index.Extract(obj)
					return nil
				})
				return values
			})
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
	server, part := toolscache.ToListerWatcherWithContext(source), len(i.parts)
	observed := &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := server.ListWithContext(ctx, options)
			if err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
				i.observe(part, err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := server.WatchWithContext(ctx, options)
			// Other errors are routine: the informer tries again, or falls back on a list.
			if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
				i.observe(part, err)
			}
			return stream, err
		},
	}
	newPart := toolscache.NewSharedIndexInformer
	if custom := i.pool.options.NewInformer; custom != nil {
		newPart = custom
	}
	i.parts, i.failures = append(i.parts, newPart(observed, example, resync, indexers)), append(i.failures, nil)
	return i.parts[part]
}

func (i *informer) observe(part int, err error) {
	if apierrors.IsNotFound(err) {
		i.pool.evict(i)
		i.pool.notify(i)
		return
	}

	i.mu.Lock()
	wasFailing := cmp.Or(i.failures...) != nil
	i.failures[part] = err
	changed := wasFailing != (cmp.Or(i.failures...) != nil)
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
	if err := cmp.Or(i.failures...); err != nil {
		return watchError{fmt.Errorf("watch %s: %w", i.gvk.Kind, err)}
	}
	return nil
}

// lookUp returns a cached object, which must not be modified, or says that it is gone.
func (i *informer) lookUp(key client.ObjectKey, uid types.UID) (object client.Object, gone bool) {
	object = i.example.DeepCopyObject().(client.Object)
	if err := i.cache.Get(context.Background(), key, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, apierrors.IsNotFound(err)
	}
	return object, object.GetUID() != uid
}

func (i *informer) lacks(key client.ObjectKey, uid types.UID) bool {
	_, gone := i.lookUp(key, uid)
	return gone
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
