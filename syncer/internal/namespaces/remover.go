package namespaces

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// patience is how old a namespace and a child must be. By then a copy that someone else had under way has arrived.
	patience = 10 * time.Second
	// Most residents are not watched, so each is asked for at intervals that double.
	firstInterval, longestInterval = time.Second, 5 * time.Minute
)

// A Remover deletes the empty namespaces of one definition.
type Remover struct {
	gate    *Gate
	service *apiserver.Server
	// tended is the annotation of the definition's namespaces.
	tended  string
	changed apiserver.Signal

	mu sync.Mutex
	// kept has those that hold none of the definition's copies, and are still there.
	kept map[string]*stay
	// blind is why namespaces cannot be watched.
	blind error
}

type stay struct {
	resident resident
	err      error
	interval time.Duration
	due      time.Time
}

// NewRemover takes the published resource, as plural.group.
func NewRemover(gate *Gate, service *apiserver.Server, resource string) *Remover {
	return &Remover{
		gate: gate, service: service, tended: record.TendedAnnotation(resource),
		changed: apiserver.NewSignal(), kept: map[string]*stay{},
	}
}

// Vacated has a namespace looked into soon. It does not block.
func (r *Remover) Vacated(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.kept[namespace]; s != nil {
		s.interval, s.due = 0, time.Time{}
	}
	r.changed.Raise()
}

// Reconsider has it ask again which namespaces are spared. It does not block.
func (r *Remover) Reconsider() { r.changed.Raise() }

// Run returns when ctx ends. spared tells the namespaces that are not to be looked into.
func (r *Remover) Run(ctx context.Context, spared func(namespace *object.Object) bool) {
	cache, release := r.service.Watch(apiserver.Query{Resource: object.Namespaces}, apiserver.Handler{
		Object: func(_, _ *object.Object) { r.changed.Raise() }, State: r.changed.Raise,
	})
	defer release()
	for pause := patience; apiserver.Sleep(ctx, pause); pause = firstInterval {
		if r.round(ctx, cache, spared) == 0 && !r.changed.Wait(ctx) {
			return
		}
	}
}

// round returns the number of namespaces that it has to come back to.
func (r *Remover) round(ctx context.Context, cache *apiserver.Cache, spared func(*object.Object) bool) int {
	kept := map[string]*stay{}
	for _, namespace := range cache.All() {
		ours := namespace.Label(record.CreatedByLabel) != "" && namespace.Annotation(r.tended) != ""
		if !ours || namespace.Terminating() || spared(namespace) {
			continue
		}
		r.mu.Lock()
		s := cmp.Or(r.kept[namespace.Name], &stay{due: namespace.CreatedAt().Add(patience)})
		due := !time.Now().Before(s.due)
		if due { // A copy that leaves from now on brings the next look forward.
			s.interval = min(max(2*s.interval, firstInterval), longestInterval)
			s.due = time.Now().Add(s.interval)
		}
		kept[namespace.Name], r.kept[namespace.Name] = s, s
		r.mu.Unlock()
		if due && ctx.Err() == nil {
			r.visit(ctx, cache, namespace, s)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, r.blind = cache.State()
	r.kept = kept
	return len(kept)
}

func (r *Remover) visit(ctx context.Context, cache *apiserver.Cache, namespace *object.Object, s *stay) {
	log := logr.FromContextOrDiscard(ctx).WithValues("namespace", namespace.Name)
	var err error
	isEmpty := func() bool {
		if r.gate.missed(namespace.Annotation(record.CreatedForAnnotation)) {
			return false
		}
		last := s.resident
		s.resident, err = findResident(ctx, r.service, namespace.Name, last)
		if s.resident != last && s.resident.key.Name != "" {
			log.Info("A namespace stays, since it is not empty", "holds", s.resident.String())
		}
		return err == nil && s.resident == resident{}
	}
	r.gate.removeIf(namespace.Name, isEmpty, func() {
		if err = cache.Delete(ctx, namespace, metav1.DeletePropagationBackground); err == nil {
			log.Info("Removed an empty namespace")
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.err = nil; !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		s.err = err
	}
}

// Warnings says why namespaces that may be empty stay.
func (r *Remover) Warnings() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.blind != nil && !failure.IsFleeting(r.blind) {
		return []string{fmt.Sprintf("spec.namespaces.removeEmpty: cannot watch namespaces: %v", r.blind)}
	}
	first, count := "", 0
	for name, s := range r.kept {
		if s.err != nil {
			first, count = min(cmp.Or(first, name), name), count+1
		}
	}
	if count == 0 {
		return nil
	}
	return []string{fmt.Sprintf("spec.namespaces.removeEmpty: namespaces that cannot be removed: %d. %s: %s",
		count, first, failure.Steady(r.kept[first].err.Error()))}
}
