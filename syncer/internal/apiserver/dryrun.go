package apiserver

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// DryRun makes servers log their writes instead of sending them, and answer as if they had worked.
type DryRun struct {
	seen  *lru.Cache
	total atomic.Int64
}

// NewDryRun returns a dry run that has counted nothing.
func NewDryRun() *DryRun { return &DryRun{seen: lru.New(1 << 17)} }

// Total counts the writes that would have been made. One that comes up again counts once.
func (d *DryRun) Total() int64 { return d.total.Load() }

// note logs the paths that a write would change, and never their values.
func (d *DryRun) note(
	ctx context.Context, verb string, resource schema.GroupVersionResource, key object.Key, paths ...string,
) {
	identity := fmt.Sprint(verb, resource, key, paths)
	if _, repeated := d.seen.Get(identity); !repeated {
		d.seen.Add(identity, nil)
		logr.FromContextOrDiscard(ctx).Info("Dry run: would "+verb,
			"resource", resource.GroupResource().String(), "target", key.String(),
			"fields", failure.Shorten(strings.Join(paths, " "), failure.MessageLimit), "total", d.total.Add(1))
	}
}

func (d *DryRun) create(
	ctx context.Context, resource schema.GroupVersionResource, key object.Key, content any,
) (*object.Object, error) {
	created, err := object.Parse(string(object.Encode(content)))
	if err == nil {
		created.Tenant = key.Tenant
		d.note(ctx, "create", resource, created.Key)
	}
	return created, err
}

func (d *DryRun) patch(
	ctx context.Context, resource schema.GroupVersionResource, obj *object.Object, change object.Change,
) *object.Object {
	if !change.DryRun {
		var paths []string
		for _, operation := range change.Operations {
			paths = append(paths, operation.Path)
		}
		d.note(ctx, "patch", resource, obj.Key, paths...)
	}
	return obj.With(change)
}
