// Package takeover reads and makes api-syncagent's state Secrets, each of which holds what
// was last synced for one primary and its related objects. The core sees them only as records.
package takeover

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const stateLabel = record.Prefix + "object-state"

// Selector matches every state Secret.
const Selector = stateLabel + "=true"

// State maps the [EntryKey] of each source and original to its JSON as last synced.
type State map[string][]byte

func hash(value any) string { return object.SHA1(string(object.Encode(value)) + "\n") }

// SecretName returns the name of a source's state Secret. kind is the published one.
func SecretName(kind schema.GroupVersionKind, source object.Key) string {
	return fmt.Sprintf("obj-state-%s-%.20s", source.Tenant, hash(map[string]string{
		"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "name": source.Name, "namespace": source.Namespace,
	}))
}

// EntryKey returns an object's key within a state. The kind plays no part in it.
func EntryKey(key object.Key) string {
	return hash(struct{ ClusterName, WorkspacePath, Namespace, Name string }{key.Tenant, "", key.Namespace, key.Name})
}

// Reader finds the state Secrets of one definition's sources.
type Reader struct {
	Service   *apiserver.Server
	Namespace string
	Plan      *plan.Plan
}

// For returns the records that a source inherits. It reads the Secret when first asked, and only once.
// Any failure but its absence stops the takeover, or the provider's edits would be overwritten.
func (r Reader) For(ctx context.Context, source object.Key) record.Inherit {
	read := sync.OnceValues(func() (State, error) {
		key := object.Key{Namespace: r.Namespace, Name: SecretName(r.Plan.Tenant.GroupVersionKind(), source)}
		secret, err := r.Service.Get(ctx, object.Secrets, key)
		switch {
		case failure.IsGone(err, key.Name):
			return nil, nil
		case err != nil:
			return nil, fmt.Errorf("read the state Secret %s: %w", key, err)
		}
		return Of(secret)
	})
	return func(original object.Key, kind string, mode record.Mode) (rec record.Record, found bool, err error) {
		state, err := read()
		if sent := state.Sent(original, kind, r.Plan.Rules.Reserved); sent != nil {
			rec.Fields, err = record.Describe(sent, mode)
		}
		return rec, state.Has(original), err
	}
}

// Of returns the state in a Secret.
func Of(secret *object.Object) (State, error) {
	var decoded corev1.Secret
	if err := secret.Into(&decoded); err != nil {
		return nil, fmt.Errorf("read the state Secret %s: %w", secret.Key, err)
	}
	return decoded.Data, nil
}

// Has reports whether api-syncagent has synced an object of any kind at a key.
func (s State) Has(key object.Key) bool {
	_, found := s[EntryKey(key)]
	return found
}

// Sent returns the last payload that was sent for an object, or nil if that is not known.
func (s State) Sent(key object.Key, kind string, reserved record.Reserved) map[string]any {
	content, _ := object.Decode(string(s[EntryKey(key)]))
	if content["kind"] != kind { // Objects of two kinds can share an entry.
		return nil
	}
	return reserved.Payload(content)
}

// Put notes a payload as the last one that was sent for an object.
func (s State) Put(key object.Key, kind schema.GroupVersionKind, payload map[string]any) {
	s[EntryKey(key)] = object.Encode(object.Named(payload, kind, key))
}

// Secret returns the state Secret of a source.
func (s State) Secret(namespace string, kind schema.GroupVersionKind, source object.Key) *corev1.Secret {
	labels := record.MarksFor(source, "", "").Labels
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	labels[stateLabel] = "true"
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: SecretName(kind, source), Labels: labels},
		Type:       corev1.SecretTypeOpaque, Data: s,
	}
}

// Primary returns the source of a published kind that a Secret with this state is named after.
func (s State) Primary(secret *object.Object, kind schema.GroupVersionKind) (source object.Key, found bool) {
	source.Tenant = secret.Label(record.TenantLabel)
	for _, entry := range s {
		metadata := gjson.GetBytes(entry, "metadata")
		source.Namespace, source.Name = metadata.Get("namespace").Str, metadata.Get("name").Str
		if SecretName(kind, source) == secret.Name {
			return source, true
		}
	}
	return object.Key{}, false
}
