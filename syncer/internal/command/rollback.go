package command

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/takeover"
)

// stateWrites covers the sources that have been taken over. The state of the others is still api-syncagent's own.
func (m *migration) stateWrites(ctx context.Context, found holdings) (jobs []job) {
	// Without its record, the next takeover reads the state Secret, which will be the newer of the two by then.
	dropRecord := func(copied *object.Object) object.Change {
		return copied.EditMetadata(record.Annotate(record.Annotation, "").Apply)
	}
	for _, key := range slices.SortedFunc(maps.Keys(found.sources), object.Key.Compare) {
		if copied := found.copyOf[key]; copied.Record.Source != nil {
			name := "secrets " + m.namespace + "/" + takeover.SecretName(found.plan.Tenant.GroupVersionKind(), key)
			jobs = append(jobs, job{name, func() error {
				if err := m.writeState(ctx, found, found.sources[key], copied); err != nil {
					return err
				}
				return rewrite(ctx, m.Server, found.plan.Service.GroupVersionResource, copied.Key, dropRecord)
			}})
		}
	}
	return jobs
}

func (m *migration) writeState(ctx context.Context, found holdings, source located, copied linkedCopy) error {
	state := takeover.State{}
	maps.Copy(state, found.states[source.Key].state)
	uses, err := m.usesOf(ctx, source, copied, plan.LocatedLimit) // The state must fit into one Secret.
	if err != nil {
		return err
	}
	for _, use := range uses {
		i := slices.IndexFunc(found.plan.Related, func(entry *plan.Entry) bool { return entry.ID == use.Entry })
		if i < 0 || use.State != record.Active {
			continue
		}
		original, originalErr := m.fetch(ctx, source, use, use.Origin)
		related, relatedErr := m.fetch(ctx, source, use, use.Origin.Opposite())
		switch err := cmp.Or(originalErr, relatedErr); {
		case err == nil && found.keeper.WhoseRelated(related, source.Tenant, use).IsCopy():
			noteSent(ctx, state, found.plan.Related[i].Rules, original, related)
		case err != nil && !apierrors.IsNotFound(err):
			return err
		}
	}
	// The primary goes last, since a related object with its name has the same key.
	noteSent(ctx, state, found.plan.Rules, source.Object, copied.Object)

	secret := state.Secret(m.namespace, found.plan.Tenant.GroupVersionKind(), source.Key)
	key := object.Key{Namespace: secret.Namespace, Name: secret.Name}
	if _, err := m.Create(ctx, object.Secrets, key, secret); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return rewrite(ctx, m.Server, object.Secrets, key, func(existing *object.Object) object.Change {
		return existing.Edit(func(content map[string]any) { content["data"] = secret.Data })
	})
}

// noteSent puts into a state what the record says was sent, rather than what the
// source says now. api-syncagent then applies the edits that came after the agent stopped.
func noteSent(ctx context.Context, state takeover.State, rules plan.Rules, source, copied *object.Object) {
	if rec, err := record.Read(copied); err == nil {
		// If the rules fail now, the copy's values do.
		desired, _, _ := rules.Payload(ctx, source, plan.Target{Copy: copied})
		kind := schema.FromAPIVersionAndKind(source.Field("apiVersion").Str, source.Field("kind").Str)
		state.Put(source.Key, kind, merge.Rewind(copied.Content(), desired, rec.Fields))
	}
}
