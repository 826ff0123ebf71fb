// Package legacy reads and makes api-syncagent's state Secrets, each of which
// holds what was last synced for one primary and its related objects.
package legacy

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

const stateLabel = link.Prefix + "object-state"

// Selector matches every state Secret.
const Selector = stateLabel + "=true"

// State maps the [EntryKey] of each source and original to its JSON as last synced.
type State map[string][]byte

func hash(value any) string {
	encoded, _ := json.Marshal(value) // Strings always encode.
	return expr.SHA1(string(encoded) + "\n")
}

// SecretName returns the name of a source's state Secret. kind is the published one.
func SecretName(kind schema.GroupVersionKind, source kube.Key) string {
	return fmt.Sprintf("obj-state-%s-%.20s", source.Cluster, hash(map[string]string{
		"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "name": source.Name, "namespace": source.Namespace,
	}))
}

// EntryKey returns an object's key within a state. The kind plays no part in it.
func EntryKey(object kube.Key) string {
	return hash(struct{ ClusterName, WorkspacePath, Namespace, Name string }{object.Cluster, "", object.Namespace, object.Name})
}

// Read returns a source's state, which is empty if it has none. Any other
// failure must stop the takeover, or the provider's edits would be overwritten.
func Read(ctx context.Context, service *kube.Server, namespace string, kind schema.GroupVersionKind, source kube.Key) (State, error) {
	key := kube.Key{Namespace: namespace, Name: SecretName(kind, source)}
	secret, err := service.Get(ctx, kube.Secrets, key)
	if kube.IsGone(err, key.Name) {
		return State{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the state Secret %s: %w", key, err)
	}
	return Of(secret)
}

// Of returns the state in a Secret.
func Of(secret *kube.Object) (State, error) {
	var decoded corev1.Secret
	if err := secret.Into(&decoded); err != nil {
		return nil, fmt.Errorf("read the state Secret %s: %w", secret.Key, err)
	}
	return decoded.Data, nil
}

// Has reports whether api-syncagent has synced an object of any kind at a key.
func (s State) Has(object kube.Key) bool {
	_, found := s[EntryKey(object)]
	return found
}

// Sent returns the fields that were last sent for an object, as a record would
// list them. It is empty if the entry is unreadable, or is for another kind.
func (s State) Sent(object kube.Key, kind string, mode merge.Mode) (merge.Fields, error) {
	content, _ := kube.Decode(string(s[EntryKey(object)]))
	if content["kind"] != kind {
		return nil, nil
	}
	return merge.Describe(link.Payload(content), mode)
}

// Put notes a payload as the last one that was sent for an object.
func (s State) Put(object kube.Key, kind schema.GroupVersionKind, payload map[string]any) error {
	encoded, err := json.Marshal(kube.Dress(payload, kind, object))
	s[EntryKey(object)] = encoded
	return err
}

// Secret returns the state Secret of a source.
func (s State) Secret(namespace string, kind schema.GroupVersionKind, source kube.Key) *corev1.Secret {
	labels := map[string]string{stateLabel: "true"}
	for key, value := range link.MarksFor(source, "", "").Labels {
		if value != "" {
			labels[key] = value
		}
	}
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: SecretName(kind, source), Labels: labels},
		Type:       corev1.SecretTypeOpaque, Data: s,
	}
}

// Primary returns the source of a published kind that a Secret with this state is named after.
func (s State) Primary(secret *kube.Object, kind schema.GroupVersionKind) (source kube.Key, found bool) {
	for _, entry := range s {
		metadata := gjson.GetBytes(entry, "metadata")
		source = kube.Key{Cluster: secret.Label(link.ClusterLabel), Namespace: metadata.Get("namespace").Str, Name: metadata.Get("name").Str}
		if SecretName(kind, source) == secret.Name {
			return source, true
		}
	}
	return kube.Key{}, false
}
