package notice

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	// A tenant gets burst events at once, and then one in each interval.
	burst    = 50
	interval = time.Second
	// backlog bounds a tenant's events that wait and are not pinned. Warnings may take twice as much.
	backlog = 200
	// renewal is half of the hour after which a server drops an event by default. It stands in for the watch.
	renewal = 30 * time.Minute
	// patience is how long an event that is not pinned is tried.
	patience     = time.Hour
	longestRetry = 15 * time.Second
)

// A desk decides which of one tenant's events is posted when. It does no I/O.
type desk struct {
	limiter *rate.Limiter
	// notices is by the events' places, and pins by their objects.
	notices, pins map[object.Key]*notice
	// failed is the gist of the last failure, if nothing has been posted since.
	failed string
}

type notice struct {
	event apiserver.Event
	// occurrences wait to be posted, and sending are on their way. last is the time of the latest.
	occurrences, sending int32
	last, due            time.Time
	retry                time.Duration
	// posted is zero once the event has vanished. pause is how long the next one waits if it vanishes young.
	posted time.Time
	pause  time.Duration
}

// goesApart reports whether a warning has waited long enough for the earlier event, which kcp 0.26 can hide from us.
// A mere renewal does not go apart, since an event that is hidden also seems to have vanished.
func (n notice) goesApart(err error) bool {
	return apierrors.IsNotFound(err) && n.event.Warning && n.sending > 0 && n.retry == longestRetry
}

func newDesk() *desk {
	return &desk{
		limiter: rate.NewLimiter(rate.Every(interval), burst),
		notices: map[object.Key]*notice{}, pins: map[object.Key]*notice{},
	}
}

func (d *desk) add(event apiserver.Event, now time.Time) *notice {
	n := d.notices[event.Place()]
	if n == nil {
		n = &notice{}
		d.notices[event.Place()] = n
	}
	if n.occurrences == 0 { // Otherwise it keeps its place in the line.
		n.due = now
	}
	n.event, n.occurrences, n.last = event, n.occurrences+1, now
	return n
}

// post, pin, unpin and vanished report whether they have changed anything.
func (d *desk) post(event apiserver.Event, now time.Time) bool {
	waiting := len(d.notices) - len(d.pins)
	if d.notices[event.Place()] == nil && (waiting >= 2*backlog || waiting >= backlog && !event.Warning) {
		return false
	}
	d.add(event, now)
	return true
}

func (d *desk) pin(event apiserver.Event, now time.Time) bool {
	if former := d.pins[event.Key]; former != nil && former.event.Place() != event.Place() {
		d.unpin(event.Key)
	} else if former != nil && former.event.Message == event.Message {
		return false
	}
	d.pins[event.Key] = d.add(event, now)
	return true
}

// unpin also withdraws an event that has not been posted, since it is no longer true.
func (d *desk) unpin(key object.Key) bool {
	n := d.pins[key]
	if n != nil {
		delete(d.pins, key)
		delete(d.notices, n.event.Place())
	}
	return n != nil
}

// vanished waits longer each time that an event does so at once. kcp 0.26 keeps hiding events and showing them again.
func (d *desk) vanished(place object.Key, now time.Time) bool {
	n := d.notices[place]
	if n == nil || n.occurrences > 0 || n.posted.IsZero() {
		return false
	}
	if now.Sub(n.posted) > time.Minute {
		n.pause = 0
	}
	n.due, n.posted, n.pause = now.Add(n.pause), time.Time{}, min(max(4*n.pause, interval), renewal)
	return true
}

// next returns the notice to post now, or else when to ask again. With neither, the desk can go.
func (d *desk) next(now time.Time) (first *notice, wait time.Duration) {
	for _, n := range d.notices {
		if first == nil || n.due.Before(first.due) {
			first = n
		}
	}
	switch {
	case first == nil: // A new desk would start with a full burst.
		return nil, time.Duration((burst - d.limiter.TokensAt(now)) * float64(interval)).Round(interval)
	case first.due.After(now):
		return nil, first.due.Sub(now)
	case !d.limiter.AllowN(now, 1):
		return nil, interval
	}
	first.posted, first.due = now, now.Add(renewal) // From now on it may vanish, which brings this forward.
	first.sending, first.occurrences = first.occurrences, 0
	return first, 0
}

// done takes what came of posting a notice. It reports whether that is a new kind of failure.
func (d *desk) done(n *notice, err error, now time.Time) (news bool) {
	homeless := failure.IsNamespaceMissing(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if hidden := n.sending == 0 && apierrors.IsNotFound(err) && !homeless; err == nil || hidden {
		n.retry, d.failed = 0, ""
	} else {
		n.retry = min(max(2*n.retry, interval), longestRetry)
		n.due, n.occurrences = now.Add(n.retry), n.occurrences+n.sending
		news, d.failed = !homeless && d.failed != failure.Gist(err.Error()), failure.Gist(err.Error())
	}
	finished := n.occurrences == 0 || homeless || now.Sub(n.last) > patience
	if finished && d.pins[n.event.Key] != n && d.notices[n.event.Place()] == n {
		delete(d.notices, n.event.Place())
	}
	return news
}

// parting returns up to a burst of the notices that wait and are not pinned, the warnings first.
func (d *desk) parting() []notice {
	var warnings, others []notice
	for _, n := range d.notices {
		switch {
		case n.occurrences == 0, d.pins[n.event.Key] == n:
		case n.event.Warning:
			warnings = append(warnings, *n)
		default:
			others = append(others, *n)
		}
	}
	return slices.Concat(warnings, others)[:min(burst, len(warnings)+len(others))]
}
