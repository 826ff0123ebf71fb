package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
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
)

// watchBackoff stays short, because a kind that is not served yet is an
// everyday case here and nothing announces its arrival.
var watchBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 2 * time.Second}

// run feeds the cache from client-go's reflector until ctx ends.
func (c *Cache) run(ctx context.Context) {
	reflector := toolscache.NewReflectorWithOptions(feed{c}, nil, feed{c}, toolscache.ReflectorOptions{
		Name: c.query.Resource.GroupResource().String(), Backoff: ptr.To(watchBackoff),
	})
	backoff := watchBackoff
	for {
		began := time.Now()
		round, end := context.WithCancel(ctx)
		c.mu.Lock()
		c.relist = end
		c.mu.Unlock()
		if err := reflector.ListAndWatchWithContext(round); err != nil {
			c.fail(round, cmp.Or(errors.Unwrap(err), err)) // The reflector's own words add nothing.
		}
		end()
		if time.Since(began) > time.Minute {
			backoff = watchBackoff
		}
		if !Sleep(ctx, backoff.Step()) {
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

// feed adapts a cache to the reflector, as both its source and its store.
type feed struct{ cache *Cache }

// IsWatchListSemanticsUnSupported keeps the reflector from streaming the first
// list through a store of its own, whose keys would merge workspaces.
func (feed) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext ignores the options: every list is whole and current.
func (f feed) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	c := f.cache
	typ, err := c.server.Discover(ctx, c.query.Resource)
	if err != nil {
		return nil, err
	}
	c.beginList()
	objects, version, err := c.server.List(ctx, c.query, typ.Kind)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.typ = typ
	c.mu.Unlock()

	list := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}
	for _, object := range objects {
		list.Items = append(list.Items, &item{object})
	}
	return list, nil
}

func (f feed) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	c := f.cache
	stream, err := c.server.query(c.query, "PartialObjectMetadata").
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
	return watch.NewStreamWatcher(&eventDecoder{cache: c, stream: stream, decoder: json.NewDecoder(stream)}, reporter), nil
}

func (f feed) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f feed) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

func (f feed) Add(object any) error { return f.Update(object) }

func (f feed) Update(object any) error {
	f.cache.observe(object.(*item).object)
	return nil
}

func (f feed) Delete(object any) error {
	f.cache.observeDeletion(object.(*item).object)
	return nil
}

func (f feed) Bookmark(version string) error {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.cache.seen = version
	return nil
}

func (f feed) Replace(items []any, version string) error {
	objects := make([]*Object, len(items))
	for i := range items {
		objects[i] = items[i].(*item).object
	}
	f.cache.replace(objects, version)
	return nil
}

func (feed) Resync() error { return nil }

// item dresses an Object as the runtime.Object that the reflector carries.
type item struct{ object *Object }

func (*item) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (i *item) DeepCopyObject() runtime.Object { return &item{i.object} }
func (i *item) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{ResourceVersion: i.object.Version}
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
	object, err := d.cache.server.parse(d.cache.query, string(event.Object))
	return event.Type, &item{object}, err
}

func (d *eventDecoder) Close() { _ = d.stream.Close() }
