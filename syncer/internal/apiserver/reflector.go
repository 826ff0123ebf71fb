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

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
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

// run feeds the cache until ctx ends.
func (c *Cache) run(ctx context.Context) {
	for backoff := watchBackoff; ; {
		parts, err := c.Server.split(ctx, c.query)
		if err == nil {
			for _, s := range c.weave(parts...) {
				go s.run(ctx)
			}
			return
		}
		c.strands[0].fail(ctx, cmp.Or(c.Server.vet(ctx, c.query), err)) // Only this goroutine replaces the strands.
		if !Sleep(ctx, backoff.Step()) {
			return
		}
	}
}

// run feeds the strand from client-go's reflector until ctx ends.
func (s *strand) run(ctx context.Context) {
	c := s.cache
	requests := Unbroken(&toolscache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch})
	reflector := toolscache.NewReflectorWithOptions(plainLists{requests}, nil, feed{s}, toolscache.ReflectorOptions{
		Name: c.query.Resource.GroupResource().String(), Backoff: new(watchBackoff),
	})
	pace := pacer{backoff: watchBackoff}
	for {
		began := time.Now()
		round, end := context.WithCancel(ctx)
		c.mu.Lock()
		s.relist = end
		c.mu.Unlock()
		err := reflector.ListAndWatchWithContext(round)
		failed, listing := errors.AsType[failedList](err)
		if err != nil && (listing || !apierrors.IsResourceExpired(err)) {
			s.fail(round, cmp.Or(errors.Unwrap(err), err)) // The reflector's own words add nothing.
		}
		end()
		if !Sleep(ctx, pace.after(time.Since(began), failed.took)) {
			return
		}
	}
}

func (s *strand) fail(ctx context.Context, err error) {
	if ctx.Err() == nil && s.setState(err) {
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
func (s *strand) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	c := s.cache
	if err := c.Server.vet(ctx, s.query); err != nil {
		return nil, err
	}
	typ, err := c.Server.Discover(ctx, c.query.Resource)
	if err != nil {
		return nil, err
	}
	s.beginList()
	began := time.Now()
	objects, version, err := s.listThinly(ctx, typ.Kind)
	if err != nil {
		if time.Since(began) > slowList { // A page may have met objects far larger than the one before.
			s.largestPage = max(cmp.Or(s.largestPage, largestPage)/8, leastPage)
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

func (s *strand) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := s.cache.Server.query(s.query, "PartialObjectMetadata").
		Param("watch", "true").
		Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).
		Param("timeoutSeconds", strconv.FormatInt(ptr.Deref(options.TimeoutSeconds, 0), 10)).
		Stream(ctx)
	if err != nil {
		err = fmt.Errorf("watch %s: %w", s.query.Resource.GroupResource(), err)
		s.fail(ctx, err) // The reflector retries some errors without returning.
		return nil, err
	}
	if !s.resume() {
		_ = stream.Close()
		return nil, apierrors.NewResourceExpired("the cache has gone back")
	}
	s.setState(nil)
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(&eventDecoder{s, stream, json.NewDecoder(stream)}, reporter), nil
}

// feed is the store that the reflector writes to.
type feed struct{ *strand }

func (f feed) Add(obj any) error { return f.Update(obj) }

func (f feed) Update(obj any) error {
	f.observe(obj.(*item).obj)
	return nil
}

func (f feed) Delete(obj any) error {
	f.observeDeletion(obj.(*item).obj)
	return nil
}

func (f feed) Bookmark(version string) error {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.seen = version
	return nil
}

func (f feed) Replace(items []any, version string) error {
	objects := make([]*object.Object, len(items))
	for i := range items {
		objects[i] = items[i].(*item).obj
	}
	f.replace(objects, version)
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
	*strand
	stream  io.ReadCloser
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
	nextItem(d.stream)
	if event.Type == watch.Error {
		status := &metav1.Status{}
		err := json.Unmarshal(event.Object, status)
		status.Message = failure.Shorten(status.Message, failure.MessageLimit)
		return event.Type, status, err
	}
	c := d.cache
	obj, err := c.Server.parseItem(d.query, event.Object)
	stores := err == nil && (event.Type == watch.Added || event.Type == watch.Modified)
	if stores && c.Server.settings.Untrusted && !c.hasRoom(c.thin(obj)) {
		err = ErrTooMuch // The list that follows makes that the cache's state.
	}
	return event.Type, &item{obj}, err
}

func (d *eventDecoder) Close() {
	d.breakOff()
	_ = d.stream.Close()
}
