package primary

import (
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

// moveRequests takes the requests off the source, or the note of those that have been sent.
func (p *pass) moveRequests(ctx context.Context, action decide.Action) error {
	f := &p.facts
	moved, err := p.site.Sources.Patch(ctx, f.Source, f.RequestsChange(action))
	if err == nil && moved.Generation() == f.Source.Generation() && !moved.Terminating() {
		f.Source = moved
	} else if err == nil { // The answer has an edit, which a request may be meant to follow.
		err = failure.ErrStale
	}
	return failure.Wrap(err, "take the requests off the source")
}

// sendRequests reads the source first, since a cache may still show requests that an earlier leader has sent.
func (p *pass) sendRequests(ctx context.Context) (err error) {
	f := &p.facts
	if err := p.site.Sources.Confirm(ctx, f.Source); err != nil {
		return err
	}
	change, rec, err := merge.Request(f.Copy, f.Record, f.TakenRequests())
	if err == nil {
		f.Copy, err = p.syncer.copies.Patch(ctx, f.Copy, change)
	}
	if err == nil {
		f.Record, p.wrote = rec, true
	}
	return failure.Wrap(err, "pass a request on to %s", f.Copy.Key)
}
