package dispatch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file relays the events of copies to their sources.

// watchEvents does nothing for a definition that relays none.
func (d *Dispatcher) watchEvents() (release func()) {
	types := d.config.Plan.Feedback.EventTypes
	if len(types) == 0 {
		return func() {}
	}
	about := fields.OneTermEqualSelector("involvedObject.kind", d.config.Plan.Service.Kind)
	if len(types) == 1 {
		about = fields.AndSelectors(about, fields.OneTermEqualSelector("type", types[0]))
	}
	query := apiserver.Query{Resource: apiserver.Events, Fields: about.String()}
	events, release := d.config.Service.Watch(query, apiserver.Handler{
		Object: func(_, after *object.Object) {
			if after != nil {
				d.relay(after, nil)
			}
		},
		State: d.Recheck,
	})
	d.events.Store(events)
	return release
}

// relayEarlier offers an endpoint's tenants, once, the events from before it was watched.
func (e *endpoint) relayEarlier() {
	events := e.dispatcher.events.Load()
	if events == nil || e.relayedEarlier {
		return
	}
	e.relayedEarlier, _ = events.State()
	earlier := events.All()
	slices.SortFunc(earlier, func(a, b *object.Object) int {
		return apiserver.LastSeen(a).Compare(apiserver.LastSeen(b))
	})
	for _, event := range earlier {
		e.dispatcher.relay(event, e)
	}
}

// relay takes the endpoint that is catching up, or nil for an event that has just happened.
func (d *Dispatcher) relay(stored *object.Object, catchingUp *endpoint) {
	var event corev1.Event
	if stored.Into(&event) != nil {
		return
	}
	about := event.InvolvedObject
	copied := d.copies.Get(object.Key{Namespace: about.Namespace, Name: about.Name})
	group := schema.FromAPIVersionAndKind(about.APIVersion, about.Kind).Group
	if copied == nil || about.UID != copied.UID && (about.UID != "" || group != d.config.Plan.Service.Group) {
		return
	}
	link := d.config.Keeper.Whose(copied)
	if link.Standing != record.Recorded || copied.Label(record.AgentKey) != d.config.Keeper.Agent {
		return
	}
	for _, e := range d.holding(link.Source) {
		source := e.site.Sources.Get(link.Source)
		if source == nil || catchingUp != nil && e != catchingUp {
			continue
		}
		e.site.Notices.Post(apiserver.Event{
			Kind: d.config.Plan.Tenant.GroupVersionKind(), Key: source.Key, UID: source.UID,
			Component: "syncagent-relay", Warning: event.Type == corev1.EventTypeWarning, Reason: event.Reason,
			Message:  feedback.InTenantsNames(event.Message, source.Key, copied.Key, link.Record.References),
			Occurred: apiserver.LastSeen(stored), MayBeKnown: catchingUp != nil,
		})
	}
}

func (d *Dispatcher) relayWarnings() []string {
	if events := d.events.Load(); events != nil {
		if _, err := events.State(); err != nil && !failure.IsFleeting(err) {
			return []string{(&failure.Outage{Resource: object.ServiceSide.Resource(apiserver.Events), Err: err}).Error()}
		}
	}
	return nil
}
