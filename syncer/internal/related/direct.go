package related

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// direct reaches a resource without a cache.
type direct struct {
	view     *view.View
	resource view.Resource
}

func reach(v *view.View, resource view.Resource) direct { return direct{v, resource} }

// get returns nil for an object that is not found.
func (d direct) get(ctx context.Context, ref link.Ref) (*kube.Object, error) {
	key := d.view.Key(d.resource.Side, ref.Namespace, ref.Name)
	object, err := d.view.Server(d.resource.Side).Get(ctx, d.resource.GroupVersionResource, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	return object, nil
}

// Patch writes metadata, and hides what the server says in case the object is a Secret.
func (d direct) Patch(ctx context.Context, object *kube.Object, change kube.Change) (*kube.Object, error) {
	patched, err := d.view.Server(d.resource.Side).Patch(ctx, d.resource.GroupVersionResource, object, change)
	return patched, copier.Redact(err)
}

func (d direct) delete(ctx context.Context, object *kube.Object) error {
	if link.Paused(object) {
		return copier.ErrPaused
	}
	err := d.view.Server(d.resource.Side).Delete(ctx, d.resource.GroupVersionResource, object, metav1.DeletePropagationBackground)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", object.Key, copier.Redact(err))
	}
	return nil
}
