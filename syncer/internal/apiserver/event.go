package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Events is the resource of core events.
var Events = corev1.SchemeGroupVersion.WithResource("events")

// Event is a core event. Its sender sees to it that it marks a change.
type Event struct {
	Kind            schema.GroupVersionKind
	Key             object.Key
	UID             types.UID
	Warning         bool
	Component       string
	Reason, Message string
	Labels          map[string]string
	// Occurred is set for an event that is relayed. With MayBeKnown, an earlier leader may have done that.
	Occurred   time.Time
	MayBeKnown bool
}

// Place returns where [Server.Aggregate] keeps the event.
func (e Event) Place() object.Key {
	about := string(e.UID) + e.Reason
	if !e.Occurred.IsZero() { // An operator may use one of our reasons, or one reason with both types.
		about += fmt.Sprint("/", e.Component, e.Warning)
	}
	name := strings.ToLower(e.Kind.Kind) + "-" + object.SHA1(about)[:16]
	return object.Key{Tenant: e.Key.Tenant, Namespace: cmp.Or(e.Key.Namespace, metav1.NamespaceDefault), Name: name}
}

func (e Event) content(count int32) corev1.Event {
	now := metav1.NewTime(cmp.Or(e.Occurred, time.Now()))
	content := corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Name: e.Place().Name, Namespace: e.Place().Namespace, Labels: e.Labels},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: e.Kind.GroupVersion().String(), Kind: e.Kind.Kind,
			Namespace: e.Key.Namespace, Name: e.Key.Name, UID: e.UID,
		},
		Type:           corev1.EventTypeNormal,
		Reason:         e.Reason,
		Message:        failure.Shorten(e.Message, failure.MessageLimit),
		Source:         corev1.EventSource{Component: e.Component},
		FirstTimestamp: now, LastTimestamp: now, Count: count,
	}
	if e.Warning {
		content.Type = corev1.EventTypeWarning
	}
	return content
}

// Record posts an event of its own. Failing to is logged, and is no reason to retry anything.
func (s *Server) Record(ctx context.Context, event Event) {
	if s.settings.DryRun != nil {
		return
	}
	if err := s.PostApart(ctx, event, 1); err != nil {
		logr.FromContextOrDiscard(ctx).Info("Could not post an event", "reason", event.Reason, "cause", err.Error())
	}
}

// PostApart creates an event under a new name.
func (s *Server) PostApart(ctx context.Context, event Event, occurrences int32) error {
	content := event.content(occurrences)
	content.Name, content.GenerateName = "", strings.ToLower(event.Kind.Kind)+"-"
	_, err := s.Create(ctx, Events, event.Place(), content)
	return err
}

// Aggregate adds some occurrences to the one event that an object has for a reason, and gives it the latest message.
func (s *Server) Aggregate(ctx context.Context, event Event, occurrences int32) error {
	if s.settings.DryRun != nil {
		return nil
	}
	if event.MayBeKnown {
		known, err := s.Get(ctx, Events, event.Place())
		if err == nil && !event.Occurred.After(known.Field("lastTimestamp").Time()) || apierrors.IsForbidden(err) {
			return nil
		}
	}
	content := event.content(occurrences)
	_, err := s.Create(ctx, Events, event.Place(), content)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	earlier, err := s.Get(ctx, Events, event.Place())
	if err == nil {
		_, err = s.Patch(ctx, Events, earlier, object.Change{Operations: []object.Operation{
			{Op: "add", Path: "/count", Value: earlier.Field("count").Int() + int64(occurrences)},
			{Op: "add", Path: "/message", Value: content.Message},
			{Op: "add", Path: "/lastTimestamp", Value: content.LastTimestamp},
		}})
	}
	if apierrors.IsForbidden(err) { // A tenant may let us do no more than create events.
		return s.PostApart(ctx, event, occurrences)
	}
	return err
}

// LastSeen covers the ways in which either API for events says when one last happened.
func LastSeen(event *object.Object) time.Time {
	times := []time.Time{event.CreatedAt()}
	for _, path := range []string{"lastTimestamp", "series.lastObservedTime"} {
		times = append(times, event.Field(path).Time())
	}
	return slices.MaxFunc(times, time.Time.Compare).Truncate(time.Second)
}
