package primary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

func (p *pass) releaseRelated(ctx context.Context, uses *related.Pass) error {
	end := fate.Dying
	if p.facts.Copy == nil {
		end = fate.Gone
	} else if p.facts.Retains() {
		end = fate.Retained
	}
	warnings, err := uses.Release(ctx, end)
	if err != nil {
		return err
	}
	p.syncer.lost.Forget(p.facts.Source.Key)
	if end == fate.Dying { // The next pass can come before the watch has reported the copy's last state.
		p.syncer.keepUses(p.facts.Source.Key, uses.Primary.Record)
	}
	p.facts.Copy = uses.Primary.Copy
	if p.facts.Copy != nil && p.facts.Copy.Terminating() {
		return nil // The pass that deleted it has warned.
	}
	for _, warning := range warnings {
		message := "A related object was left as it is: " + failure.Explain(warning) + "."
		p.warn(ctx, "RelatedObjectNotReleased", message, "cause", warning.Error())
	}
	return nil
}

// retain marks the copy, which keeps its record so that a namesake of the source finds it.
func (p *pass) retain(ctx context.Context) error {
	copied, deletedAt := p.facts.Copy, cmp.Or(p.facts.Source.DeletedAt(), p.facts.Now).UTC().Format(time.RFC3339)
	change := copied.EditMetadata(record.Annotate(record.RetainedAnnotation, deletedAt).Apply)
	_, err := p.syncer.copies.Patch(ctx, copied, change)
	return failure.Wrap(err, "mark %s as retained", copied.Key)
}

func (p *pass) deleteCopy(ctx context.Context) error {
	policy, overruled := p.facts.Propagation()
	if err := p.syncer.copies.Delete(ctx, p.facts.Copy, policy); err != nil {
		return fmt.Errorf("delete %s: %w", p.facts.Copy.Key, err)
	}
	p.wrote = true
	p.syncer.copier.Deleted(p.syncer.Plan.Service.GroupResource(), p.facts.Copy.Key)
	p.remember(decide.Memory{
		Unanswered: p.facts.Memory.Unanswered, Removed: decide.VersionOf(p.facts.Copy), RemovedAt: time.Now(),
	})
	p.event(ctx, "ObjectCleanup", "The provider is deleting its copy.")
	if overruled {
		p.warn(ctx, "OrphaningForbidden", "The provider does not let dependents be orphaned, so they are deleted too.")
	}
	return nil
}

func (p *pass) release(ctx context.Context) error {
	source, holds := p.facts.Source, record.HoldsOn(p.facts.Source, record.Primary)
	if !holds.Has(record.Primary) {
		return nil // The finalizer is there only because the source is also someone's related original.
	}
	unstamp := record.Annotate(record.RegionAnnotation, "")
	p.event(ctx, "ObjectDeleted", "The provider has let go of the object.")
	err := p.setHolds(ctx, holds.Without(record.Primary).Change(source, unstamp))
	if err == nil {
		p.remember(decide.Memory{Removed: decide.VersionOf(source), RemovedAt: time.Now()})
	}
	return err
}
