// Package notice tells tenants of their objects through events. An object has one event for each
// reason, a tenant gets them at a bounded rate, and a warning that still holds is there to be seen.
package notice

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// standingLabel marks the events that are watched, so that one which expires is posted again.
const standingLabel = record.Prefix + "standing"

// A Board holds the events for the tenants of one server. Only Flush and Drain block.
type Board struct {
	server *apiserver.Server
	// wake asks for a call of Flush.
	wake func(tenant string)

	mu    sync.Mutex // guards the fields below
	desks map[string]*desk
	// standing is open only while something is pinned.
	standing *apiserver.Cache
	release  func()
	pins     int
}

// NewBoard takes a function that must not block, and has [Board.Flush] called for a tenant.
func NewBoard(server *apiserver.Server, wake func(tenant string)) *Board {
	return &Board{server: server, wake: wake, desks: map[string]*desk{}}
}

// edit runs a function on a tenant's desk, and has that flushed if the function says so.
func (b *Board) edit(tenant string, change func(d *desk) (news bool)) {
	b.mu.Lock()
	d := b.desks[tenant]
	if d == nil {
		d = newDesk()
	}
	before := len(d.pins)
	news := change(d)
	b.pins += len(d.pins) - before
	if news {
		b.desks[tenant] = d
	}
	b.mu.Unlock()
	if news {
		b.wake(tenant)
	}
}

// Post tells of something that has happened.
func (b *Board) Post(event apiserver.Event) {
	b.edit(event.Key.Tenant, func(d *desk) bool { return d.post(event, time.Now()) })
}

// Pin tells of something that holds until the object gets another pin, or loses it.
func (b *Board) Pin(event apiserver.Event) {
	event.Labels = map[string]string{standingLabel: "true"}
	b.edit(event.Key.Tenant, func(d *desk) bool { return d.pin(event, time.Now()) })
}

// Unpin lets an object's standing event expire.
func (b *Board) Unpin(key object.Key) {
	b.mu.Lock()
	d := b.desks[key.Tenant]
	pinned := d != nil && d.pins[key] != nil
	b.mu.Unlock()
	if pinned {
		b.edit(key.Tenant, func(d *desk) bool { return d.unpin(key) })
	}
}

// Flush posts a tenant's next event, unless refusal says why none can be. It returns when to go on, or zero.
// Calls for one tenant must not overlap.
func (b *Board) Flush(ctx context.Context, tenant string, refusal error) time.Duration {
	b.mu.Lock()
	b.followPins()
	d := b.desks[tenant]
	if d == nil {
		b.mu.Unlock()
		return 0
	}
	next, wait := d.next(time.Now())
	if next == nil {
		if wait == 0 {
			delete(b.desks, tenant)
		}
		b.mu.Unlock()
		return wait
	}
	sent := *next
	b.mu.Unlock()

	err := refusal
	if err == nil {
		err = b.server.Aggregate(ctx, sent.event, max(sent.sending, 1))
	}
	if refusal == nil && sent.goesApart(err) {
		err = b.server.PostApart(ctx, sent.event, sent.sending)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if d.done(next, err, time.Now()) {
		logr.FromContextOrDiscard(ctx).Info("Could not post an event, and will try again",
			"reason", sent.event.Reason, "about", sent.event.Key.String(), "cause", err.Error())
	}
	return failure.Breather
}

// followPins needs the lock. A cache calls its handlers without any lock of its own.
func (b *Board) followPins() {
	switch {
	case b.pins > 0 && b.standing == nil:
		query := apiserver.Query{Resource: apiserver.Events, Labels: standingLabel, MetadataOnly: true}
		b.standing, b.release = b.server.Watch(query, apiserver.Handler{Object: b.eventChanged, State: b.recheck})
	case b.pins == 0 && b.standing != nil:
		b.release()
		b.standing = nil
	}
}

func (b *Board) eventChanged(before, after *object.Object) {
	if after == nil {
		b.edit(before.Tenant, func(d *desk) bool { return d.vanished(before.Key, time.Now()) })
	}
}

// recheck finds the events that have gone before the watch began.
func (b *Board) recheck() {
	var gone []object.Key
	b.mu.Lock()
	for _, d := range b.desks {
		for _, pinned := range d.pins {
			if place := pinned.event.Place(); b.standing != nil && b.standing.Get(place) == nil {
				gone = append(gone, place)
			}
		}
	}
	standing := b.standing
	b.mu.Unlock()
	for _, place := range gone {
		if _, err := standing.State(); err == nil {
			b.edit(place.Tenant, func(d *desk) bool { return d.vanished(place, time.Now()) })
		}
	}
}

// Drain makes one short try at the events that a successor would not post, since they are of what has passed.
// No call of Flush may be under way.
func (b *Board) Drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var tenants sync.WaitGroup
	b.mu.Lock()
	for _, d := range b.desks {
		if parting := d.parting(); len(parting) > 0 {
			tenants.Go(func() {
				for _, n := range parting {
					_ = b.server.Aggregate(ctx, n.event, n.occurrences) // The log has each warning too.
				}
			})
		}
	}
	b.mu.Unlock()
	tenants.Wait()
}

// Close drops what has not been posted. Nothing else may be called afterwards.
func (b *Board) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.desks)
	b.pins = 0
	b.followPins()
}
