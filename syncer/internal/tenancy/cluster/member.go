package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// retryBackoff spaces the attempts at whatever is wrong with a cluster, since no watch reports its cure.
var retryBackoff = apiserver.Backoff(100*time.Millisecond, 8*time.Second)

// unwatchedRecheck is how often the CRD of a kind that is not synced is looked at.
const unwatchedRecheck = 10 * time.Minute

// A member keeps one registered cluster connected, and its CRDs in order. It has a goroutine of its own, so no other
// ever waits for its server. An edit of the registration, other than of its selector, makes a new member.
type member struct {
	*Registration
	registry  *Registry
	serviceID string
	life      context.Context
	stop      context.CancelFunc
	changed   apiserver.Signal

	// secretVersion is that of the Secret from which the endpoint was last found to be current. Only run uses it.
	secretVersion string

	mu sync.Mutex // guards the fields below
	// endpoint is nil unless the cluster has been verified. err says why, once that is known.
	endpoint *endpoint
	err      error
	// kinds is by definition.
	kinds map[string]*kind
}

// A kind is an offer, and how the cluster's CRD stands with it.
type kind struct {
	*offer
	verdict
	// checked is unset while the CRD needs a look.
	checked bool
}

func (m *member) run() {
	defer m.swap(nil, nil)
	for backoff, afterLoss, lastLoss := retryBackoff, retryBackoff, (time.Time{}); ; {
		var retry <-chan time.Time
		connected := m.connect(m.life)
		if connected && m.publish(m.life) {
			backoff = retryBackoff
			if m.hasUnwatched() {
				retry = time.After(unwatchedRecheck)
			}
		} else {
			retry = time.After(backoff.Step())
		}
		select {
		case <-m.life.Done():
			return
		case <-m.changed:
		case <-retry:
			m.doubtUnwatched()
		}
		if connected && m.current() == nil { // A server that answers every other time must not keep us spinning.
			if time.Since(lastLoss) > time.Minute {
				afterLoss = retryBackoff
			}
			lastLoss = time.Now()
			apiserver.Sleep(m.life, afterLoss.Step())
		}
	}
}

// connect follows the Secret, and reports whether there is an endpoint by it. New credentials are tried before the
// old ones are given up.
func (m *member) connect(ctx context.Context) bool {
	current, secret := m.current(), m.registry.secrets.Get(m.secret())
	if secret == nil {
		m.swap(nil, m.errNoSecret())
		return false
	} else if current != nil && secret.Version == m.secretVersion {
		return true
	}

	kubeconfig, err := m.kubeconfig(ctx, m.registry.Service)
	next := &endpoint{member: m, kubeconfig: object.Digest(kubeconfig)}
	switch {
	case current != nil && err != nil && conditions.ReasonOf(err, "") == "":
		return false // The service cluster's trouble says nothing against the endpoint.
	case current != nil && err == nil && next.kubeconfig == current.kubeconfig:
		m.secretVersion = secret.Version
		return true
	case err == nil:
		settings := apiserver.Settings{DryRun: m.registry.DryRun, Vet: next.vet}
		next.server, next.hangUp, err = m.dial(kubeconfig, m.registry.Prepare, settings)
	}
	if err == nil {
		if err = m.verify(ctx, next.server, m.serviceID); err != nil {
			next.hangUp()
		}
	}
	if err != nil {
		next = nil
	}
	m.secretVersion = secret.Version
	m.swap(next, err)
	return err == nil
}

func (m *member) current() *endpoint {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.endpoint
}

// lose gives up an endpoint, unless it has been replaced.
func (m *member) lose(e *endpoint, err error) {
	m.replace(func() bool { return m.endpoint == e }, nil, err)
	m.changed.Raise()
}

func (m *member) swap(next *endpoint, err error) { m.replace(func() bool { return true }, next, err) }

// replace calls wanted under the lock. Once the member has been stopped, its state stays, for children that drain.
func (m *member) replace(wanted func() bool, next *endpoint, err error) {
	m.mu.Lock()
	former, formerErr := m.endpoint, m.err
	applies := wanted() && m.life.Err() == nil
	if applies {
		m.endpoint, m.err = next, err
		for _, k := range m.kinds {
			k.checked = false
			if next == nil {
				k.verdict = verdict{}
			}
		}
	}
	m.mu.Unlock()

	if former != nil && (applies || m.life.Err() != nil) {
		time.AfterFunc(checkTimeout, former.hangUp) // By then its watches have ended.
	}
	if !applies || former == next && failure.Same(err, formerErr) {
		return
	}
	m.registry.announce()
	if log := logr.FromContextOrDiscard(m.life); next != nil {
		log.Info("Connected to a tenant's cluster", "server", next.server.URL)
	} else if conditions.ReasonOf(err, "") != conditions.ReasonOf(formerErr, "none") {
		log.Info("A tenant's cluster is not served", "cause", failure.Shorten(err.Error(), failure.MessageLimit))
	}
}

// take gives the member the offers that it selects, by definition. A kind keeps its verdict until it has had a look.
func (m *member) take(offers map[string]*offer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.kinds, func(definition string, k *kind) bool {
		return offers[definition] == nil || offers[definition].crd.Name != k.crd.Name
	})
	for definition, o := range offers {
		if k := cmp.Or(m.kinds[definition], &kind{}); k.offer != o {
			m.kinds[definition] = &kind{offer: o, verdict: k.verdict}
			m.changed.Raise()
		}
	}
}

// doubt has the CRD of a resource looked at.
func (m *member) doubt(resource schema.GroupResource) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, k := range m.kinds {
		if k.resource.GroupResource() == resource && k.checked {
			k.checked = false
			m.changed.Raise()
		}
	}
}

// hasUnwatched reports whether there are kinds that are not synced, so that no watch reports an edit of their CRD.
func (m *member) hasUnwatched() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(m.kinds)), func(k *kind) bool { return !k.syncs })
}

func (m *member) doubtUnwatched() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, k := range m.kinds {
		k.checked = k.checked && k.syncs
	}
}

// publish looks at the CRDs that need it, and reports whether all are in order.
func (m *member) publish(ctx context.Context) (settled bool) {
	m.mu.Lock()
	e, due := m.endpoint, []*kind{}
	for _, k := range m.kinds {
		if !k.checked || !k.usable || k.problem != nil {
			due, k.checked = append(due, k), true
		}
	}
	m.mu.Unlock()

	settled = true
	for _, k := range due {
		if e == nil || m.current() != e {
			return false
		}
		v, err := e.publish(ctx, k.offer)
		if err != nil && e.confirm() != nil {
			return false
		}
		settled = m.note(k, v, err) && settled
	}
	return settled
}

// note reports whether a kind is in order. After an error it keeps the verdict, since sync can go on without one.
func (m *member) note(k *kind, v verdict, err error) bool {
	m.mu.Lock()
	before := k.verdict
	switch {
	case err == nil:
		k.verdict = v
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		k.checked = false
	default:
		k.problem = conditions.Because(v1alpha1.ReasonCheckFailed, err)
	}
	after := k.verdict
	m.mu.Unlock()

	if before.usable != after.usable || before.absent != after.absent {
		m.registry.announce()
	}
	return err == nil && after.usable && after.problem == nil
}
