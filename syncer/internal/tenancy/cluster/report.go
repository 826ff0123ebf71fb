package cluster

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A Report is how one registration stands now.
type Report struct {
	*Registration
	Selector labels.Selector
	// Admitted is set if nothing speaks against connecting. Connected is unset with no Err until that has been tried.
	Admitted, Connected bool
	Err                 error

	cache *apiserver.Cache
	seat  seat
}

// Reports answers from memory. It leaves out a registration whose last change has not been followed yet.
func (r *Registry) Reports() (all []*Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.seats {
		report := &Report{
			Registration: s.Registration, Selector: s.selector, Admitted: s.refusal == nil, Err: s.refusal,
			cache: r.registrations, seat: *s,
		}
		if m := s.member; m != nil {
			m.mu.Lock()
			report.Connected, report.Err = m.endpoint != nil, m.err
			m.mu.Unlock()
		}
		all = append(all, report)
	}
	return all
}

// CRD reports whether the cluster can be served by its CRD of a definition, and what is wrong with that.
func (r *Report) CRD(definition string) (usable bool, problem error) {
	_, v := r.seat.standing(definition)
	return v.usable, v.problem
}

// Reserve puts the [Finalizer] on the registration, or takes it off.
func (r *Report) Reserve(ctx context.Context, reserved bool) error {
	finalizers := slices.DeleteFunc(slices.Clone(r.Finalizers), func(name string) bool { return name == Finalizer })
	if reserved {
		finalizers = append(finalizers, Finalizer)
	}
	return r.write(ctx, r.seat.stored.EditMetadata(func(content map[string]any) {
		(&unstructured.Unstructured{Object: content}).SetFinalizers(finalizers)
	}))
}

// SetStatus replaces the registration's status.
func (r *Report) SetStatus(ctx context.Context, status v1alpha1.TenantClusterStatus) error {
	return r.write(ctx, object.Change{Status: true, Operations: []object.Operation{
		{Op: "add", Path: "/status", Value: status},
	}})
}

// write sends nothing that is known to meet a conflict.
func (r *Report) write(ctx context.Context, change object.Change) error {
	if r.cache.Get(r.seat.stored.Key) != r.seat.stored {
		return failure.ErrStale
	}
	_, err := r.cache.Patch(ctx, r.seat.stored, change)
	return err
}
