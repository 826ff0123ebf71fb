// Package cluster is the tenancy whose tenants are plain Kubernetes clusters, each registered by a TenantCluster.
// Their servers are trusted with nothing but their own tenant's objects.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// Definitions is what a registry needs to know of them. It answers from memory.
type Definitions interface {
	Labels(name string) (_ labels.Set, exists bool)
	// Provides reports whether any definition publishes a resource, or is about to.
	Provides(resource schema.GroupResource) bool
}

// Config is what a registry works with.
type Config struct {
	Service *apiserver.Server
	// Namespace and Agent are the agent's namespace and name.
	Namespace, Agent string
	// Selects picks the registrations to serve.
	Selects     labels.Selector
	Definitions Definitions
	// Roster says which other agents run a definition.
	Roster func(definition string) split.Roster
	// Prepare adds the agent's own restrictions to a cluster's config.
	Prepare func(*rest.Config) *rest.Config
	DryRun  *apiserver.DryRun
}

// Registry follows the TenantClusters of one namespace.
type Registry struct {
	Config
	tenancy.Listeners
	// News is raised when a [Report] is likely to have changed.
	News apiserver.Signal

	registrations, secrets, stored *apiserver.Cache
	releases                       []func()
	changed                        apiserver.Signal
	answered                       chan struct{} // closed once the first lists have ended, and have been followed

	// mu guards the fields below. It is taken before a member's.
	mu        sync.Mutex
	serviceID string
	err       error
	followed  bool
	seats     map[string]*seat
	// offers is by definition.
	offers map[string]*offer
}

// A seat is one registration as it was last seen.
type seat struct {
	*Registration
	stored   *object.Object
	selector labels.Selector
	// refusal is why there is no member. It is nil too while the registration waits for its finalizer.
	refusal error
	member  *member
}

// New opens the registry's watches on the service cluster. [Registry.Start] closes them when it ends.
func New(config Config) *Registry {
	r := &Registry{
		Config: config, News: apiserver.NewSignal(), changed: apiserver.NewSignal(), answered: make(chan struct{}),
		err: failure.ErrFilling, seats: map[string]*seat{}, offers: map[string]*offer{},
	}
	watch := func(query apiserver.Query, changed func(before, after *object.Object)) *apiserver.Cache {
		cache, release := r.Service.Watch(query, apiserver.Handler{State: r.Refresh, Object: changed})
		r.releases = append(r.releases, release)
		return cache
	}
	refresh := func(_, _ *object.Object) { r.Refresh() }
	r.registrations = watch(apiserver.Query{Resource: Registrations, Namespace: r.Namespace}, refresh)
	r.secrets = watch(apiserver.Query{Resource: object.Secrets, Namespace: r.Namespace}, r.secretChanged)
	r.stored = watch(storeQuery(r.Namespace), func(_, _ *object.Object) { r.Notify() })
	return r
}

// Refresh is to be called when a definition's labels have changed, or it has gone. It does not block.
func (r *Registry) Refresh() { r.changed.Raise() }

func (r *Registry) announce() {
	r.Notify()
	r.News.Raise()
}

func (r *Registry) secretChanged(before, after *object.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.seats {
		if s.member != nil && s.secret() == cmp.Or(after, before).Key {
			s.member.changed.Raise()
		}
	}
}

// Start follows the registrations until ctx ends.
func (r *Registry) Start(ctx context.Context) error {
	for _, release := range r.releases {
		defer release()
	}
	answer := sync.OnceFunc(func() { close(r.answered) })
	for {
		var retry <-chan time.Time
		err := r.follow(ctx)
		if !errors.Is(err, failure.ErrFilling) {
			answer()
		}
		if err != nil {
			retry = time.After(time.Second)
		}
		r.mu.Lock()
		before := r.err
		r.err = err
		r.mu.Unlock()
		if err != nil && !failure.Same(err, before) && !errors.Is(err, failure.ErrFilling) {
			logr.FromContextOrDiscard(ctx).Info("Cannot follow the TenantClusters", "cause", err.Error())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.changed:
		case <-retry:
		}
	}
}

// Ready says why the registrations cannot be followed. No cluster has a part in that.
func (r *Registry) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// unlisted fails until the registrations have been followed once.
func (r *Registry) unlisted() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.followed {
		return nil
	}
	return cmp.Or(r.err, failure.ErrFilling)
}

// follow brings the members in line with the registrations. While those cannot be read, they stay as they are.
func (r *Registry) follow(ctx context.Context) (err error) {
	for _, cache := range []*apiserver.Cache{r.registrations, r.secrets, r.stored} {
		if _, err := cache.State(); err != nil {
			return fmt.Errorf("--tenant-clusters needs the TenantCluster CRD, and rights in the agent's namespace: %w", err)
		}
	}
	if r.serviceID == "" { // Only this goroutine uses it.
		if r.serviceID, err = IDOf(ctx, r.Service); err != nil {
			return fmt.Errorf("find out which cluster the service cluster is: %w", err)
		}
	}

	var all []*Registration
	seats := map[string]*seat{}
	for _, stored := range r.registrations.All() {
		s := &seat{Registration: &Registration{}, stored: stored}
		if err := stored.Into(s.Registration); err != nil {
			return fmt.Errorf("read the TenantCluster %s: %w", stored.Name, err)
		}
		s.selector, _ = s.Selector() // It is a refusal too.
		all, seats[s.Name] = append(all, s.Registration), s
	}

	r.mu.Lock()
	defer r.announce()
	defer r.mu.Unlock()
	for name, s := range seats {
		former := cmp.Or(r.seats[name], &seat{})
		s.refusal = s.Registration.refusal(all, r.serviceID)
		switch {
		case !r.Selects.Matches(labels.Set(s.Labels)):
			s.refusal = ErrNotSelected
		case s.refusal != nil:
		case !s.Reserved() && r.DryRun == nil: // A deletion would free the name of a tenant that has copies.
		case former.member != nil && former.member.connectsAs(s.Registration):
			s.member, former.member = former.member, nil
		default:
			s.member = r.startMember(ctx, s.Registration)
		}
	}
	for _, former := range r.seats {
		if former.member != nil {
			former.member.stop()
		}
	}
	r.seats, r.followed = seats, true
	r.distribute()
	return nil
}

func (r *Registration) connectsAs(other *Registration) bool {
	return r.UID == other.UID && r.Spec.ClusterID == other.Spec.ClusterID &&
		r.Spec.KubeconfigSecretRef == other.Spec.KubeconfigSecretRef && slices.Equal(r.Spec.Namespaces, other.Spec.Namespaces)
}

func (r *Registry) startMember(ctx context.Context, of *Registration) *member {
	m := &member{
		Registration: of, registry: r, serviceID: r.serviceID, changed: apiserver.NewSignal(), kinds: map[string]*kind{},
	}
	log := logr.FromContextOrDiscard(ctx).WithValues("tenant", of.Tenant())
	m.life, m.stop = context.WithCancel(logr.NewContext(ctx, log))
	go m.run()
	return m
}

// distribute gives each member the offers that it selects. It needs the lock.
func (r *Registry) distribute() {
	labelled := map[string]labels.Set{}
	maps.DeleteFunc(r.offers, func(definition string, _ *offer) bool {
		var exists bool
		labelled[definition], exists = r.Definitions.Labels(definition)
		return !exists
	})
	for _, s := range r.seats {
		selected := maps.Clone(r.offers)
		maps.DeleteFunc(selected, func(definition string, _ *offer) bool { return !s.selector.Matches(labelled[definition]) })
		if s.member != nil {
			s.member.take(selected)
		}
	}
}

// standing returns the endpoint by which a definition is synced, if any, and how the cluster's CRD stands.
func (s *seat) standing(definition string) (_ *endpoint, v verdict) {
	m := s.member
	if m == nil {
		return nil, v
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if k := m.kinds[definition]; k != nil {
		v = k.verdict
	}
	if !v.usable {
		return nil, v
	}
	return m.endpoint, v
}

// Endpoints implements [tenancy.Tenancy] with the clusters that are connected, select the definition and have its CRD.
func (r *Registry) Endpoints(definition string) (all []tenancy.Endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.seats {
		if e, _ := s.standing(definition); e != nil {
			all = append(all, e)
		}
	}
	return all
}

// Unseen implements [tenancy.Tenancy].
func (r *Registry) Unseen(definition string) sets.Set[string] {
	r.mu.Lock()
	defer r.mu.Unlock()
	unseen := sets.New[string]()
	labelled, _ := r.Definitions.Labels(definition)
	for _, s := range r.seats {
		_, invalid := s.Selector()
		wanted := !s.Leaving() && !errors.Is(s.refusal, ErrNotSelected) && (invalid != nil || s.selector.Matches(labelled))
		if e, v := s.standing(definition); wanted && e == nil && !v.absent {
			unseen.Insert(s.Tenant())
		}
	}
	return unseen
}

// LabelsOf returns those of a tenant's registration, whether or not it is selected.
func (r *Registry) LabelsOf(tenant string) (_ labels.Set, registered bool) {
	name, isCluster := strings.CutPrefix(tenant, object.ClusterPrefix)
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.seats[name]; isCluster && s != nil {
		return s.Labels, true
	}
	return nil, false
}

// Confusable returns two tenants of which one's name, with some text, can make the other's. They are empty if none can.
func (r *Registry) Confusable() (shorter, longer string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.seats)) {
		for stem := name; strings.Contains(stem, "-"); {
			if stem = stem[:strings.LastIndex(stem, "-")]; r.seats[stem] != nil {
				return object.ClusterPrefix + stem, object.ClusterPrefix + name
			}
		}
	}
	return "", ""
}
