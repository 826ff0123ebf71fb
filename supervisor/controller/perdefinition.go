package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/syncvisor/syncvisor/supervisor"
)

// Build turns a definition into a controller, or says why there can be none; see
// [supervisor.Permanent]. It runs on standbys too, and again whenever the
// definition is checked, so it must not write or start anything.
type Build[D client.Object] func(ctx context.Context, definition D, env Env) (Spec, error)

// Options are the optional settings of [PerDefinitionWithOptions].
type Options[D client.Object] struct {
	// Name begins each child's name in logs and metrics, and the definition's
	// key follows it. The default is the definitions' kind in lower case.
	Name string

	// Cache configures the children's informers, which are not the manager's.
	// Its Scheme, Mapper and HTTPClient are ignored.
	Cache cache.Options

	// Client configures the children's clients. Its Scheme, Mapper and HTTPClient
	// are ignored, and of its Cache only DisableFor counts.
	Client client.Options

	// Indexes are the fields that children can list by.
	Indexes []Index

	// Finalizer is as in [supervisor.Options]. Its Client defaults to the manager's.
	Finalizer *supervisor.Finalizer[D]

	// The rest are as in [supervisor.Options].
	Suspended              func(definition D) bool
	LastValid              func(definition D) (D, bool)
	Observe                func(key client.ObjectKey, event supervisor.Event)
	DrainTimeout           time.Duration
	MinBackoff, MaxBackoff time.Duration
}

// lastValid sees to it that a stored revision has the definition's identity, by which its keys are kept.
func (o Options[D]) lastValid(definition D) (stored D, found bool) {
	if o.LastValid == nil {
		return stored, false
	}
	if stored, found = o.LastValid(definition); found {
		stored = stored.DeepCopyObject().(D)
		stored.SetNamespace(definition.GetNamespace())
		stored.SetName(definition.GetName())
		stored.SetUID(definition.GetUID())
	}
	return stored, found
}

// Index is a field for client.MatchingFields. It belongs to no one definition,
// because an informer is shared and cannot lose an index.
type Index struct {
	// Object gives the kind and the form to index. Nil stands for all.
	Object  client.Object
	Field   string
	Extract client.IndexerFunc
}

// PerDefinition has a manager run one controller for each object of definition's kind.
// The supervisor that it returns has already been added to the manager.
func PerDefinition[D client.Object](
	mgr manager.Manager, definition D, build Build[D],
) (*supervisor.Supervisor[D, supervisor.Child], error) {
	return PerDefinitionWithOptions(mgr, definition, build, Options[D]{})
}

// PerDefinitionWithOptions is [PerDefinition] with options.
func PerDefinitionWithOptions[D client.Object](
	mgr manager.Manager, definition D, build Build[D], options Options[D],
) (*supervisor.Supervisor[D, supervisor.Child], error) {
	if build == nil {
		return nil, errors.New("controller: a build function is required")
	}
	gvk, err := apiutil.GVKForObject(definition, mgr.GetScheme())
	if err != nil {
		return nil, fmt.Errorf("find the definitions' kind: %w", err)
	}
	definitions, err := mgr.GetCache().GetInformer(context.Background(), definition, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watch the definitions of kind %s: %w", gvk.Kind, err)
	}
	informers, err := newPool(mgr, options.Cache, options.Indexes)
	if err != nil {
		return nil, err
	}
	f := &family{
		name: cmp.Or(options.Name, strings.ToLower(gvk.Kind)), manager: mgr, pool: informers,
		clientOptions: options.Client, drainTimeout: cmp.Or(options.DrainTimeout, supervisor.DefaultDrainTimeout),
		lineages: map[client.ObjectKey]*lineage{},
	}
	if options.Finalizer != nil && options.Finalizer.Client == nil {
		options.Finalizer = new(*options.Finalizer)
		options.Finalizer.Client = mgr.GetClient()
	}

	children, err := supervisor.New(supervisor.Options[D, supervisor.Child]{
		Definitions: definitions,
		Validate: func(ctx context.Context, definition D) (supervisor.Child, error) {
			return f.newChild(definition, func(env Env) (Spec, error) {
				return build(ctx, definition.DeepCopyObject().(D), env)
			})
		},
		Observe: func(key client.ObjectKey, event supervisor.Event) {
			if event.Type == supervisor.Forgotten {
				f.forget(key)
			}
			if options.Observe != nil {
				options.Observe(key, event)
			}
		},
		Elected:      mgr.Elected(),
		Finalizer:    options.Finalizer,
		Suspended:    options.Suspended,
		LastValid:    options.lastValid,
		DrainTimeout: options.DrainTimeout,
		MinBackoff:   options.MinBackoff,
		MaxBackoff:   options.MaxBackoff,
	})
	if err != nil {
		return nil, err
	}
	f.recheck = children.Recheck
	return children, mgr.Add(everywhere(func(ctx context.Context) error {
		defer f.forgetAll()
		return children.Start(logr.NewContext(ctx, mgr.GetLogger().WithName(f.name)))
	}))
}

// everywhere is a runnable that standbys run too.
type everywhere func(ctx context.Context) error

func (run everywhere) Start(ctx context.Context) error { return run(ctx) }
func (everywhere) NeedLeaderElection() bool            { return false }
