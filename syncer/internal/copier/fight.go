package copier

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
)

const (
	// freeRepairs is how many repairs in a row pass before they count as a fight.
	freeRepairs  = 5
	firstPause   = time.Second
	longestPause = 5 * time.Minute
	// truce is how long after its pause a copy must be left alone for the count to start again.
	truce = 30 * time.Second
)

// FightError reports that another writer keeps undoing our writes to a copy.
type FightError struct {
	Fields  []string
	RetryIn time.Duration
}

func (e *FightError) Error() string {
	if len(e.Fields) == 0 {
		return "another writer keeps deleting the copy, so it is made again more slowly"
	}
	return fmt.Sprintf("another writer keeps changing %s on the copy, so corrections are slowed down", strings.Join(e.Fields, ", "))
}

// fights slows the repairs of a copy that is edited again and again. Edits of the source are never slowed.
type fights struct{ byUID *lru.Cache }

type fight struct {
	repairs int
	fields  []string
	until   time.Time // no repair is made before this
}

func newFights() *fights { return &fights{byUID: lru.New(memoSize)} }

func (f *fights) get(uid types.UID) fight {
	stored, _ := f.byUID.Get(uid)
	if current, found := stored.(fight); found && time.Since(current.until) < truce {
		return current
	}
	return fight{}
}

func (f *fights) allow(uid types.UID) bool { return !time.Now().Before(f.get(uid).until) }

// count notes a repair that was made.
func (f *fights) count(uid types.UID, change kube.Change) {
	current := fight{repairs: f.get(uid).repairs + 1, until: time.Now()}
	if excess := current.repairs - freeRepairs; excess > 0 {
		current.until = current.until.Add(min(firstPause<<min(excess-1, 16), longestPause))
	}
	for _, operation := range change.Operations {
		path := kube.PointerKeys(operation.Path)
		if path[len(path)-1] != link.RecordAnnotation || len(change.Operations) == 1 {
			current.fields = append(current.fields, strings.Join(path, "."))
		}
	}
	f.byUID.Add(uid, current)
}

// ongoing returns a [FightError] while repairs are paused.
func (f *fights) ongoing(uid types.UID) error {
	if current := f.get(uid); time.Now().Before(current.until) {
		return &FightError{Fields: current.fields, RetryIn: time.Until(current.until)}
	}
	return nil
}
