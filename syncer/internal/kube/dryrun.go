package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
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
func (d *DryRun) note(ctx context.Context, verb string, resource schema.GroupVersionResource, key Key, paths ...string) {
	identity := fmt.Sprint(verb, resource, key, paths)
	if _, repeated := d.seen.Get(identity); !repeated {
		d.seen.Add(identity, nil)
		logr.FromContextOrDiscard(ctx).Info("Dry run: would "+verb, "resource", resource.GroupResource().String(), "target", key.String(),
			"fields", Shorten(strings.Join(paths, " "), MessageLimit), "total", d.total.Add(1))
	}
}

func (d *DryRun) create(ctx context.Context, resource schema.GroupVersionResource, key Key, body []byte) (*Object, error) {
	created, err := Parse(string(body), false)
	if err == nil {
		created.Cluster = key.Cluster
		d.note(ctx, "create", resource, created.Key)
	}
	return created, err
}

func (d *DryRun) patch(ctx context.Context, resource schema.GroupVersionResource, object *Object, change Change) (*Object, error) {
	encoded, err := json.Marshal(change.Operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	text, err := patch.Apply([]byte(object.JSON))
	if err != nil {
		return nil, err
	}
	patched, err := Parse(string(text), false)
	if err != nil {
		return nil, err
	}
	patched.Cluster, patched.Partial = object.Cluster, object.Partial
	if !change.DryRun {
		var paths []string
		for _, operation := range change.Operations {
			paths = append(paths, operation.Path)
		}
		d.note(ctx, "patch", resource, object.Key, paths...)
	}
	return patched, nil
}
