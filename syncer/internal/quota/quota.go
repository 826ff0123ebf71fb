// Package quota decides which of a tenant's orders there is room for. It makes no request.
//
// What a tenant has is read from their copies, so a restart loses nothing but the order of the line.
package quota

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// lateArrival is how long a server may still carry out a write that it has not answered.
const lateArrival = time.Minute

// Amounts has one quantity for each quota of a definition. Nil is nothing of any.
type Amounts []resource.Quantity

// At returns a quantity that its caller may change.
func (a Amounts) At(quota int) resource.Quantity {
	if a == nil {
		return resource.Quantity{}
	}
	return a[quota].DeepCopy()
}

// Plus returns the sum.
func (a Amounts) Plus(other Amounts) Amounts {
	sum := make(Amounts, len(other))
	for i := range other {
		sum[i] = a.At(i)
		sum[i].Add(other[i])
	}
	return sum
}

// beyond returns by how much each amount is more than another, or nil if none is.
func (a Amounts) beyond(other Amounts) Amounts {
	excess, raised := make(Amounts, len(a)), false
	for i := range a {
		if more := a.At(i); more.Cmp(other.At(i)) > 0 {
			more.Sub(other.At(i))
			excess[i], raised = more, true
		}
	}
	if !raised {
		return nil
	}
	return excess
}

// Like spells an amount in the units of a limit, as 2Gi and not 2147483648.
func Like(amount, limit resource.Quantity) string {
	spelt := resource.Quantity{}
	spelt.Add(amount)
	spelt.Format = limit.Format
	return spelt.String()
}

// Usage is what a tenant's copies take, by their sources.
type Usage map[object.Key]Amounts

// A Claim asks that a source's copy may take some amounts.
type Claim struct {
	Source object.Key
	// Since gives its place in the line.
	Since      time.Time
	Wants, Max Amounts
}

func (c Claim) compare(other Claim) int {
	return cmp.Or(c.Since.Compare(other.Since), c.Source.Compare(other.Source))
}

// A Shortfall names the first quota that has no room for a claim, and how much more the claim needs of it.
type Shortfall struct {
	Quota int
	Needs resource.Quantity
}

// A tally is a usage with room set aside for writes that no copy shows yet.
type tally struct {
	held  Usage
	total Amounts
}

func (t *tally) setAside(source object.Key, wants Amounts) {
	if more := wants.beyond(t.held[source]); more != nil {
		t.held[source], t.total = t.held[source].Plus(more), t.total.Plus(more)
	}
}

// shortfall looks only at the quotas of which a claim wants more, so a tenant who is past one can still go down.
func (t *tally) shortfall(claim Claim) *Shortfall {
	for i, more := range claim.Wants.beyond(t.held[claim.Source]) {
		total := t.total.At(i)
		total.Add(more)
		if more.Sign() > 0 && total.Cmp(claim.Max[i]) > 0 {
			return &Shortfall{i, more}
		}
	}
	return nil
}

// serve sets room aside for each claim of a line that fits, in turn, and returns their sources.
// One that does not fit holds up none behind it.
func (t *tally) serve(line []Claim) (served []object.Key) {
	slices.SortFunc(line, Claim.compare)
	for _, claim := range line {
		if t.shortfall(claim) == nil {
			t.setAside(claim.Source, claim.Wants)
			served = append(served, claim.Source)
		}
	}
	return served
}

// An Account holds one tenant's writes in flight, and their line. It is safe for concurrent use.
//
// Its methods take a function that reads the usage. They call it under the lock, so that
// no write can finish, and give up its room, between that reading and the decision.
type Account struct {
	mu       sync.Mutex
	inFlight map[object.Key]Amounts
	// unanswered writes may still be carried out.
	unanswered []lateWrite
	line       map[object.Key]Claim
}

type lateWrite struct {
	source object.Key
	wants  Amounts
	until  time.Time
}

// NewAccount returns an empty one.
func NewAccount() *Account {
	return &Account{inFlight: map[object.Key]Amounts{}, line: map[object.Key]Claim{}}
}

// count leaves out the late writes of one source, which asks again for itself.
func (a *Account) count(read func() (Usage, error), asking object.Key, now time.Time) (*tally, error) {
	usage, err := read()
	if err != nil {
		return nil, err
	}
	t := &tally{held: usage}
	for _, amounts := range usage {
		t.total = t.total.Plus(amounts)
	}
	for source, wants := range a.inFlight {
		t.setAside(source, wants)
	}
	a.unanswered = slices.DeleteFunc(a.unanswered, func(w lateWrite) bool { return !now.Before(w.until) })
	for _, w := range a.unanswered {
		if w.source != asking {
			t.setAside(w.source, w.wants)
		}
	}
	return t, nil
}

// An Answer is empty for a claim that is granted.
type Answer struct {
	Shortfall *Shortfall
	// Deferred is set if there seems to be room, but the usage may be incomplete.
	Deferred bool
}

// Claim sets room aside until [Account.Settle], or else puts the claim in the line.
// Unless the usage is known to be complete, it grants only what raises no amount.
func (a *Account) Claim(claim Claim, complete bool, read func() (Usage, error), now time.Time) (Answer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, err := a.count(read, claim.Source, now)
	if err != nil {
		return Answer{}, err
	}
	lacking := t.shortfall(claim)
	if lacking == nil { // Only now is it worth going through the line.
		behind := func(other Claim) bool { return other.Source == claim.Source || other.compare(claim) > 0 }
		t.serve(slices.DeleteFunc(slices.Collect(maps.Values(a.line)), behind))
		lacking = t.shortfall(claim)
	}
	answer := Answer{lacking, lacking == nil && !complete && claim.Wants.beyond(t.held[claim.Source]) != nil}
	if answer != (Answer{}) {
		a.line[claim.Source] = claim
	} else {
		a.inFlight[claim.Source] = claim.Wants
	}
	return answer, nil
}

// An Ending is how a pass over a source has ended.
type Ending int

const (
	// Finished passes have had an answer to their write, or have made none.
	Finished Ending = iota
	// Unanswered passes have sent a write that may still be carried out.
	Unanswered
	// Waiting passes keep the source's place in the line.
	Waiting
)

// Settle ends a pass over a source. It reports whether to ask [Account.Due].
func (a *Account) Settle(source object.Key, ending Ending, now time.Time) (review bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	wants, wasInFlight := a.inFlight[source]
	_, wasInLine := a.line[source]
	delete(a.inFlight, source)
	if ending == Unanswered && wasInFlight {
		a.unanswered = append(a.unanswered, lateWrite{source, wants, now.Add(lateArrival)})
	}
	if ending == Waiting {
		return (wasInFlight || len(a.unanswered) > 0) && len(a.line) > 0
	}
	delete(a.line, source)
	return (wasInFlight || wasInLine) && len(a.line) > 0
}

// Due returns the sources in the line that there is room for, and when that may change by itself, or zero.
func (a *Account) Due(read func() (Usage, error), now time.Time) (due []object.Key, again time.Duration, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.line) == 0 {
		return nil, 0, nil
	}
	t, err := a.count(read, object.Key{}, now)
	if err != nil {
		return nil, 0, err
	}
	if len(a.unanswered) > 0 {
		again = a.unanswered[0].until.Sub(now)
	}
	return t.serve(slices.Collect(maps.Values(a.line))), again, nil
}
