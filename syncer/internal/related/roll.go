package related

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	firstRetry, longestRetry = 20 * time.Millisecond, 30 * time.Second
	// quietTries is how often in a row a member may meet a stale read before that counts as a failure.
	quietTries = 10
)

// A roll is what is known of a set's members.
type roll struct {
	// placeOf maps each original to the name of its copy, and claims is the reverse.
	placeOf map[string]string
	claims  map[string][]string
	// copied holds the originals whose copy exists. announced lists the first of them, and is nil once it is outdated.
	copied    map[string]bool
	announced []string
	// strayed maps a tenant's original that is out of sight to its copy. The watch reads it.
	strayed sync.Map
	// made and namings are as in a [Pass].
	made    map[string]string
	namings map[record.Use]string
	// unnamed holds the failures by original, and unplaced by copy.
	unnamed, unplaced setbacks
	// proven is set once the cache of the originals is known to have caught up.
	proven bool
}

func newRoll() roll {
	return roll{
		placeOf: map[string]string{}, claims: map[string][]string{}, copied: map[string]bool{},
		made: map[string]string{}, namings: map[record.Use]string{}, unnamed: setbacks{}, unplaced: setbacks{},
	}
}

// member returns a header's use for two names.
func member(header record.Use, original, copied string) record.Use {
	header.Original.Name, header.Copy.Name = original, copied
	return header
}

// claim gives an original's copy a name, or none. It returns the name that it had.
func (r *roll) claim(header record.Use, original, place string) (former string) {
	if former = r.placeOf[original]; former == place {
		return former
	}
	r.claims[former] = slices.DeleteFunc(r.claims[former], func(other string) bool { return other == original })
	if len(r.claims[former]) == 0 {
		delete(r.claims, former)
	}
	delete(r.placeOf, original)
	delete(r.made, member(header, original, former).Pair())
	delete(r.namings, member(header, original, former))
	r.noteCopy(original, false)
	if place != "" {
		r.placeOf[original], r.claims[place] = place, append(r.claims[place], original)
		slices.Sort(r.claims[place])
	}
	return former
}

func (r *roll) noteCopy(original string, exists bool) {
	if r.copied[original] == exists {
		return
	}
	if r.copied[original] = exists; !exists {
		delete(r.copied, original)
	}
	if len(r.announced) < plan.LocatedLimit || original <= r.announced[len(r.announced)-1] {
		r.announced = nil
	}
}

// A summary is all that a set's followers need to know of it.
type summary struct {
	// unnamed is set while it is unknown where some member belongs, and unplaced while some copy is not in step.
	unnamed, unplaced error
	failing           []record.Use
	// announced has the names of the first copies, ordered by original.
	announced []string
}

func (r *roll) summarize(header record.Use) *summary {
	s := &summary{unnamed: r.unnamed.first(), unplaced: r.unplaced.first()}
	for _, place := range slices.Sorted(maps.Keys(r.unplaced)) {
		for _, original := range r.claims[place] {
			s.failing = append(s.failing, member(header, original, place))
		}
	}
	if header.Supplied() {
		return s
	}
	if r.announced == nil {
		sorted := slices.Sorted(maps.Keys(r.copied))
		r.announced = slices.Clone(sorted[:min(len(sorted), plan.LocatedLimit)])
	}
	for _, original := range r.announced {
		s.announced = append(s.announced, r.placeOf[original])
	}
	return s
}

func (s *summary) equal(other *summary) bool {
	return other != nil && fmt.Sprint(s.unnamed, s.unplaced) == fmt.Sprint(other.unnamed, other.unplaced) &&
		slices.Equal(s.failing, other.failing) && slices.Equal(s.announced, other.announced)
}

// setbacks hold the failures of single members, each with its own backoff.
type setbacks map[string]setback

type setback struct {
	err     error
	tries   int
	retryAt time.Time
}

func (s setbacks) note(name string, err error) {
	tries := s[name].tries
	delete(s, name)
	if err != nil {
		s[name] = setback{err, tries + 1, time.Now().Add(min(firstRetry<<min(tries, 16), longestRetry))}
	}
}

// due returns the names that are to be tried again now, and the time until the next one is, or zero.
func (s setbacks) due() (names []string, wait time.Duration) {
	for name, failed := range s {
		if left := time.Until(failed.retryAt); left <= 0 {
			names = append(names, name)
		} else {
			wait = min(cmp.Or(wait, left), left)
		}
	}
	return names, wait
}

// first returns one failure that is worth reporting, with the number of the others.
// If there are only stale reads, it returns [failure.ErrFilling]: the followers are woken when they pass.
func (s setbacks) first() error {
	var lasting []string
	var passing error
	for name, failed := range s {
		switch {
		case errors.Is(failed.err, errPending):
		case failure.IsStale(failed.err) && failed.tries < quietTries, errors.Is(failed.err, failure.ErrFilling),
			errors.Is(failed.err, failure.ErrUnfinished):
			passing = failure.ErrFilling
		default:
			lasting = append(lasting, name)
		}
	}
	if len(lasting) == 0 {
		return passing
	}
	err := s[slices.Min(lasting)].err
	if fight, fighting := errors.AsType[*failure.Fight](err); fighting { // The set does the retrying.
		err = &failure.Fight{Fields: fight.Fields}
	}
	if len(lasting) > 1 {
		err = fmt.Errorf("%d objects fail, such as: %w", len(lasting), err)
	}
	return err
}
