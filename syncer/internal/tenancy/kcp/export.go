package kcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apisv1alpha2 "github.com/kcp-dev/sdk/apis/apis/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// An export is the APIExport, and the schemas in its workspace.
type export struct {
	name   string
	server *apiserver.Server
	// exports holds only this export, and schemas only metadata.
	exports, schemas *apiserver.Cache
	close            func()

	// decoded spares each definition its own decoding of every version.
	decoded atomic.Pointer[decodedExport]
	// wishes has a key for each [wish] that waits.
	wishes sync.Map
}

// A decodedExport is shared, and must not be modified.
type decodedExport struct {
	*object.Object
	content document
}

// openExport uses v1alpha2 where kcp has it, because a write through v1alpha1
// drops some of the fields that only v1alpha2 knows.
func openExport(ctx context.Context, server *apiserver.Server, name string, tell apiserver.Handler) (*export, error) {
	resource := apisv1alpha2.SchemeGroupVersion.WithResource("apiexports")
	if _, err := server.Discover(ctx, resource); apierrors.IsNotFound(err) {
		resource.Version = apisv1alpha1.SchemeGroupVersion.Version
	} else if err != nil {
		return nil, fmt.Errorf("reach the workspace of the APIExport %s: %w", name, err)
	}
	exports, releaseExports := server.Watch(apiserver.Query{Resource: resource, Name: name}, tell)
	stored, releaseSchemas := server.Watch(apiserver.Query{Resource: schemas, MetadataOnly: true}, tell)
	release := func() { releaseExports(); releaseSchemas() }
	return &export{name: name, server: server, exports: exports, schemas: stored, close: release}, nil
}

// current returns the export as last seen.
func (e *export) current() (*decodedExport, error) {
	found, last := e.exports.Get(object.Key{Name: e.name}), e.decoded.Load()
	if found == nil {
		return nil, unavailable(fmt.Errorf("the APIExport %s does not exist in %s; create it", e.name, e.server.URL))
	}
	if last == nil || last.Object != found {
		last = &decodedExport{found, found.Content()}
		e.decoded.Store(last)
	}
	return last, nil
}

func (e *export) state() error {
	for _, cache := range []*apiserver.Cache{e.exports, e.schemas} {
		if _, err := cache.State(); err != nil {
			return fmt.Errorf("read the APIExport %s: %w", e.name, err)
		}
	}
	_, err := e.current()
	return err
}

func unavailable(err error) error { return conditions.Because(v1alpha1.ReasonKCPUnavailable, err) }

func (p *Provider) read(ctx context.Context) (*export, document, error) {
	e, err := p.awaitExport(ctx)
	if err != nil {
		return nil, nil, err
	}
	current, err := e.current()
	if err != nil {
		return nil, nil, err
	}
	return e, current.content, nil
}

// Served implements [tenancy.Tenancy].
func (p *Provider) Served(ctx context.Context, resource schema.GroupResource) (tenancy.Served, error) {
	e, content, err := p.read(ctx)
	if err != nil {
		return tenancy.Served{}, err
	}
	name := content.schemaFor(resource)
	served := tenancy.Served{Revision: name, TenancyID: text(content["metadata"], "uid")}
	served.Identity = text(content["status"], "identityHash")
	p.mu.Lock()
	served.Outage = p.invalid
	p.mu.Unlock()
	served.Warnings = omissions(e.schemas.Get(object.Key{Name: name}))
	served.Load = func(ctx context.Context, name string) (*object.CRD, error) {
		stored, err := e.server.Get(ctx, schemas, object.Key{Name: name})
		switch {
		case failure.IsGone(err, name):
			return nil, nil
		case err != nil:
			return nil, unavailable(fmt.Errorf("read the APIResourceSchema %s: %w", name, err))
		}
		return crdOf(stored)
	}
	// kcp lets no new tenant bind while any entry lacks its schema.
	exists := func(name string) bool { return e.schemas.Get(object.Key{Name: name}) != nil }
	if missing := slices.DeleteFunc(content.schemas(), exists); len(missing) > 0 {
		served.Fault = conditions.Because(v1alpha1.ReasonSchemaMissing, fmt.Errorf(
			"the APIExport lists %s, but there is no such APIResourceSchema; create it or remove the entry",
			strings.Join(missing, ", ")))
	}
	return served, nil
}

// Resources returns every resource that the agent can reach in workspaces,
// and those that have a schema which was created for a definition.
func (p *Provider) Resources(ctx context.Context, definition string) (reachable, its []schema.GroupResource, _ error) {
	e, content, err := p.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range content.schemas() {
		reachable = append(reachable, plan.ResourceOf(name))
	}
	for _, claim := range content.list("permissionClaims") {
		reachable = append(reachable, claimOf(claim).GroupResource)
	}
	for _, stored := range e.schemas.All() {
		if stored.Annotation(definitionAnnotation) == definition {
			its = append(its, plan.ResourceOf(stored.Name))
		}
	}
	return reachable, its, nil
}
