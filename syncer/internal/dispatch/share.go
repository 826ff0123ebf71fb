package dispatch

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"
)

// A class says how soon a task is wanted. The classes take turns, so the check of all objects keeps no edit waiting.
type class int

const (
	urgent class = iota
	routine
)

// longestDebt bounds how far a tenant can fall behind, so that one which has stopped hanging is soon served again.
const longestDebt = 5 * time.Second

// A share is one endpoint's part of a queue, whose lock guards it. It divides that part among the tenants.
//
// The next task is that of the tenant with the fewest in flight and, among those, the least time spent.
// Rules, retries and requests that hang are thus all paid for by the tenant that causes them.
type share struct {
	open, closed bool
	// tasks counts its entries. Past a limit that is not zero it takes no new objects, and has then overflowed.
	tasks, limit int
	overflowed   bool
	// busy counts the tasks in flight, and stalled those that hang.
	busy, stalled int
	inFlight      sync.WaitGroup
	lanes         map[string]*lane
	// ready holds the lanes with tasks due, the one that was served longest ago first.
	ready []*lane
	// clock is the least that any ready lane has spent. A lane that joins starts from there, and saves up nothing.
	clock time.Duration
	// turn is the class that goes next.
	turn class
}

// A lane is one tenant's.
type lane struct {
	due   [routine + 1]list.List // of task
	busy  int
	spent time.Duration
}

func (l *lane) empty() bool { return l.due[urgent].Len()+l.due[routine].Len() == 0 }

func (s *share) push(t task, e *entry) {
	l := s.lanes[t.key.Tenant]
	if l == nil {
		l = &lane{}
		s.lanes[t.key.Tenant] = l
	}
	if l.empty() {
		l.spent, s.ready = max(l.spent, s.clock), append(s.ready, l)
	}
	e.element = l.due[e.class].PushBack(t)
}

func (s *share) remove(t task, e *entry) {
	l := s.lanes[t.key.Tenant]
	l.due[e.class].Remove(e.element)
	e.element, s.ready = nil, slices.DeleteFunc(s.ready, func(other *lane) bool { return other == l })
	if !l.empty() {
		s.ready = append(s.ready, l)
	}
}

// next returns the task that is to start, among the tenants with fewer than allowance in flight.
func (s *share) next(allowance int) (t task, found bool) {
	if allowance == 0 {
		return t, false
	}
	for _, class := range []class{s.turn, routine - s.turn} {
		var best *lane
		for _, l := range s.ready {
			if l.busy < allowance && l.due[class].Len() > 0 &&
				(best == nil || cmp.Or(cmp.Compare(l.busy, best.busy), cmp.Compare(l.spent, best.spent)) < 0) {
				best = l
			}
		}
		if best != nil {
			return best.due[class].Front().Value.(task), true
		}
	}
	return t, false
}

func (s *share) begin(t task, e *entry) {
	least := slices.MinFunc(s.ready, func(a, b *lane) int { return cmp.Compare(a.spent, b.spent) })
	s.clock, s.turn = max(s.clock, least.spent), routine-e.class
	s.remove(t, e)
	s.lanes[t.key.Tenant].busy++
	s.busy++
	s.inFlight.Add(1)
}

func (s *share) end(t task, e *entry) {
	l := s.lanes[t.key.Tenant]
	l.busy, l.spent = l.busy-1, min(l.spent+time.Since(e.started), s.clock+longestDebt)
	s.busy--
	if e.stalled {
		s.stalled--
	}
	s.inFlight.Done()
}
