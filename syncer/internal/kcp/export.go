package kcp

import (
	"context"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// Schemas is the resource of APIResourceSchemas.
var Schemas = apisv1alpha1.SchemeGroupVersion.WithResource("apiresourceschemas")

// Export is the APIExport, and the schemas in its workspace.
type Export struct {
	Name   string
	Server *kube.Server
	// Exports holds only this export, and Schemas only metadata.
	Exports, Schemas *kube.Cache

	releases [2]func()
}

// openExport uses v1alpha2 where kcp has it, because a write through v1alpha1
// drops some of the fields that only v1alpha2 knows.
func openExport(ctx context.Context, server *kube.Server, name string, handler kube.Handler) (*Export, error) {
	exports := apisv1alpha1.SchemeGroupVersion.WithResource("apiexports")
	newer := exports
	newer.Version = "v1alpha2"
	if _, err := server.Discover(ctx, newer); err == nil {
		exports = newer
	} else if !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reach the workspace of the APIExport %s: %w", name, err)
	}

	export := &Export{Name: name, Server: server}
	export.Exports, export.releases[0] = server.Watch(kube.Query{Resource: exports, Name: name}, handler)
	export.Schemas, export.releases[1] = server.Watch(kube.Query{Resource: Schemas, MetadataOnly: true}, handler)
	return export, nil
}

// Object returns the export as last seen.
func (e *Export) Object() (*kube.Object, error) {
	object := e.Exports.Get(kube.Key{Name: e.Name})
	if object == nil {
		return nil, fmt.Errorf("the APIExport %s does not exist in %s; create it", e.Name, e.Server.URL)
	}
	return object, nil
}

func (e *Export) state() error {
	for _, cache := range []*kube.Cache{e.Exports, e.Schemas} {
		if _, err := cache.State(); err != nil {
			return fmt.Errorf("read the APIExport %s: %w", e.Name, err)
		}
	}
	_, err := e.Object()
	return err
}

func (e *Export) close() {
	if e != nil {
		for _, release := range e.releases {
			release()
		}
	}
}
