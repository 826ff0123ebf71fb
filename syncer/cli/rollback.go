package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/legacy"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

func sortedKeys[V any](values map[kube.Key]V) []kube.Key {
	return slices.SortedFunc(maps.Keys(values), func(a, b kube.Key) int { return strings.Compare(a.String(), b.String()) })
}

// stateWrites covers the sources that have been taken over. The state of the others is still api-syncagent's own.
func (m *migration) stateWrites(ctx context.Context, found inventory) []job {
	var jobs []job
	for _, key := range sortedKeys(found.sources) {
		if copied := found.copies[key]; copied.record.Source != nil {
			name := "secrets " + m.namespace + "/" + legacy.SecretName(found.plan.Tenant.GroupVersionKind(), key)
			jobs = append(jobs, job{name, func() error {
				if err := m.writeState(ctx, found, found.sources[key], copied); err != nil {
					return copier.Redact(err)
				}
				return m.dropRecord(ctx, found.plan, copied.Key)
			}})
		}
	}
	return jobs
}

// dropRecord makes the next takeover read the state Secret, which will be newer than the record by then.
func (m *migration) dropRecord(ctx context.Context, p *plan.Plan, key kube.Key) error {
	return rewrite(ctx, m.Server, p.Service.GroupVersionResource, key, func(copied *kube.Object) (kube.Change, error) {
		return kube.Edit(copied, link.Marks{Annotations: map[string]string{link.RecordAnnotation: ""}}.Apply)
	})
}

func (m *migration) writeState(ctx context.Context, found inventory, source located, copied linkedCopy) error {
	state := legacy.State{}
	maps.Copy(state, found.states[source.Key].state)
	for _, use := range copied.record.Uses {
		i := slices.IndexFunc(found.plan.Related, func(entry *plan.Entry) bool { return entry.ID == use.Entry })
		if i < 0 || use.State != link.Active {
			continue
		}
		original, originalErr := m.fetch(ctx, source, use.Origin, use.Original)
		related, err := m.fetch(ctx, source, plan.Opposite(use.Origin), use.Copy)
		if err = cmp.Or(originalErr, err); err == nil {
			err = noteSent(state, found.plan.Related[i].Rules, original, related)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	// The primary goes last, since a related object with its name has the same key.
	if err := noteSent(state, found.plan.Rules, source.Object, copied.Object); err != nil {
		return err
	}

	secret := state.Secret(m.namespace, found.plan.Tenant.GroupVersionKind(), source.Key)
	key := kube.Key{Namespace: secret.Namespace, Name: secret.Name}
	if _, err := m.Create(ctx, kube.Secrets, key, secret); !apierrors.IsAlreadyExists(err) {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
	if err != nil {
		return err
	}
	return rewrite(ctx, m.Server, kube.Secrets, key, func(existing *kube.Object) (kube.Change, error) {
		return kube.Edit(existing, func(edited map[string]any) { edited["data"] = content["data"] })
	})
}

// noteSent puts into a state what the record says was sent, rather than what the
// source says now. api-syncagent then applies the edits that came after the agent stopped.
func noteSent(state legacy.State, rules plan.Rules, source, copied *kube.Object) error {
	record, recordErr := link.Read(copied)
	if recordErr != nil {
		return nil //nolint:nilerr // It is not our copy, so there is nothing to say of it.
	}
	current, err := copied.Content()
	if err != nil {
		return err
	}
	desired, _, _ := rules.Payload(source, plan.Target{Copy: copied}) // If the rules fail now, the copy's values have to do.
	kind := schema.FromAPIVersionAndKind(source.Field("apiVersion").Str, source.Field("kind").Str)
	return state.Put(source.Key, kind, merge.Rewind(current, desired, record.Fields))
}
