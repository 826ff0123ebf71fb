package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Create is [Server.Create] with the result stored in the cache.
func (c *Cache) Create(ctx context.Context, key Key, object any) (*Object, error) {
	created, err := c.server.Create(ctx, c.query.Resource, key, object)
	if c.server.dryRun != nil {
		return created, err
	}
	return c.keep(created, err)
}

// Patch is [Server.Patch] with the result stored in the cache. After a conflict
// the cache holds the newer version, so a retry need not wait for the watch.
func (c *Cache) Patch(ctx context.Context, object *Object, change Change) (*Object, error) {
	patched, err := c.server.Patch(ctx, c.query.Resource, object, change)
	if apierrors.IsConflict(err) {
		if cached := c.Get(object.Key); cached != nil && cached.Version == object.Version {
			_, _ = c.Fetch(ctx, object.Key) // If this fails, the watch brings the news.
		}
	}
	if change.DryRun || c.server.dryRun != nil {
		return patched, err
	}
	return c.keep(patched, err)
}

// Fetch reads an object in full from the server, and stores it in the cache.
func (c *Cache) Fetch(ctx context.Context, key Key) (*Object, error) {
	return c.keep(c.server.Get(ctx, c.query.Resource, key))
}

// Whole returns a cached object with its body, which for a Secret takes a request.
func (c *Cache) Whole(ctx context.Context, object *Object) (*Object, error) {
	if !object.Partial {
		return object, nil
	}
	return c.Fetch(ctx, object.Key)
}

// Select lists by label on the server, and stores the result in the cache.
func (c *Cache) Select(ctx context.Context, selector string) ([]*Object, error) {
	query := c.query
	query.Labels = selector
	objects, _, err := c.server.List(ctx, query, c.Type().Kind)
	for _, object := range objects {
		c.remember(object)
	}
	return objects, err
}

// Horizon asks the server how far the cache has to get to be current as of now.
func (c *Cache) Horizon(ctx context.Context) (*Horizon, error) {
	version, err := c.server.latestVersion(ctx, c.query)
	if err != nil {
		return nil, err
	}
	return &Horizon{cache: c, version: version}, nil
}

func (c *Cache) keep(object *Object, err error) (*Object, error) {
	if err == nil {
		c.remember(object)
	}
	return object, err
}
