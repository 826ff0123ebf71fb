package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// watchBackoff stays short, because kinds often start to be served later, and no event reports that.
var watchBackoff = Backoff(100*time.Millisecond, 2*time.Second)

// longestRest bounds the pause after lists that have failed slowly.
const longestRest = 2 * time.Minute

// A pacer spaces the attempts to list and watch.
type pacer struct {
	backoff wait.Backoff
	rest    time.Duration
}

// after returns the pause that follows an attempt. wasted is how long a server has worked on a list that failed.
// That is dear, so the pause is at least as long, and doubles.
func (p *pacer) after(attempt, wasted time.Duration) time.Duration {
	if wasted == 0 && attempt > time.Minute {
		p.backoff = watchBackoff
	}
	p.rest = min(max(2*p.rest, wasted), 16*wasted, longestRest)
	return max(p.backoff.Step(), p.rest)
}

// run feeds the cache from client-go's reflector until ctx ends.
func (c *Cache) run(ctx context.Context) {
	requests := Unbroken(&toolscache.ListWatch{ListWithContextFunc: c.list, WatchFuncWithContext: c.watch})
	reflector := toolscache.NewReflectorWithOptions(plainLists{requests}, nil, feed{c}, toolscache.ReflectorOptions{
		Name: c.query.Resource.GroupResource().String(), Backoff: new(watchBackoff),
	})
	pace := pacer{backoff: watchBackoff}
	for {
		began := time.Now()
		round, end := context.WithCancel(ctx)
		c.mu.Lock()
		c.relist = end
		c.mu.Unlock()
		err := reflector.ListAndWatchWithContext(round)
		failed, listing := errors.AsType[failedList](err)
		if err != nil && (listing || !apierrors.IsResourceExpired(err)) {
			c.fail(round, cmp.Or(errors.Unwrap(err), err)) // The reflector's own words add nothing.
		}
		end()
		if !Sleep(ctx, pace.after(time.Since(began), failed.took)) {
			return
		}
	}
}

func (c *Cache) fail(ctx context.Context, err error) {
	if ctx.Err() == nil && c.setState(err) {
		level := 0
		if apierrors.IsNotFound(err) {
			level = 1
		}
		logr.FromContextOrDiscard(ctx).V(level).Info("Waiting to watch", "cause", err.Error())
	}
}

// plainLists keeps the reflector from streaming the first list through a store
// of its own, which would merge the objects that two tenants have under one name.
type plainLists struct{ *toolscache.ListWatch }

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

type failedList struct {
	error
	took time.Duration
}

func (e failedList) Unwrap() error { return e.error }

// list ignores the options: every list is whole and current.
func (c *Cache) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	typ, err := c.Server.Discover(ctx, c.query.Resource)
	if err != nil {
		return nil, err
	}
	c.beginList()
	began := time.Now()
	objects, version, err := c.listThinly(ctx, typ.Kind)
	if err != nil {
		if time.Since(began) > slowList { // A page may have met objects far larger than the one before.
			c.largestPage = max(cmp.Or(c.largestPage, largestPage)/8, leastPage)
		}
		return nil, failedList{err, time.Since(began)}
	}
	c.mu.Lock()
	c.typ = typ
	c.mu.Unlock()

	list := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}
	for _, obj := range objects {
		list.Items = append(list.Items, &item{obj})
	}
	return list, nil
}

func (c *Cache) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := c.Server.query(c.query, "PartialObjectMetadata").
		Param("watch", "true").
		Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).
		Param("timeoutSeconds", strconv.FormatInt(ptr.Deref(options.TimeoutSeconds, 0), 10)).
		Stream(ctx)
	if err != nil {
		err = fmt.Errorf("watch %s: %w", c.query.Resource.GroupResource(), err)
		c.fail(ctx, err) // The reflector retries some errors without returning.
		return nil, err
	}
	c.setState(nil)
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(&eventDecoder{c, stream, json.NewDecoder(stream)}, reporter), nil
}

// feed is the store that the reflector writes to.
type feed struct{ cache *Cache }

func (f feed) Add(obj any) error { return f.Update(obj) }

func (f feed) Update(obj any) error {
	f.cache.observe(obj.(*item).obj)
	return nil
}

func (f feed) Delete(obj any) error {
	f.cache.observeDeletion(obj.(*item).obj)
	return nil
}

func (f feed) Bookmark(version string) error {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.cache.seen = version
	return nil
}

func (f feed) Replace(items []any, version string) error {
	objects := make([]*object.Object, len(items))
	for i := range items {
		objects[i] = items[i].(*item).obj
	}
	f.cache.replace(objects, version)
	return nil
}

func (feed) Resync() error { return nil }

// item wraps an object as the runtime.Object that the reflector carries.
type item struct{ obj *object.Object }

func (*item) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (i *item) DeepCopyObject() runtime.Object { return &item{i.obj} }
func (i *item) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{ResourceVersion: i.obj.Version}
}

type eventDecoder struct {
	cache   *Cache
	stream  io.Closer
	decoder *json.Decoder
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	obj, err := d.cache.Server.parseItem(d.cache.query, event.Object)
	return event.Type, &item{obj}, err
}

func (d *eventDecoder) Close() { _ = d.stream.Close() }
