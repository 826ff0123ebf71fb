package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Env is one child's access to one cluster. It is safe for concurrent use, and ends with the child.
type Env struct {
	child   *child
	cluster *cluster
	mapper  meta.RESTMapper
	live    client.Client
	cached  client.Client
}

func newEnv(c *child, server *cluster) (env Env, err error) {
	env = Env{child: c, cluster: server}
	if env.mapper, err = server.currentMapper(); err != nil {
		return env, err
	}
	options, caching := c.family.clientOptions, client.CacheOptions{Unstructured: true}
	if options.Cache != nil {
		caching.DisableFor = options.Cache.DisableFor
	}
	options.Scheme, options.Mapper, options.HTTPClient, options.Cache = c.family.pool.scheme, env.mapper, server.http, nil
	if env.live, err = client.New(server.config, options); err != nil {
		return env, err
	}
	caching.Reader, options.Cache = cachedReader{env}, &caching
	env.cached, err = client.New(server.config, options)
	return env, err
}

// Client reads from the informers that wake the child, unstructured objects
// included. The first read of a kind that the child does not watch, or of one in
// another form, starts an informer. During [Build], reads go to the server.
func (e Env) Client() client.Client { return e.cached }

// APIReader reads from the server.
func (e Env) APIReader() client.Reader { return e.live }

// Connect gives the child another cluster, or the same one with other
// credentials. Call it during [Build], and pass the result to [Watch.In].
//
// Children share the informers of equal configs. A config that has a Transport,
// WrapTransport, Dial or Proxy equals only itself. A changed config replaces the
// child, whatever its fingerprint. A lease.Manager fences the cluster's writes.
func (e Env) Connect(config *rest.Config) (Env, error) {
	if config == nil || e.child.holdings.wasOpened() {
		return Env{}, errors.New("controller: Connect needs a config, and must be called while the Spec is built")
	}
	server, err := e.child.family.pool.connect(config)
	if err != nil {
		return Env{}, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	e.child.noteCluster(server.id)
	return newEnv(e.child, server)
}

// Watch adds a watch to the running child, and blocks until its cache is filled.
// It does nothing if the child has a watch of that name, so a reconciler can call
// it each time. A successor does not inherit the watch.
func (e Env) Watch(ctx context.Context, name string, watch Watch) error {
	return e.child.addWatch(ctx, name, watch, e)
}

func (e Env) target(object client.Object) (target, error) {
	gvk, err := apiutil.GVKForObject(object, e.live.Scheme())
	if err != nil {
		return target{}, err
	}
	form := reflect.TypeOf(object)
	// The informer keeps its example, which must not be the caller's own object.
	example := reflect.New(form.Elem()).Interface().(client.Object)
	example.GetObjectKind().SetGroupVersionKind(gvk)
	return target{kind: kind{e.cluster.id, gvk, form}, server: e.cluster, mapper: e.mapper, example: example}, nil
}

// cachedReader sends each read to the informer of its kind.
type cachedReader struct{ env Env }

func (r cachedReader) Get(
	ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption,
) error {
	reader, err := r.readerOf(ctx, obj)
	if err != nil {
		return err
	}
	return reader.Get(ctx, key, obj, opts...)
}

func (r cachedReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	item, err := itemOf(list, r.env.live.Scheme())
	if err != nil {
		return err
	}
	reader, err := r.readerOf(ctx, item)
	if err != nil {
		return err
	}
	return reader.List(ctx, list, opts...)
}

func (r cachedReader) readerOf(ctx context.Context, object client.Object) (client.Reader, error) {
	holdings := &r.env.child.holdings
	if !holdings.wasOpened() { // A child that is only built is never closed, so it must hold nothing.
		return r.env.live, nil
	}
	t, err := r.env.target(object)
	if err != nil {
		return nil, err
	}
	informer, err := holdings.await(ctx, t)
	if err != nil {
		return nil, err
	}
	return informer.cache, nil
}

// itemOf returns an empty object of the kind and form that a list holds.
func itemOf(list client.ObjectList, scheme *runtime.Scheme) (client.Object, error) {
	gvk, err := apiutil.GVKForObject(list, scheme)
	if err != nil {
		return nil, err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")

	var item runtime.Object
	switch list.(type) {
	case *unstructured.UnstructuredList:
		item = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadataList:
		item = &metav1.PartialObjectMetadata{}
	default:
		if item, err = scheme.New(gvk); err != nil {
			return nil, err
		}
	}
	item.GetObjectKind().SetGroupVersionKind(gvk)
	object, ok := item.(client.Object)
	if !ok {
		return nil, fmt.Errorf("%s has no metadata", gvk.Kind)
	}
	return object, nil
}
