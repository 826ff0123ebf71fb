package primary

import (
	"context"
	"errors"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

// awaitTurn holds back an update that only changed rules call for. It does not block.
func (p *pass) awaitTurn(step decide.Step, write merge.Write) error {
	if p.syncer.Line == nil || step.Action != decide.Update || !p.facts.FollowsRules(write, write.Record.Basis) {
		return nil
	}
	p.inLine = true
	return p.syncer.Line.Ask(p.facts.Source.Key, time.Now())
}

// endTurn takes what has come of an update, and returns what is a failure of that.
func (p *pass) endTurn(ctx context.Context, now record.Basis, wrote bool, err error) error {
	s, f := p.syncer, &p.facts
	switch {
	case p.inLine && wrote:
		s.Line.Report(f.Source.Key, nil, time.Now())
	case p.inLine:
		s.Line.Report(f.Source.Key, err, time.Now())
	case failure.IsFinal(err) && f.Record.Basis.Rules != now.Rules:
		p.inLine = true
		s.Line.Stall(f.Source.Key, err, time.Now())
	}
	behind := errors.Is(err, rollout.ErrNotItsTurn)
	if wrote || err != nil && !behind {
		return err
	}
	rec := f.Record
	rec.Basis = f.NextBasis(now, behind)
	if rec.Basis == f.Record.Basis || rec.Source == nil || f.Copy.Terminating() {
		return nil
	}
	if f.Copy, err = s.copier.Amend(ctx, s.copies, f.Copy, record.Marks{}, rec); err == nil {
		f.Record = rec
	}
	return err
}

// leaveLine gives up the place of a source that no longer waits for a turn.
func (p *pass) leaveLine(source object.Key, outcome decide.Outcome) {
	if p.syncer.Line != nil && !p.inLine && outcome.State != decide.Undecided {
		p.syncer.Line.Leave(source)
	}
}
