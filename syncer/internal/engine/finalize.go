package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
)

// finalize is the only place where a primary's copy is deleted. It depends on no
// rule, so it finishes even for a source on which the rules no longer work.
func (p *pass) finalize(ctx context.Context) error {
	holds := link.HoldsOn(p.source, link.Primary)
	if len(holds) == 0 {
		return nil // Whoever took the finalizer off meant to keep the copy.
	}
	if err := p.findCopy(); err != nil {
		return err
	}
	if p.copy == nil {
		if err := p.findCopyOnServer(ctx); err != nil {
			return err
		}
	}
	if p.paused = p.copy != nil && link.Paused(p.copy); p.paused {
		return nil
	}
	if p.copy != nil || len(p.record.Uses) > 0 {
		p.counted = true
		if err := p.dismantle(ctx); err != nil || p.copy != nil && !p.retains() {
			return err // The copy's end will wake us.
		}
	}

	if p.copy == nil {
		if p.retryIn = p.graceLeft(); p.retryIn > 0 {
			return nil
		}
	}
	if holds.Has(link.Primary) {
		p.event(ctx, "ObjectDeleted", "The provider has let go of the object.")
	}
	return p.setHolds(ctx, holds.Without(link.Primary))
}

// dismantle releases the related objects, and then deletes or retains the copy.
func (p *pass) dismantle(ctx context.Context) error {
	if err := p.awaitTakeover(); err != nil {
		return err
	}
	// A cache can still show the deleted namesake of a source that has since been created again.
	if err := copier.Confirm(ctx, p.sources, p.source); err != nil {
		return err
	}
	primary := p.primary(false)
	warnings, err := p.related.Release(ctx, primary, p.retains())
	if err != nil {
		return err
	}
	p.lostUses.Remove(p.key)
	if p.copy = primary.Copy; p.copy != nil && p.copy.Terminating() {
		return p.carryStatus(ctx, false)
	}
	for _, warning := range warnings {
		p.warn(ctx, "RelatedObjectNotReleased", "A related object was left as it is: "+explain(warning)+".", warning)
	}
	if p.copy == nil {
		return nil
	}
	if p.retains() {
		return p.retain(ctx)
	}

	err = p.Service.Delete(ctx, p.Plan.Service.GroupVersionResource, p.copy, propagationPolicy(p.source.Annotation(link.PropagationAnnotation)))
	if apierrors.IsConflict(err) {
		_, _ = p.copies.Fetch(ctx, p.copy.Key) // The retry then need not wait for the watch.
	}
	if err != nil {
		return fmt.Errorf("delete %s: %w", p.copy.Key, p.redact(err))
	}
	p.wrote = true
	p.event(ctx, "ObjectCleanup", "The provider is deleting its copy.")
	return nil
}

func (p *pass) retains() bool { return p.Plan.Retain && p.copy != nil && !p.copy.Terminating() }

// retain marks the copy, which keeps its record so that a namesake of the source finds it.
func (p *pass) retain(ctx context.Context) error {
	deletedAt := p.source.DeletedAt().UTC().Format(time.RFC3339)
	change, err := kube.EditMetadata(p.copy, link.Marks{Annotations: map[string]string{link.RetainedAnnotation: deletedAt}}.Apply)
	if err != nil || change.Empty() {
		return err
	}
	if _, err := p.copies.Patch(ctx, p.copy, change); err != nil {
		return fmt.Errorf("mark %s as retained: %w", p.copy.Key, p.redact(err))
	}
	return nil
}

func propagationPolicy(annotation string) metav1.DeletionPropagation {
	switch strings.ToLower(annotation) {
	case "foreground":
		return metav1.DeletePropagationForeground
	case "orphan":
		return metav1.DeletePropagationOrphan
	default:
		return metav1.DeletePropagationBackground
	}
}
