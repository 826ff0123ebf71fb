package apiserver

import (
	"cmp"
	"context"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Event is a core event. Its sender sees to it that it marks a change.
type Event struct {
	Kind            schema.GroupVersionKind
	Key             object.Key
	UID             types.UID
	Warning         bool
	Component       string
	Reason, Message string
}

// Record posts an event. Failing to is logged, and is no reason to retry anything.
func (s *Server) Record(ctx context.Context, event Event) {
	if s.settings.DryRun != nil {
		return
	}
	now := metav1.Now()
	where := object.Key{Tenant: event.Key.Tenant, Namespace: cmp.Or(event.Key.Namespace, metav1.NamespaceDefault)}
	posted := corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: strings.ToLower(event.Kind.Kind) + "-", Namespace: where.Namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: event.Kind.GroupVersion().String(), Kind: event.Kind.Kind,
			Namespace: event.Key.Namespace, Name: event.Key.Name, UID: event.UID,
		},
		Type:           corev1.EventTypeNormal,
		Reason:         event.Reason,
		Message:        failure.Shorten(event.Message, failure.MessageLimit),
		Source:         corev1.EventSource{Component: event.Component},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Warning {
		posted.Type = corev1.EventTypeWarning
	}
	if _, err := s.Create(ctx, corev1.SchemeGroupVersion.WithResource("events"), where, posted); err != nil {
		logr.FromContextOrDiscard(ctx).V(1).Info("Could not post an event", "reason", event.Reason, "cause", err)
	}
}
