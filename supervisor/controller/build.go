package controller

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/syncvisor/syncvisor/supervisor"
)

// defaultSyncTimeout is controller-runtime's.
const defaultSyncTimeout = 2 * time.Minute

// A boundWatch is a Watch whose kind is known. A raw source has no target.
type boundWatch struct {
	Watch

	target *target
}

// newChild builds and checks the child of one revision. It acquires nothing.
func (f *family) newChild(definition client.Object, build func(Env) (Spec, error)) (supervisor.Child, error) {
	c := &child{family: f, lineage: f.lineageOf(definition), queue: newQueue(), broken: make(chan error, 1)}
	c.holdings = holdings{pool: f.pool, onTrouble: c.onTrouble}
	env, err := newEnv(c, f.pool.home)
	if err != nil {
		return nil, supervisor.Transient(err)
	}
	spec, err := build(env)
	if err != nil {
		return nil, err
	}
	if err := c.adopt(spec, env); err != nil {
		return nil, supervisor.Permanent(err)
	}
	c.fingerprint = fmt.Sprint(c.lineage.breakages.Load(), c.clusters, " ", cmp.Or(spec.Fingerprint, revision(definition)))

	for _, t := range c.targets() {
		if err := t.checkServed(); errors.As(err, new(notServedError)) {
			return nil, supervisor.Withdrawn(err)
		} else if err != nil {
			return nil, supervisor.Transient(err)
		}
	}
	// The running twin will be kept in this child's place, so its trouble is the news.
	if twin := c.lineage.currentChild(); twin != nil && twin.fingerprint == c.fingerprint {
		if err := twin.holdings.trouble(); errors.As(err, new(watchError)) {
			return nil, supervisor.Transient(err)
		}
	}
	return c, nil
}

func revision(definition client.Object) string {
	if generation := definition.GetGeneration(); generation != 0 {
		return string(definition.GetUID()) + "/" + strconv.FormatInt(generation, 10)
	}
	return string(definition.GetUID()) + "@" + definition.GetResourceVersion()
}

// adopt takes in a Spec, or says what its author got wrong.
func (c *child) adopt(spec Spec, env Env) error {
	for i, watch := range spec.Watches {
		bound, err := c.bind(watch, env)
		if err == nil && watch.primary && c.primary != nil {
			err = errors.New("there can be only one For")
		}
		if err != nil {
			return fmt.Errorf("Spec.Watches[%d]: %w", i, err)
		}
		if watch.primary {
			c.primary = bound.target
		}
		c.declared = append(c.declared, bound)
	}
	for _, watch := range c.declared {
		if watch.owned && c.primary == nil {
			return errOwnsWithoutFor
		}
	}

	c.options = c.withDefaults(spec.Options)
	if spec.Reconciler != nil {
		c.options.Reconciler = spec.Reconciler
	}
	if c.options.Reconciler == nil {
		return errors.New("Spec.Reconciler is required")
	}
	return nil
}

var errOwnsWithoutFor = errors.New("an Owns needs a For in Spec.Watches")

func (c *child) withDefaults(options controller.Options) controller.Options {
	defaults := c.family.manager.GetControllerOptions()
	if options.MaxConcurrentReconciles == 0 && c.primary != nil {
		options.MaxConcurrentReconciles = defaults.GroupKindConcurrency[c.primary.gvk.GroupKind().String()]
	}
	options.DefaultFromConfig(defaults)
	options.CacheSyncTimeout = cmp.Or(options.CacheSyncTimeout, defaultSyncTimeout)
	options.SkipNameValidation = new(true) // Successors share a name, and the check never forgets one.
	return options
}

func (c *child) bind(watch Watch, env Env) (boundWatch, error) {
	if watch.env != nil {
		env = *watch.env
	}
	switch {
	case watch.source == nil:
		return boundWatch{}, errors.New("the watch is empty")
	case env.child != c:
		return boundWatch{}, errors.New("the watch is in the Env of another child")
	case watch.raw:
		return boundWatch{Watch: watch}, nil
	case watch.object == nil:
		return boundWatch{}, errors.New("the object is nil")
	}
	t, err := env.target(watch.object)
	return boundWatch{watch, &t}, err
}

func (c *child) targets() (targets []target) {
	for _, watch := range c.declared {
		if watch.target != nil {
			targets = append(targets, *watch.target)
		}
	}
	return targets
}

// toOwner returns the handler of an Owns.
func (c *child) toOwner() handler.EventHandler {
	owner := &unstructured.Unstructured{} // It is the one form whose kind every scheme can tell.
	owner.SetGroupVersionKind(c.primary.gvk)
	return handler.EnqueueRequestForOwner(c.family.pool.scheme, c.primary.mapper, owner, handler.OnlyControllerOwner())
}
