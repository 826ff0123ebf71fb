package engine

import (
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
)

// orphanCount is counted again only after a change that can alter it.
type orphanCount struct {
	orphans, retained int32
	stale             bool
}

func (e *Engine) recountOrphans() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.orphans.stale = true
}

// noteSourceChange takes a source's arrival or departure. An arrival can only end an orphanhood.
func (e *Engine) noteSourceChange(departed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.orphans.stale = e.orphans.stale || departed || e.orphans.orphans+e.orphans.retained > 0
}

func sourceExists(shards []*shard, source kube.Key) bool {
	return slices.ContainsFunc(shards, func(s *shard) bool { return s.sources.Get(source) != nil })
}

// countOrphans counts the copies without a source. It keeps the last count unless every endpoint's sources are known.
func (e *Engine) countOrphans(shards []*shard) (orphans, retained int32) {
	known := len(shards) > 0 && !slices.ContainsFunc(shards, func(s *shard) bool {
		_, err := s.sources.State()
		return err != nil
	})
	e.mu.Lock()
	last := e.orphans
	e.orphans.stale = last.stale && !known
	e.mu.Unlock()
	if !known || !last.stale {
		return last.orphans, last.retained
	}

	for _, copied := range slices.Concat(e.copies.Find(link.ResourceTerm(e.Plan.Tenant.GroupResource().String())), e.copies.Find(link.UnrecordedTerm(e.Agent))) {
		if sourceExists(shards, link.MarkedSource(copied)) {
			continue // The marks are quicker to read than the record, and are repaired while the source lives.
		}
		record, err := link.Skim(copied)
		switch {
		case err != nil && !copied.LabelledByAgent(), err == nil && (!record.Owner.Matches(e.Owner) || sourceExists(shards, record.Source.Key())):
		case copied.Annotation(link.RetainedAnnotation) != "":
			retained++
		default:
			orphans++
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// A source may have arrived during the count, so a count that has grown is checked once more.
	e.orphans = orphanCount{orphans, retained, e.orphans.stale || orphans+retained > last.orphans+last.retained}
	return orphans, retained
}
