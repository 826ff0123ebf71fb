package testbed

import (
	"bufio"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
)

// Request is one request that went through a proxy.
type Request struct {
	// Verb is WATCH for a watch, and otherwise the HTTP method.
	Verb string
	// URL is the path with its query.
	URL string
}

// Is reports whether a request has a verb, or with "" any, and each of some texts in its URL.
// The verb WRITE stands for whatever changes an object.
func (r Request) Is(verb string, texts ...string) bool {
	writes := r.Verb != http.MethodGet && r.Verb != "WATCH" && !containsAny(r.URL, "selfsubjectaccessreviews", "/leases", "dryRun")
	return (verb == "" || verb == r.Verb || verb == "WRITE" && writes) && containsAll(r.URL, texts)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// Interceptor handles a request in place of the server, to which forward leads.
type Interceptor func(request Request, w http.ResponseWriter, r *http.Request, forward http.Handler)

// Proxy stands on loopback between an agent and a server, to watch and to disturb what passes.
type Proxy struct {
	// Config is the agent's config, pointed at the proxy.
	Config *rest.Config
	// URL is the proxy's address.
	URL string

	t T
	// routes has the address of each server, followed by the one at which the proxy stands for it.
	routes []string

	mu       sync.Mutex
	requests []Request
	watches  map[*Request]context.CancelFunc
	// streams holds the answers that are being passed on line by line.
	streams     map[*io.PipeWriter]Request
	interceptor Interceptor
	observer    func(Write)
	// editLine may block, or change, each line of a response.
	editLine func(request Request, line string) string
}

// NewProxy starts a proxy to a config's server, and on further ports to its siblings, such as other shards.
func NewProxy(t T, config *rest.Config, siblings ...string) *Proxy {
	t.Helper()
	target, err := url.Parse(config.Host)
	Must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	Must(t, err)
	p := &Proxy{t: t, watches: map[*Request]context.CancelFunc{}, streams: map[*io.PipeWriter]Request{}}
	for _, sibling := range siblings {
		p.listen(transport, strings.TrimPrefix(sibling, "https://"))
	}
	server := p.listen(transport, target.Host)
	p.URL = server.URL
	p.Config = &rest.Config{Host: server.URL + target.Path, BearerToken: config.BearerToken}
	p.Config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return p
}

func (p *Proxy) listen(transport http.RoundTripper, host string) *httptest.Server {
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet, ModifyResponse: p.editResponse,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: host})
			r.Out.Header.Del("Accept-Encoding")
		},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(w, r, forward) }))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	p.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.routes = append(p.routes, "https://"+host, server.URL)
	return server
}

func describe(r *http.Request) Request {
	request := Request{Verb: r.Method, URL: r.URL.Path + "?" + r.URL.RawQuery}
	if r.URL.Query().Get("watch") == "true" {
		request.Verb = "WATCH"
	}
	return request
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	request := describe(r)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()

	p.mu.Lock()
	p.requests = append(p.requests, request)
	if request.Verb == "WATCH" {
		p.watches[&request] = cancel
	}
	interceptor := p.interceptor
	if p.observer != nil && r.Method != http.MethodGet {
		forward = observed(forward, p.observer)
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, &request)
	}()

	if interceptor != nil {
		interceptor(request, w, r.WithContext(ctx), forward)
	} else {
		forward.ServeHTTP(w, r.WithContext(ctx))
	}
}

// editResponse passes watches on line by line, and points the endpoints in a slice at the proxy.
func (p *Proxy) editResponse(response *http.Response) error {
	request := describe(response.Request)
	if !request.Is("WATCH") && !request.Is("", "apiexportendpointslices") || !strings.Contains(response.Header.Get("Content-Type"), "json") {
		return nil
	}
	body := response.Body
	reader, writer := io.Pipe()
	response.Body, response.ContentLength = reader, -1
	response.Header.Del("Content-Length")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[writer] = request
	go func() {
		defer func() {
			_ = body.Close()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.streams, writer)
		}()
		for lines := bufio.NewReader(body); ; {
			line, err := lines.ReadString('\n')
			p.mu.Lock()
			edit := p.editLine
			p.mu.Unlock()
			if line = strings.NewReplacer(p.routes...).Replace(line); edit != nil {
				line = edit(request, line)
			}
			if _, writeErr := io.WriteString(writer, line); err != nil || writeErr != nil {
				writer.CloseWithError(err)
				return
			}
		}
	}()
	return nil
}

// Intercept routes every request through an interceptor, or with nil through none.
func (p *Proxy) Intercept(interceptor Interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptor = interceptor
}

// EditLines lets a function change the lines of watches and of endpoint slices.
func (p *Proxy) EditLines(edit func(request Request, line string) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.editLine = edit
}

// Requests returns the requests so far that match as in [Request.Is].
func (p *Proxy) Requests(verb string, texts ...string) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r Request) bool { return !r.Is(verb, texts...) })
}

// AwaitRequests waits for at least a number of requests that match as in [Request.Is].
func (p *Proxy) AwaitRequests(least int, verb string, texts ...string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		count := len(p.Requests(verb, texts...))
		return Unless(count >= least, "%d requests %s %v, want %d", count, verb, texts, least)
	})
}

// Forget clears the list of requests.
func (p *Proxy) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// Watches counts the open watches whose URL has each of some texts.
func (p *Proxy) Watches(texts ...string) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for request := range p.watches {
		if request.Is("", texts...) {
			count++
		}
	}
	return count
}

// AwaitWatches waits for a number of open watches.
func (p *Proxy) AwaitWatches(want int, texts ...string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		return Unless(p.Watches(texts...) == want, "%d watches on %v, want %d", p.Watches(texts...), texts, want)
	})
}

// EndWatches ends every open watch without an error, as a server does that shuts down.
func (p *Proxy) EndWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for writer, request := range p.streams {
		if request.Is("WATCH") {
			_ = writer.Close()
		}
	}
}

// CutWatches breaks off every open watch.
func (p *Proxy) CutWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cancel := range p.watches {
		cancel()
	}
}
