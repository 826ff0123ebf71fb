package testbed

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Delay adds latency to both directions of every request.
func (p *Proxy) Delay(latency time.Duration) {
	p.Intercept(func(_ Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		time.Sleep(latency / 2)
		forward.ServeHTTP(&lateWriter{w, latency / 2}, r)
	})
}

type lateWriter struct {
	http.ResponseWriter

	latency time.Duration
}

func (w *lateWriter) WriteHeader(code int) {
	time.Sleep(w.latency)
	w.ResponseWriter.WriteHeader(code)
}

func (w *lateWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Refuse answers the requests that match as in [Request.Is] with a status code, and cuts the open watches.
func (p *Proxy) Refuse(code int, verb string, texts ...string) {
	p.Intercept(func(request Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is(verb, texts...) {
			http.Error(w, http.StatusText(code), code)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	p.CutWatches()
}

// Divert sends every request to another server, under a config's token, and cuts the open watches.
func (p *Proxy) Divert(config *rest.Config) {
	p.t.Helper()
	transport, err := rest.TransportFor(config)
	Must(p.t, err)
	other := &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "https", Host: strings.TrimPrefix(config.Host, "https://")})
		r.Out.Header.Del("Authorization")
	}}
	p.Intercept(func(_ Request, w http.ResponseWriter, r *http.Request, _ http.Handler) { other.ServeHTTP(w, r) })
	p.CutWatches()
}

// LoseReply performs a request, and then drops the connection instead of answering.
func LoseReply(r *http.Request, forward http.Handler) {
	forward.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// A Gate holds things up until it is opened.
type Gate struct {
	t      T
	opened chan struct{}
	// Open lets everything through from now on.
	Open func()
	// held counts what has arrived, and abandoned the requests that their client gave up.
	held, abandoned atomic.Int32
}

func newGate(t T) *Gate {
	g := &Gate{t: t, opened: make(chan struct{})}
	g.Open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.Open)
	return g
}

// AwaitHeld waits until something has arrived at the gate.
func (g *Gate) AwaitHeld() {
	g.t.Helper()
	Eventually(g.t, func() error { return Unless(g.held.Load() > 0, "nothing has reached the gate") })
}

// Held counts what has arrived at the gate.
func (g *Gate) Held() int { return int(g.held.Load()) }

// Abandoned counts the requests that were cancelled while they were held.
func (g *Gate) Abandoned() int { return int(g.abandoned.Load()) }

// Hold keeps back the requests that match as in [Request.Is].
func (p *Proxy) Hold(verb string, texts ...string) *Gate {
	gate := newGate(p.t)
	p.Intercept(func(request Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is(verb, texts...) {
			gate.held.Add(1)
			select {
			case <-gate.opened:
			case <-r.Context().Done():
				gate.abandoned.Add(1)
				return
			}
		}
		forward.ServeHTTP(w, r)
	})
	return gate
}

// Stray drops the connections of the requests that match as in [Request.Is].
// Calling deliver lets the first of them reach the server after all.
func (p *Proxy) Stray(verb string, texts ...string) (lost *Gate, deliver func()) {
	lost = newGate(p.t)
	strayed := make(chan func(), 1)
	p.Intercept(func(request Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !request.Is(verb, texts...) {
			forward.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		if lost.held.Add(1) == 1 {
			late := r.Clone(p.t.Context())
			late.Body = io.NopCloser(bytes.NewReader(body))
			strayed <- func() { forward.ServeHTTP(httptest.NewRecorder(), late) }
		}
		panic(http.ErrAbortHandler)
	})
	return lost, func() { (<-strayed)() }
}

// HoldEvents keeps back what the watches with some texts in their URL deliver, which makes a cache stale.
func (p *Proxy) HoldEvents(texts ...string) *Gate {
	gate := newGate(p.t)
	p.EditLines(func(request Request, line string) string {
		if request.Is("WATCH", texts...) {
			gate.held.Add(1)
			<-gate.opened
		}
		return line
	})
	return gate
}
