package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Create is [Server.Create] with the result stored in the cache.
func (c *Cache) Create(ctx context.Context, key object.Key, content any) (*object.Object, error) {
	created, err := c.Server.Create(ctx, c.query.Resource, key, content)
	if err == nil && c.Server.settings.DryRun == nil {
		c.remember(created)
	}
	return created, err
}

// Patch is [Server.Patch] with the result stored in the cache. If it fails, it returns the object as given.
func (c *Cache) Patch(ctx context.Context, obj *object.Object, change object.Change) (*object.Object, error) {
	patched, err := c.Server.Patch(ctx, c.query.Resource, obj, change)
	if err != nil {
		return obj, c.refreshOnConflict(ctx, obj, err)
	}
	if !change.Empty() && !change.DryRun && c.Server.settings.DryRun == nil {
		c.remember(patched)
	}
	return patched, nil
}

// Delete is [Server.Delete]. The object stays in the cache until the watch reports what became of it.
func (c *Cache) Delete(ctx context.Context, obj *object.Object, policy metav1.DeletionPropagation) error {
	return c.refreshOnConflict(ctx, obj, c.Server.Delete(ctx, c.query.Resource, obj, policy))
}

// refreshOnConflict stores the newer version, so that a retry need not wait for the watch. It returns err.
func (c *Cache) refreshOnConflict(ctx context.Context, obj *object.Object, err error) error {
	if cached := c.Get(obj.Key); apierrors.IsConflict(err) && cached != nil && cached.Version == obj.Version {
		_, _ = c.Fetch(ctx, obj.Key) // If this fails, the watch still delivers it.
	}
	return err
}

// Fetch reads an object in full from the server, and stores it in the cache.
func (c *Cache) Fetch(ctx context.Context, key object.Key) (*object.Object, error) {
	live, err := c.Server.Get(ctx, c.query.Resource, key)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	c.remember(live)
	return live, nil
}

// Confirm fails with [failure.ErrStale] unless a cached object is whole, and the newest version on its server.
func (c *Cache) Confirm(ctx context.Context, obj *object.Object) error {
	live, err := c.Fetch(ctx, obj.Key)
	if apierrors.IsNotFound(err) || err == nil && (live.Version != obj.Version || !sameContent(live, obj)) {
		return failure.ErrStale
	}
	return err
}

// ConfirmFate is like [Cache.Confirm], but asks only that the object has not been deleted since.
func (c *Cache) ConfirmFate(ctx context.Context, obj *object.Object) error {
	live, err := c.Fetch(ctx, obj.Key)
	if apierrors.IsNotFound(err) || err == nil && (live.UID != obj.UID || live.Terminating() != obj.Terminating()) {
		return failure.ErrStale
	}
	return err
}

// Managers reads who has written which fields of that version of a cached object.
func (c *Cache) Managers(ctx context.Context, obj *object.Object) ([]metav1.ManagedFieldsEntry, error) {
	var live metav1.PartialObjectMetadata
	text, err := c.Server.send(ctx, c.Server.collection(http.MethodGet, c.query.Resource, obj.Key).Name(obj.Name))
	if err == nil {
		err = json.Unmarshal(text, &live)
	}
	if err == nil && live.ResourceVersion != obj.Version {
		err = failure.ErrStale
	}
	return live.ManagedFields, err
}

// WithBody returns that version of a cached object in full, which for a Secret takes a request.
func (c *Cache) WithBody(ctx context.Context, obj *object.Object) (*object.Object, error) {
	if !obj.Partial {
		return obj, nil
	}
	live, err := c.Fetch(ctx, obj.Key)
	if err == nil && live.Version != obj.Version {
		return nil, failure.ErrStale
	}
	return live, err
}

// Search lists by label on the server, and stores the result in the cache.
func (c *Cache) Search(ctx context.Context, selector string) error {
	query := c.query
	query.Labels = selector
	found, _, err := c.Server.List(ctx, query, c.Type().Kind)
	for _, obj := range found {
		c.remember(obj)
	}
	return err
}

// Refresh lists one namespace on the server, and stores what the watch has yet to deliver.
func (c *Cache) Refresh(ctx context.Context, tenant, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout) // A worker waits, however many pages a server sends.
	defer cancel()
	query := c.query
	query.Tenant, query.Namespace = tenant, namespace
	_, err := c.Server.each(ctx, query, c.Type().Kind, func(obj *object.Object) error {
		c.remember(c.thin(obj))
		return nil
	})
	return err
}

// A Horizon tells whether a cache has seen every write that was finished when
// the horizon was made, such as the last ones of another leader. Until then,
// decisions that depend on those writes must ask the server.
type Horizon struct {
	cache    *Cache
	versions map[*strand]string
}

// Horizon asks the server how far the cache has to get to be current as of now.
func (c *Cache) Horizon(ctx context.Context) (Horizon, error) {
	c.mu.Lock()
	strands := c.strands
	c.mu.Unlock()

	horizon, failures := Horizon{c, map[*strand]string{}}, []error{}
	for _, s := range strands {
		var answer metav1.PartialObjectMetadataList
		query := s.query
		query.MetadataOnly = true
		request := c.Server.query(query, "PartialObjectMetadataList").Param("limit", "1")
		if err := c.Server.read(ctx, request, &answer); err != nil {
			failures = append(failures, err)
		}
		horizon.versions[s] = answer.ResourceVersion // Without one, the horizon is never passed.
	}
	if len(failures) == len(strands) {
		return Horizon{}, fmt.Errorf("list %s: %w", c.query.Resource.GroupResource(), failures[0])
	}
	return horizon, nil
}

// Passed reports whether the cache is known to have caught up. Any event on
// the resource proves it, so this is false for long only while nothing happens, or the watch is broken.
func (h Horizon) Passed() bool {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	for s, version := range h.versions {
		if order, err := resourceversion.CompareResourceVersion(s.seen, version); err != nil || order < 0 || s.broken {
			return false
		}
	}
	return true
}
