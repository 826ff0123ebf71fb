package controller

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// A kind is what one informer watches.
type kind struct {
	cluster clusterID
	gvk     schema.GroupVersionKind
	form    reflect.Type // typed, unstructured or metadata only
}

// A target is a kind, with what it takes to watch it.
type target struct {
	kind

	server  *cluster
	mapper  meta.RESTMapper
	example client.Object
}

// checkServed may ask the server.
func (t target) checkServed() error {
	_, err := t.mapper.RESTMapping(t.gvk.GroupKind(), t.gvk.Version)
	if meta.IsNoMatchError(err) {
		return notServedError{t.gvk}
	}
	if err != nil {
		return fmt.Errorf("look up %s: %w", t.gvk.Kind, err)
	}
	return nil
}

// A pool runs one informer for each kind that has a user.
type pool struct {
	home    *cluster
	scheme  *runtime.Scheme
	log     logr.Logger
	options cache.Options
	indexes []Index
	fenced  func(*rest.Config) *rest.Config

	// mu guards the map, and the users of every informer. It is not held during a request.
	mu        sync.Mutex
	informers map[kind]*informer
}

func newPool(mgr manager.Manager, options cache.Options, indexes []Index) (*pool, error) {
	p := &pool{
		home: &cluster{config: mgr.GetConfig(), http: mgr.GetHTTPClient()}, scheme: mgr.GetScheme(), log: mgr.GetLogger(),
		options: options, indexes: indexes, fenced: rest.CopyConfig, informers: map[kind]*informer{},
	}
	if fencing, ok := mgr.(interface {
		Fenced(*rest.Config) *rest.Config
	}); ok {
		p.fenced = fencing.Fenced
	}
	for i, index := range indexes {
		if index.Field == "" || index.Extract == nil {
			return nil, fmt.Errorf("controller: Options.Indexes[%d] needs a Field and an Extract", i)
		}
		if index.Object == nil {
			continue
		}
		if _, err := apiutil.GVKForObject(index.Object, p.scheme); err != nil {
			return nil, fmt.Errorf("controller: Options.Indexes[%d].Object: %w", i, err)
		}
	}
	return p, nil
}

// connect returns the cluster of a config. The pool remembers it only through its informers.
func (p *pool) connect(config *rest.Config) (*cluster, error) {
	id, err := identify(config)
	if err != nil {
		return nil, err
	}
	if known := p.clusterOf(id); known != nil {
		return known, nil
	}
	c := &cluster{id: id, config: p.fenced(config)}
	c.http, err = rest.HTTPClientFor(c.config)
	return c, err
}

func (p *pool) clusterOf(id clusterID) *cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	for kind, informer := range p.informers {
		if kind.cluster == id {
			return informer.server
		}
	}
	return nil
}

// acquire adds a user to a kind's informer, and starts it for the first. It does not wait for the list.
func (p *pool) acquire(t target, user *holdings) (*informer, error) {
	if err := t.checkServed(); err != nil {
		return nil, err
	}
	if shared := p.join(t.kind, user, nil); shared != nil {
		return shared, nil
	}
	fresh, err := newInformer(p, t)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", t.gvk.Kind, err)
	}
	return p.join(t.kind, user, fresh), nil
}

// join adds a user to a kind's informer. If there is none, fresh takes the place, unless it is nil.
func (p *pool) join(k kind, user *holdings, fresh *informer) *informer {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := p.informers[k]
	if i == nil {
		if i = fresh; i == nil {
			return nil
		}
		p.informers[k] = i
		i.start()
	}
	i.users[user]++
	return i
}

// release undoes one acquire.
func (p *pool) release(i *informer, user *holdings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i.users[user]--
	if i.users[user] == 0 {
		delete(i.users, user)
	}
	if len(i.users) == 0 {
		p.remove(i, context.Canceled)
	}
}

// evict stops an informer whose kind has gone. It would retry for ever, and
// the kind may come back with another scope or plural.
func (p *pool) evict(i *informer) {
	i.server.forgetKinds() // Before anyone can build a child that would find no informer.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(i, notServedError{i.gvk})
}

// remove needs the lock.
func (p *pool) remove(i *informer, cause error) {
	if p.informers[i.kind] == i {
		delete(p.informers, i.kind)
	}
	i.stop(cause)
}

// notify tells an informer's users that its trouble has changed.
func (p *pool) notify(i *informer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for user := range i.users {
		user.onTrouble(i)
	}
}
