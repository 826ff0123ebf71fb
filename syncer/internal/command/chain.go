package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file gathers the parts of a description.

// membersShown bounds the objects that are shown of one set, and eventsShown the events of one side.
const membersShown, eventsShown = 20, 10

type objectSummary struct {
	Kind       string             `json:"kind"`
	UID        types.UID          `json:"uid"`
	Generation int64              `json:"generation,omitempty"`
	CreatedAt  time.Time          `json:"createdAt"`
	DeletedAt  time.Time          `json:"deletedAt,omitzero"`
	Finalizers []string           `json:"finalizers,omitempty"`
	Phase      string             `json:"phase,omitempty"`
	Conditions []conditionSummary `json:"conditions,omitempty"`
}

type conditionSummary struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// summarize passes nil through.
func summarize(obj *object.Object) *objectSummary {
	if obj == nil {
		return nil
	}
	s := &objectSummary{
		Kind: obj.Field("kind").Str, UID: obj.UID, Generation: obj.Generation(), CreatedAt: obj.CreatedAt(),
		DeletedAt: obj.DeletedAt(), Finalizers: obj.Finalizers(), Phase: obj.Field("status.phase").Str,
	}
	for _, c := range obj.Field("status.conditions").Array() {
		s.Conditions = append(s.Conditions, conditionSummary{
			c.Get("type").Str, c.Get("status").String(), c.Get("reason").Str,
			failure.Shorten(c.Get("message").Str, failure.MessageLimit),
		})
	}
	return s
}

func (s *objectSummary) text(line func(label, value string), role, name string) {
	if s == nil {
		line(role, strings.TrimSpace(name+" (none)"))
		return
	}
	line(role, fmt.Sprintf("%s %s, generation %d, %s old", s.Kind, name, s.Generation, age(s.CreatedAt)))
	if !s.DeletedAt.IsZero() {
		line("  Deleted", age(s.DeletedAt)+" ago")
	}
	line("  Finalizers", strings.Join(s.Finalizers, ", "))
	line("  Phase", s.Phase)
	for _, c := range s.Conditions {
		line("  Condition", strings.TrimSpace(fmt.Sprintf("%s=%s %s %s", c.Type, c.Status, c.Reason, c.Message)))
	}
}

type relatedSummary struct {
	Entry    string `json:"entry"`
	Resource string `json:"resource"`
	// Origin is tenant or service.
	Origin   string `json:"origin"`
	Original string `json:"original"`
	Copy     string `json:"copy"`
	State    string `json:"state"`
}

// relatedTo reads no bodies.
func (a *agent) relatedTo(ctx context.Context, p pair) (all []relatedSummary, err error) {
	source, uses := p.source, p.copied.Record.Uses
	source.Object = &object.Object{Key: p.key}
	if source.endpoint != nil {
		if uses, err = a.usesOf(ctx, source, p.copied, membersShown); err != nil {
			uses = p.copied.Record.Uses
		}
	}
	for _, use := range uses {
		state := func(side object.Side, role string) string {
			server, at := a.serverOn(side, source), use.On(side)
			if server == nil || use.IsHeader() {
				return "the " + role + " is out of sight"
			}
			switch found, getErr := server.GetMetadata(ctx, at.GroupVersionResource(), at.Key(side, p.key.Tenant)); {
			case apierrors.IsNotFound(getErr):
				return "there is no " + role
			case getErr != nil:
				err = cmp.Or(err, getErr)
				return "the " + role + " is out of sight"
			case found.Terminating():
				return "the " + role + " is being deleted"
			}
			return ""
		}
		r := relatedSummary{
			Entry: use.Entry, Resource: use.Copy.GroupVersionResource().GroupResource().String(), Origin: "service",
			Original: path.Join(use.Original.Namespace, cmp.Or(use.Original.Name, "*")),
			Copy:     path.Join(use.Copy.Namespace, cmp.Or(use.Copy.Name, "*")),
			State: cmp.Or(state(use.Origin, "original"), state(use.Origin.Opposite(), "copy"),
				strings.ToLower(string(use.State)), "both exist"),
		}
		if use.Supplied() {
			r.Origin = "tenant"
		}
		all = append(all, r)
	}
	return all, err
}

type eventSummary struct {
	// On is source or copy.
	On       string    `json:"on"`
	LastSeen time.Time `json:"lastSeen"`
	Type     string    `json:"type"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
}

func (a *agent) eventsOf(ctx context.Context, p pair) (all []eventSummary, failed error) {
	for on, about := range map[string]located{"source": p.source, "copy": {p.copied.Object, a.Server}} {
		if about.Object == nil {
			continue
		}
		query := apiserver.Query{
			Resource: apiserver.Events, Tenant: about.Tenant, Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault),
		}
		if on == "copy" { // A kcp endpoint takes no such selector.
			query.Fields = fields.OneTermEqualSelector("involvedObject.name", about.Name).String()
		}
		found, _, err := about.endpoint.List(ctx, query, "Event")
		failed = errors.Join(failed, failure.Wrap(err, "the events of the %s", on))
		var events []eventSummary
		for _, event := range found {
			involved := event.Field("involvedObject")
			byName := involved.Get("name").Str == about.Name && involved.Get("kind").Str == about.Field("kind").Str
			if uid := types.UID(involved.Get("uid").Str); uid == about.UID || uid == "" && byName {
				events = append(events, eventSummary{
					on, apiserver.LastSeen(event), event.Field("type").Str, event.Field("reason").Str,
					failure.Shorten(event.Field("message").Str, failure.MessageLimit),
				})
			}
		}
		slices.SortFunc(events, eventSummary.compare)
		all = append(all, events[max(0, len(events)-eventsShown):]...)
	}
	slices.SortFunc(all, eventSummary.compare)
	return all, failed
}

func (e eventSummary) compare(other eventSummary) int {
	return cmp.Or(e.LastSeen.Compare(other.LastSeen), cmp.Compare(other.On, e.On), cmp.Compare(e.Reason, other.Reason))
}
