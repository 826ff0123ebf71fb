// Package kcp follows the provider's side of a kcp: the endpoint slice, the
// APIExport that it names, and the endpoints at which tenants' objects are served.
package kcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

var (
	endpointSlices = apisv1alpha1.SchemeGroupVersion.WithResource("apiexportendpointslices")
	workspaceInURL = regexp.MustCompile(`/clusters/[^/]+`)
)

// Provider is the agent's connection to a kcp.
type Provider struct {
	config    *rest.Config
	client    *http.Client
	home      *kube.Server
	sliceName string
	dryRun    *kube.DryRun
	changed   kube.Signal
	answered  chan struct{} // closed once kcp has been found usable, or not

	// mu guards the fields below. Only the goroutine in Start writes the first three.
	mu        sync.Mutex
	err       error
	export    *Export
	endpoints map[string]*endpoint
	listeners map[*func()]struct{}
}

// CheckURL refuses a server URL that does not name exactly one workspace.
func CheckURL(url string) error {
	if len(workspaceInURL.FindAllString(url, -1)) != 1 || strings.Contains(url, "/clusters/*") {
		return fmt.Errorf("the server URL %s names no workspace; make it end in /clusters/<workspace of the endpoint slice>", url)
	}
	return nil
}

// NewProvider does no I/O. config points at the workspace of the slice. dryRun may be nil.
func NewProvider(config *rest.Config, sliceName string, dryRun *kube.DryRun) (*Provider, error) {
	if err := CheckURL(config.Host); err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to kcp: %w", err)
	}
	p := &Provider{
		config: config, client: client, sliceName: sliceName, dryRun: dryRun, changed: kube.NewSignal(), answered: make(chan struct{}),
		err: errors.New("kcp has not answered yet"), listeners: map[*func()]struct{}{},
	}
	p.home, err = p.server(config.Host, kube.Settings{})
	return p, err
}

func (p *Provider) server(url string, settings kube.Settings) (*kube.Server, error) {
	config := rest.CopyConfig(p.config)
	config.Host, settings.DryRun = url, p.dryRun
	return kube.NewServer(config, p.client, settings)
}

// Start follows kcp until ctx ends. A kcp that is away is waited for.
func (p *Provider) Start(ctx context.Context) error {
	slice, release := p.home.Watch(kube.Query{Resource: endpointSlices, Name: p.sliceName}, p.handler())
	defer release()
	defer func() { p.export.close() }()

	answer := sync.OnceFunc(func() { close(p.answered) })
	for {
		var retry <-chan time.Time
		err := p.follow(ctx, slice)
		if err != nil {
			retry = time.After(time.Second)
		}
		if p.announce(ctx, err); !errors.Is(err, kube.ErrFilling) {
			answer()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
		case <-retry:
		}
	}
}

func (p *Provider) handler() kube.Handler {
	return kube.Handler{State: p.changed.Raise, Object: func(_, _ *kube.Object) { p.changed.Raise() }}
}

// follow brings the export and the endpoints in line with the slice. While the
// slice cannot be read, they stay as they were.
func (p *Provider) follow(ctx context.Context, cache *kube.Cache) error {
	if _, err := cache.State(); err != nil {
		return fmt.Errorf("read the APIExportEndpointSlice %s: %w", p.sliceName, err)
	}
	object := cache.Get(kube.Key{Name: p.sliceName})
	if object == nil {
		return fmt.Errorf("the APIExportEndpointSlice %s does not exist in %s; create it", p.sliceName, p.home.URL)
	}
	var slice apisv1alpha1.APIExportEndpointSlice
	if err := object.Into(&slice); err != nil {
		return fmt.Errorf("read the APIExportEndpointSlice %s: %w", p.sliceName, err)
	}
	return errors.Join(p.followExport(ctx, slice.Spec.APIExport), p.followEndpoints(ctx, slice.Status.APIExportEndpoints))
}

func (p *Provider) followEndpoints(ctx context.Context, listed []apisv1alpha1.APIExportEndpoint) error {
	var errs []error
	endpoints := map[string]*endpoint{}
	for _, item := range listed {
		if known := cmp.Or(endpoints[item.URL], p.endpoints[item.URL]); known != nil {
			endpoints[item.URL] = known
		} else if server, err := p.server(item.URL, kube.Settings{Workspaces: true}); err != nil {
			errs = append(errs, err)
		} else {
			endpoints[item.URL] = openEndpoint(ctx, server)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for url, former := range p.endpoints {
		if endpoints[url] == nil {
			former.stop()
		}
	}
	p.endpoints = endpoints
	return errors.Join(errs...)
}

func (p *Provider) followExport(ctx context.Context, reference apisv1alpha1.ExportBindingReference) error {
	url := p.home.URL
	if reference.Path != "" {
		url = workspaceInURL.ReplaceAllLiteralString(url, "/clusters/"+reference.Path)
	}
	if p.export == nil || p.export.Server.URL != url || p.export.Name != reference.Name {
		server, err := p.server(url, kube.Settings{})
		if err != nil {
			return err
		}
		export, err := openExport(ctx, server, reference.Name, p.handler())
		if err != nil {
			return err
		}
		p.export.close()
		p.mu.Lock()
		p.export = export
		p.mu.Unlock()
	}
	return p.export.state()
}

func (p *Provider) announce(ctx context.Context, err error) {
	p.mu.Lock()
	before := p.err
	p.err = err
	listeners := slices.Collect(maps.Keys(p.listeners))
	p.mu.Unlock()

	switch log := logr.FromContextOrDiscard(ctx); {
	case err == nil && before != nil:
		log.Info("Connected to kcp", "export", p.export.Name)
	case err != nil && err.Error() != fmt.Sprint(before) && !errors.Is(err, kube.ErrFilling):
		log.Info("Waiting for kcp", "cause", err.Error())
	}
	for _, listener := range listeners {
		(*listener)()
	}
}

// AwaitAnswer gives kcp a few seconds to answer for the first time, so that a
// start is not taken for an outage. After that it does not block.
func (p *Provider) AwaitAnswer(ctx context.Context) {
	select {
	case <-p.answered:
	case <-ctx.Done():
	case <-time.After(10 * time.Second):
	}
}

// Export returns the APIExport, or why kcp is not usable now.
func (p *Provider) Export() (*Export, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return nil, p.err
	}
	return p.export, nil
}

// Endpoints returns the servers that the slice last listed, ordered by URL.
func (p *Provider) Endpoints() []*kube.Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	servers := make([]*kube.Server, 0, len(p.endpoints))
	for _, url := range slices.Sorted(maps.Keys(p.endpoints)) {
		servers = append(servers, p.endpoints[url].Server)
	}
	return servers
}

// Subscribe calls listener whenever the endpoints, the export or its schemas
// may have changed. The listener must not block.
func (p *Provider) Subscribe(listener func()) (cancel func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners[&listener] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.listeners, &listener)
	}
}
