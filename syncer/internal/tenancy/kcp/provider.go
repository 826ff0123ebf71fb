// Package kcp is the tenancy whose tenants are the workspaces of a kcp. It follows the endpoint
// slice and the APIExport that it names, publishes schemas and claims, and works around kcp's faults.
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
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

var (
	endpointSlices = apisv1alpha1.SchemeGroupVersion.WithResource("apiexportendpointslices")
	workspaceInURL = regexp.MustCompile(`/clusters/[^/]+`)
)

// startPatience is how long kcp gets to answer for the first time, so that a start is not taken for an outage.
const startPatience = 10 * time.Second

// Provider is an agent's connection to a kcp.
type Provider struct {
	// Listeners are called from one goroutine.
	tenancy.Listeners

	// Remaps may be set before Start.
	Remaps Remaps

	agent, sliceName string

	config *rest.Config
	client *http.Client
	home   *apiserver.Server
	// Pulse reads the slice.
	Pulse    *apiserver.Pulse
	dryRun   *apiserver.DryRun
	changed  apiserver.Signal
	answered chan struct{} // closed once kcp has been found usable or not, or has had its time
	// writing is held while the export is written. It only spares our own
	// definitions their conflicts; the condition on the write keeps it safe.
	writing *semaphore.Weighted

	// mu guards the fields below. Only the goroutine in Start writes them.
	mu  sync.Mutex
	err error
	// invalid is what the slice says is wrong with it.
	invalid error
	// reach is nil until the slice has been read.
	reach     *Reach
	export    *export
	endpoints map[string]*endpoint
}

// New does no I/O. config points at the workspace of the slice. dryRun may be nil.
func New(config *rest.Config, sliceName, agent string, dryRun *apiserver.DryRun) (*Provider, error) {
	if len(workspaceInURL.FindAllString(config.Host, -1)) != 1 || strings.Contains(config.Host, "/clusters/*") {
		return nil, fmt.Errorf(
			"the server URL %s names no workspace; make it end in /clusters/<workspace of the endpoint slice>", config.Host)
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to kcp: %w", err)
	}
	p := &Provider{
		agent: agent, sliceName: sliceName, config: config, client: client, dryRun: dryRun,
		changed: apiserver.NewSignal(), answered: make(chan struct{}), writing: semaphore.NewWeighted(1),
		err: errors.New("kcp has not answered yet"),
	}
	p.home, err = p.server(config.Host, apiserver.Settings{})
	p.Pulse = &apiserver.Pulse{Server: p.home, Resource: endpointSlices, Name: sliceName}
	return p, err
}

func (p *Provider) server(url string, settings apiserver.Settings) (*apiserver.Server, error) {
	config := rest.CopyConfig(p.config)
	config.Host, settings.DryRun = url, p.dryRun
	return apiserver.New(config, p.client, settings)
}

// Start follows kcp until ctx ends. A kcp that is away is waited for.
func (p *Provider) Start(ctx context.Context) error {
	slice, release := p.home.Watch(apiserver.Query{Resource: endpointSlices, Name: p.sliceName}, p.handler())
	defer release()
	defer p.replaceExport(nil)

	answer := sync.OnceFunc(func() { close(p.answered) })
	defer time.AfterFunc(startPatience, answer).Stop()
	for {
		var retry <-chan time.Time
		err := p.follow(ctx, slice)
		if err != nil {
			retry = time.After(time.Second)
		}
		p.announce(ctx, err)
		if !errors.Is(err, failure.ErrFilling) {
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

func (p *Provider) handler() apiserver.Handler {
	return apiserver.Handler{State: p.changed.Raise, Object: func(_, _ *object.Object) { p.changed.Raise() }}
}

// follow brings the export and the endpoints in line with the slice. While the
// slice cannot be read, they stay as they were.
func (p *Provider) follow(ctx context.Context, cache *apiserver.Cache) error {
	if _, err := cache.State(); err != nil {
		return fmt.Errorf("read the APIExportEndpointSlice %s: %w", p.sliceName, err)
	}
	found := cache.Get(object.Key{Name: p.sliceName})
	if found == nil {
		return fmt.Errorf("the APIExportEndpointSlice %s does not exist in %s; create it", p.sliceName, p.home.URL)
	}
	var slice apisv1alpha1.APIExportEndpointSlice
	if err := found.Into(&slice); err != nil {
		return fmt.Errorf("read the APIExportEndpointSlice %s: %w", p.sliceName, err)
	}
	p.noteValidity(ctx, &slice)
	exportErr := p.followExport(ctx, slice.Spec.APIExport)
	return errors.Join(exportErr, p.followEndpoints(ctx, slice.Status.APIExportEndpoints))
}

// noteValidity goes by the slice's conditions, since one that is invalid otherwise looks like one without tenants.
func (p *Provider) noteValidity(ctx context.Context, slice *apisv1alpha1.APIExportEndpointSlice) {
	var invalid error
	for _, c := range slice.Status.Conditions {
		if c.Status == corev1.ConditionFalse && strings.HasSuffix(string(c.Type), "Valid") {
			invalid = conditions.Because(v1alpha1.ReasonSliceInvalid,
				fmt.Errorf("the APIExportEndpointSlice %s has %s=False: %s: %s", p.sliceName, c.Type, c.Reason, c.Message))
		}
	}
	if invalid != nil && !failure.Same(invalid, p.invalid) {
		logr.FromContextOrDiscard(ctx).Info("The endpoint slice is not valid", "cause", invalid.Error())
	}
	reach := &Reach{Partition: slice.Spec.Partition}
	for _, listed := range slice.Status.APIExportEndpoints {
		reach.URLs = append(reach.URLs, listed.URL)
	}
	slices.Sort(reach.URLs)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.invalid, p.reach = invalid, reach
}

// Reach is what a slice lists. kcp can leave shards in it that are outside its partition.
type Reach struct {
	Partition string
	URLs      []string
}

// Reach returns that of the slice as it was last read.
func (p *Provider) Reach() (_ Reach, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return ptr.Deref(p.reach, Reach{}), p.reach != nil
}

func (p *Provider) followEndpoints(ctx context.Context, listed []apisv1alpha1.APIExportEndpoint) error {
	var errs []error
	endpoints := map[string]*endpoint{}
	for _, item := range listed {
		item.URL = p.Remaps.apply(item.URL)
		if known := cmp.Or(endpoints[item.URL], p.endpoints[item.URL]); known != nil {
			endpoints[item.URL] = known
		} else if server, err := p.server(item.URL, endpointSettings); err != nil {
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
	if p.export == nil || p.export.server.URL != url || p.export.name != reference.Name {
		server, err := p.server(url, apiserver.Settings{})
		if err != nil {
			return err
		}
		next, err := openExport(ctx, server, reference.Name, p.handler())
		if err != nil {
			return err
		}
		p.replaceExport(next)
	}
	return p.export.state()
}

// replaceExport stops the watches on the present export. If next is nil, as at
// shutdown, children that are still draining go on reading its last state.
func (p *Provider) replaceExport(next *export) {
	if p.export != nil {
		p.export.close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.export = cmp.Or(next, p.export)
}

func (p *Provider) announce(ctx context.Context, err error) {
	p.mu.Lock()
	before := p.err
	p.err = err

	p.mu.Unlock()

	switch log := logr.FromContextOrDiscard(ctx); {
	case err == nil && before != nil:
		log.Info("Connected to kcp", "export", p.export.name)
	case err != nil && !failure.Same(err, before) && !errors.Is(err, failure.ErrFilling):
		log.Info("Waiting for kcp", "cause", err.Error())
	}
	p.Notify()
}

// Ready says why kcp is not usable now. It does not block.
func (p *Provider) Ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.err, p.invalid)
}

func (p *Provider) awaitExport(ctx context.Context) (*export, error) {
	select {
	case <-p.answered:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.export, unavailable(p.err)
}

// Endpoints implements [tenancy.Tenancy] with those that the slice last listed.
func (p *Provider) Endpoints(string) (all []tenancy.Endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, url := range slices.Sorted(maps.Keys(p.endpoints)) {
		all = append(all, p.endpoints[url])
	}
	return all
}

// Unseen implements [tenancy.Tenancy]. No workspace has an endpoint of its own.
func (*Provider) Unseen(string) sets.Set[string] { return nil }

var endpointSettings = apiserver.Settings{Tenants: Workspaces{}, Index: record.Terms}
