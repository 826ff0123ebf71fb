package apiserver

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// saying answers the first request with some bytes, and fails any other.
type saying struct{ text []byte }

func (s *saying) RoundTrip(*http.Request) (*http.Response, error) {
	text := s.text
	s.text = nil
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(text))}, nil
}

// Whatever a tenant's server sends must crash nothing, and only a whole list may pass for one.
func FuzzStreams(f *testing.F) {
	const a = `{"metadata":{"name":"a","resourceVersion":"2"}}`
	const b = `{"kind":"K","metadata":{"name":"a","resourceVersion":"3"}}`
	for _, seed := range []string{
		`{"type":"ADDED","object":` + a + "}\n" + `{"type":"MODIFIED","object":` + b + "}",
		`{"type":"ADDED","object":` + a + `}{"type":"DELETED","object":` + b + "}",
		`{"type":"BOOKMARK","object":` + a + `}{"type":"ERROR","object":{"code":410}}`, `{"type":"ADDED"}`,
		`{"kind":"List","items":[` + a + "," + b + `],"metadata":{"resourceVersion":"3"}}`,
		`{"metadata":{"resourceVersion":"1"},"items":null}`, `{"items":[{},1]}`, `{"items":[` + a, "[]", "{}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		open := func() *Cache {
			client := &http.Client{Transport: &saying{text}}
			settings := Settings{Untrusted: true, Index: record.Terms}
			server, err := New(&rest.Config{Host: "https://tenant.invalid"}, client, settings)
			if err != nil {
				t.Fatal(err)
			}
			return newCache(server, Query{Resource: object.Namespaces, Sparse: true})
		}

		if objects, _, err := open().strands[0].listThinly(t.Context(), "K"); err == nil {
			var list map[string]json.RawMessage
			var items []json.RawMessage
			err := json.NewDecoder(bytes.NewReader(text)).Decode(&list)
			if err != nil || json.Unmarshal(list["items"], &items) != nil || len(items) != len(objects) {
				t.Fatalf("%q passes for a list of %d", text, len(objects))
			}
		}

		cache := open()
		cache.handlers = []*Handler{{Object: func(_, after *object.Object) {
			if after != nil {
				after.Content()
			}
		}}}
		events, err := cache.strands[0].watch(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for event := range events.ResultChan() {
			switch store := (feed{cache.strands[0]}); event.Type {
			case watch.Added, watch.Modified:
				_ = store.Update(event.Object)
			case watch.Deleted:
				_ = store.Delete(event.Object)
			}
		}
		if want := cache.Server.loadOf(cache.All()...); int(cache.heldBytes.Load()) != want.bytes {
			t.Fatalf("%q is charged %d bytes, want %d", text, cache.heldBytes.Load(), want.bytes)
		}
	})
}
