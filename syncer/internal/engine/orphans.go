package engine

import (
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
)

// orphanCount is counted again only after a source or a copy has come or gone.
type orphanCount struct {
	orphans, retained int32
	stale             bool
}

func (e *Engine) recountOrphans() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.orphans.stale = true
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

	exists := func(source kube.Key) bool {
		return slices.ContainsFunc(shards, func(s *shard) bool { return s.sources.Get(source) != nil })
	}
	for _, copied := range slices.Concat(e.copies.Find(link.ResourceTerm(e.Plan.Tenant.GroupResource().String())), e.copies.Find(link.UnrecordedTerm(e.Agent))) {
		if exists(link.MarkedSource(copied)) {
			continue // The marks are quicker to read than the record, and are repaired while the source lives.
		}
		record, err := link.Read(copied)
		switch {
		case err != nil && !copied.LabelledByAgent(), err == nil && (!record.Owner.Matches(e.Owner) || exists(record.Source.Key())):
		case copied.Annotation(link.RetainedAnnotation) != "":
			retained++
		default:
			orphans++
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.orphans.orphans, e.orphans.retained = orphans, retained
	return orphans, retained
}
