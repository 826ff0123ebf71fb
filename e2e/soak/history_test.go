package soak_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

type happening string

const (
	// A watch begins with a list, and then sees objects change and go. What an actor reads is also seen.
	listed, seen, gone happening = "listed", "seen", "gone"
	// wrote is a request of a replica.
	wrote happening = "wrote"
	// asked comes just before an actor deletes its object. Without one, it is about all of a tenant's from Since to Ended.
	asked happening = "asked"
	// restored comes when a server has been stopped, to go back to a backup that was taken from Since to Ended.
	restored happening = "restored"
	// woke comes just before a paused replica goes on.
	woke   happening = "woke"
	struck happening = "struck"
)

// An entry is one step of a run. Tenants have the names t0, t1 and so on.
type entry struct {
	What happening `json:"what"`
	// At is when it was noted or, for a write, when that reached its proxy.
	At    time.Time `json:"at"`
	Since time.Time `json:"since,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
	// Service is set for the service cluster. Tenant is whose place it was, on either side.
	Service  bool   `json:"service,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Resource string `json:"resource,omitempty"`
	// Object is the answer to a write.
	Object document `json:"object,omitempty"`
	// Items are those of a list, and Restores counts how often the service cluster had been restored by then.
	Items    []document `json:"items,omitempty"`
	Restores int        `json:"restores,omitempty"`

	Replica string   `json:"replica,omitempty"`
	Verb    string   `json:"verb,omitempty"`
	URL     string   `json:"url,omitempty"`
	Body    document `json:"body,omitempty"`
	Code    int      `json:"code,omitempty"`
	Fault   string   `json:"fault,omitempty"`
}

// A document is JSON, or else the text of an error.
type document string

func (d document) get(path string) gjson.Result { return gjson.Get(string(d), path) }

func (d document) MarshalJSON() ([]byte, error) {
	if gjson.Valid(string(d)) {
		return []byte(d), nil
	}
	return json.Marshal(string(d))
}

func (e entry) succeeded() bool { return e.What == wrote && e.Code < 300 }

// changes reports whether the entry is an attempt at a write, other than to a lease.
func (e entry) changes() bool {
	return e.What == wrote && testbed.Request{Verb: e.Verb, URL: e.URL}.Is("WRITE")
}

type history struct {
	mu      sync.Mutex
	entries []entry
}

func (h *history) note(e entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.At = cmp.Or(e.At, time.Now())
	h.entries = append(h.entries, e)
}

// since returns the entries from a position on. They are never modified.
func (h *history) since(position int) []entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.entries[position:])
}

func (h *history) length() int { return len(h.since(0)) }

func (h *history) count(position int, counts func(entry) bool) (count int) {
	for _, e := range h.since(position) {
		if counts(e) {
			count++
		}
	}
	return count
}

// save writes one entry on each line.
func (h *history) save(path string) error {
	var lines strings.Builder
	for _, e := range h.since(0) {
		if err := json.NewEncoder(&lines).Encode(e); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(lines.String()), 0o600)
}

var resourceInURL = regexp.MustCompile(`/v1\w*/(?:namespaces/[^/]+/)?(\w+)`)

// recordWrites takes the tenant that has the proxy to itself, or "".
func (s *soak) recordWrites(proxy *testbed.Proxy, service bool, sole string) {
	proxy.Observe(func(w testbed.Write) {
		e := entry{
			What: wrote, At: w.Began, Ended: w.Ended, Service: service, Tenant: sole,
			Verb: w.Verb, URL: w.URL, Body: document(w.Body), Object: document(w.Answer), Code: w.Code,
		}
		e.Replica, _, _ = strings.Cut(w.UserAgent, "/")
		if found := resourceInURL.FindStringSubmatch(w.URL); found != nil {
			e.Resource = found[1]
		}
		for segment := range strings.SplitSeq(w.URL, "/") {
			e.Tenant = cmp.Or(e.Tenant, s.tenantIn(segment))
		}
		if e.Resource == "leases" { // Only the holder matters, and there are very many.
			e.Body, e.Object = "", ""
		}
		s.history.note(e)
	})
}

// tenantIn returns the name of the tenant that has a logical cluster, or a namespace in the service cluster.
func (s *soak) tenantIn(place string) string {
	name, _ := s.places.Load(place)
	text, _ := name.(string)
	return text
}

// recordWatch follows a collection until ctx ends. It lists again after each break, since a server may have gone back.
func (s *soak) recordWatch(ctx context.Context, collection dynamic.ResourceInterface, about entry) {
	text := func(object *unstructured.Unstructured) document {
		object.SetManagedFields(nil)
		encoded, _ := json.Marshal(object.Object)
		return document(encoded)
	}
	repeat(ctx, 100*time.Millisecond, func() {
		restores := s.serviceRestores.Load()
		list, err := collection.List(ctx, metav1.ListOptions{})
		if err != nil || restores != s.serviceRestores.Load() {
			return
		}
		e := about
		e.What, e.Restores = listed, int(restores)
		for _, item := range list.Items {
			e.Items = append(e.Items, text(&item))
		}
		s.history.note(e)

		events, err := collection.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
		if err != nil {
			return
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			object, isObject := event.Object.(*unstructured.Unstructured)
			if !isObject || event.Type == watch.Error {
				return
			}
			e = about
			if e.What, e.Object = seen, text(object); event.Type == watch.Deleted {
				e.What = gone
			}
			s.history.note(e)
		}
	})
}

// record watches every tenant's objects on both sides until the test ends, and saves the history if that fails.
func (s *soak) record() {
	s.T.Cleanup(func() {
		if s.T.Failed() {
			path := testbed.Path("artifacts", fmt.Sprintf("soak-%d", *seed))
			err := cmp.Or(os.MkdirAll(testbed.Path("artifacts"), 0o750), s.history.save(path+".jsonl"))
			for name, replica := range s.replicas {
				err = cmp.Or(err, os.WriteFile(path+"-"+name+".log", []byte(replica.Log()), 0o600))
			}
			s.T.Logf("the history is in %s.jsonl: %v", path, cmp.Or[any](err, "saved"))
		}
	})
	var watches sync.WaitGroup
	s.T.Cleanup(watches.Wait)
	for _, t := range s.tenants {
		for _, collection := range []testbed.Object{s.Copies(plainKind), s.Copies(limitedKind), s.Service.Secret("", "")} {
			follow := func(client *testbed.Client, namespace string, service bool) {
				about := entry{Service: service, Tenant: t.name, Resource: collection.Resource.Resource}
				watches.Go(func() {
					s.recordWatch(s.T.Context(), client.Dynamic.Resource(collection.Resource).Namespace(namespace), about)
				})
			}
			follow(t.Client, "default", false)
			follow(s.Service, t.Cluster, true)
		}
	}
}
