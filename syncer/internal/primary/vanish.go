package primary

import (
	"context"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// SourceDeleted takes the last state of a source that a watch has seen deleted. It does not block.
func (s *Syncer) SourceDeleted(last *object.Object) {
	if seen := (decide.Sighting{Last: last, At: time.Now()}); seen.Raced(s.heldAt.Get(last.UID)) {
		s.raced.Put(last.Key, seen)
	}
}

// CopyDeleted takes the link of a copy that has gone while its source exists.
func (s *Syncer) CopyDeleted(link record.Link) {
	if link.Standing == record.Recorded {
		s.keepUses(link.Source, link.Record)
	}
}

func (s *Syncer) keepUses(source object.Key, last record.Record) {
	uses := slices.DeleteFunc(slices.Clone(last.Uses), func(use record.Use) bool { return use.State == record.Leaving })
	s.lost.Put(source, record.Record{Owner: last.Owner, Uses: uses, Made: last.Made, References: last.References})
}

// source returns the source at a key, or the last state of one that has raced our finalizer, or nil.
func (p *pass) source(key object.Key) (source *object.Object, raced bool) {
	source, seen := p.site.Sources.Get(key), p.syncer.raced.Get(key)
	if source == nil && seen.Last != nil && seen.Raced(p.syncer.heldAt.Get(seen.Last.UID)) {
		return seen.Last, true
	}
	return source, false
}

// confirmGone gives up the proof of a deletion if the server still has the source, or has a namesake.
func (p *pass) confirmGone(ctx context.Context) error {
	key := p.facts.Source.Key
	_, err := p.site.Sources.Fetch(ctx, key)
	switch {
	case failure.IsGone(err, key.Name):
		return nil
	case err == nil:
		p.syncer.raced.Forget(key)
		return failure.ErrStale
	}
	return err
}
