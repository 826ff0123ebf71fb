package conditions

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	// overdue is how long an object may fail before ObjectsSynced says so.
	overdue = time.Minute
	// Shown bounds the objects in each list of a status.
	Shown = 10
	// pageSize keeps a listing, whose messages take up to 1 KiB each, well within what a server stores.
	pageSize = 300
	// listingLife lets a client fetch its page, and removes that of one that has died.
	listingLife = time.Minute
)

func (f Facts) objectsSynced(before v1alpha1.PublishedResourceStatus) metav1.Condition {
	const kind = v1alpha1.ConditionObjectsSynced
	earlier := meta.FindStatusCondition(before.Conditions, kind)
	switch {
	case f.Child == nil && f.stopped():
		return objectsUnknown(v1alpha1.ReasonNotRunning, "No child is running.")
	case f.Child != nil && !f.Child.Syncs:
		return objectsUnknown(v1alpha1.ReasonDisabled, "Synchronization is switched off.")
	case f.Child != nil && len(f.overdue()) > 0:
		return fails(kind, v1alpha1.ReasonObjectsFailing, describeFailures(f.overdue()))
	case f.Child != nil && f.Child.Sync.Err != nil:
		return objectsUnknown(ReasonOf(f.Child.Sync.Err, v1alpha1.ReasonWatchFailed), "Not every object is in sight.")
	case f.Child != nil && f.Child.Sync.Counted:
		return holds(kind, v1alpha1.ReasonObjectsSynced, "No object has been failing for more than a minute.")
	case earlier != nil && earlier.Status != metav1.ConditionUnknown:
		return *earlier // Until every object has been checked, this is the better guess.
	default:
		return objectsUnknown(v1alpha1.ReasonStarting, "Not every object has been checked yet.")
	}
}

func (f Facts) overdue() []Failure {
	failures := f.Child.Sync.Failures
	young := slices.IndexFunc(failures, func(o Failure) bool { return f.Now.Sub(o.Since.Time) <= overdue })
	if young >= 0 {
		return failures[:young]
	}
	return failures
}

func describeFailures(failures []Failure) string {
	counts := map[string]int{}
	for _, failure := range failures {
		counts[failure.Gist]++
	}
	example := slices.MaxFunc(failures, func(a, b Failure) int { return counts[a.Gist] - counts[b.Gist] })
	key := object.Key{Tenant: example.Cluster, Namespace: example.Namespace, Name: example.Name}
	if len(failures) == 1 {
		return fmt.Sprintf("1 object has been failing for more than a minute: %s: %s", key, example.Message)
	}
	return fmt.Sprintf("%d objects have been failing for more than a minute. The commonest cause, for %d such as %s: %s",
		len(failures), counts[example.Gist], key, example.Message)
}

// otherAgent explains that sources have copies under another agent's name, or returns "".
func (s Sync) otherAgent() string {
	counts := map[string]int{}
	for _, failure := range s.Failures {
		if failure.OtherAgent != "" {
			counts[failure.OtherAgent]++
		}
	}
	if len(counts) == 0 {
		return ""
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
	return fmt.Sprintf("Copies were made under the agent name %q (%d), so their sources are neither synced nor released. "+
		"If that agent served this export, run with --agent-name=%[1]s, which is agentName in the chart.",
		name, counts[name])
}

// describe puts the counts and the oldest objects into a status.
func (s Sync) describe(status *v1alpha1.PublishedResourceStatus) {
	status.Objects, status.Failures, status.Waiting = &s.Counts, nil, s.Waiting[:min(len(s.Waiting), Shown)]
	for _, failure := range s.Failures[:min(len(s.Failures), Shown)] {
		status.Failures = append(status.Failures, failure.ObjectFailure)
	}
}

// answer fills in a listing that a client has asked for, and drops one that is old.
func (f Facts) answer(status v1alpha1.PublishedResourceStatus) *v1alpha1.Listing {
	asked := status.Listing
	switch {
	case asked == nil, asked.AnsweredAt != nil && f.Now.Sub(asked.AnsweredAt.Time) > listingLife:
		return nil
	case asked.AnsweredAt != nil, f.Child != nil && f.Child.Syncs && !f.Child.Sync.Counted:
		return asked
	}
	page := &v1alpha1.Listing{Request: asked.Request, Agent: asked.Agent, After: asked.After}
	page.AnsweredAt = new(metav1.NewTime(f.Now))
	if f.Child != nil {
		f.Child.Sync.fill(page)
	} else if asked.After == "" {
		page.Failures, page.Waiting = status.Failures, status.Waiting // Nothing else is known.
	}
	return page
}

// fill pages by key, so that an object that recovers meanwhile shifts no other out of sight.
func (s Sync) fill(page *v1alpha1.Listing) {
	type entry struct {
		key string
		add func()
	}
	var entries []entry
	for _, o := range s.Failures {
		add := func() { page.Failures = append(page.Failures, o.ObjectFailure) }
		entries = append(entries, entry{fmt.Sprintf("%s/%s/%s/", o.Cluster, o.Namespace, o.Name), add})
	}
	for _, o := range s.Waiting {
		add := func() { page.Waiting = append(page.Waiting, o) }
		entries = append(entries, entry{fmt.Sprintf("%s/%s/%s/%s", o.Cluster, o.Namespace, o.Name, o.Resource), add})
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.key <= page.After })
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	if len(entries) > pageSize {
		entries, page.Next = entries[:pageSize], entries[pageSize-1].key
	}
	for _, e := range entries {
		e.add()
	}
}
