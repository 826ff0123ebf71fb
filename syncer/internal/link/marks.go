package link

import (
	"maps"
	"slices"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// The labels and annotations that api-syncagent also uses.
const (
	ClusterLabel       = Prefix + "remote-object-cluster"
	NameHashLabel      = Prefix + "remote-object-name-hash"
	NamespaceHashLabel = Prefix + "remote-object-namespace-hash"
	AgentKey           = Prefix + "agent-name"

	NameAnnotation        = Prefix + "remote-object-name"
	NamespaceAnnotation   = Prefix + "remote-object-namespace"
	PathAnnotation        = Prefix + "remote-object-workspace-path"
	PropagationAnnotation = Prefix + "deletion-propagation-policy"

	// PausedAnnotation, set to "true" on a copy, stops every write to it.
	PausedAnnotation = Prefix + "paused"
	// RetainedAnnotation holds the time at which a copy's source was deleted, and the copy kept.
	RetainedAnnotation = Prefix + "retained-at"

	// AnnouncementPrefix starts the annotations that tell a tenant of related copies.
	AnnouncementPrefix = "related-resources." + Prefix
)

// LeasePrefix and the agent's name make up the name of its lease. That is also
// api-syncagent's, so that the two never lead at once.
const LeasePrefix = "syncagent."

// Marks are the labels and annotations that the agent keeps on a copy. An empty value means absence.
type Marks struct{ Labels, Annotations map[string]string }

// MarksFor returns the marks of a primary's copy.
func MarksFor(source kube.Key, agent, workspacePath string) Marks {
	return Marks{
		Labels: map[string]string{
			ClusterLabel:       source.Cluster,
			NameHashLabel:      expr.SHA1(source.Name),
			NamespaceHashLabel: namespaceHash(source),
			AgentKey:           agent,
		},
		Annotations: map[string]string{
			NameAnnotation:      source.Name,
			NamespaceAnnotation: source.Namespace,
			PathAnnotation:      workspacePath,
			RetainedAnnotation:  "",
		},
	}
}

// Paused reports whether a copy must not be written.
func Paused(copied *kube.Object) bool { return copied.Annotation(PausedAnnotation) == "true" }

func namespaceHash(source kube.Key) string {
	if source.Namespace == "" {
		return ""
	}
	return expr.SHA1(source.Namespace)
}

// Apply writes the marks into an object's content.
func (m Marks) Apply(content map[string]any) {
	for field, marks := range map[string]map[string]string{"labels": m.Labels, "annotations": m.Annotations} {
		for key, value := range marks {
			if value == "" {
				delete(kube.LookupMap(content, "metadata", field), key)
			} else {
				kube.Submap(content, "metadata", field)[key] = value
			}
		}
	}
}

// AreOn reports whether [Marks.Apply] would leave an object as it is.
func (m Marks) AreOn(object *kube.Object) bool {
	match := func(marks map[string]string, read func(key string) string) bool {
		for key, value := range marks {
			if read(key) != value {
				return false
			}
		}
		return true
	}
	return match(m.Labels, object.Label) && match(m.Annotations, object.Annotation)
}

// Selector returns a label selector that every intact copy of a source matches.
func Selector(source kube.Key) string {
	return ClusterLabel + "=" + source.Cluster + "," + NameHashLabel + "=" + expr.SHA1(source.Name)
}

// reservedPrefixes start the keys that belong to the agent or to kcp.
var reservedPrefixes = []string{Prefix, AnnouncementPrefix, "claimed.internal.apis.kcp.io/"}

func reserved(key string) bool {
	return key == logicalcluster.AnnotationKey || key == corev1.LastAppliedConfigAnnotation ||
		slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// Payload returns the part of an object's content that is copied. It runs
// after the mutations, so no rule can let a tenant forge a mark.
func Payload(content map[string]any) map[string]any {
	payload := maps.Clone(content)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(payload, field)
	}
	if prefix, _ := kube.Lookup(content, "metadata", "generateName"); prefix != nil {
		kube.Submap(payload, "metadata")["generateName"] = prefix
	}
	for _, field := range []string{"labels", "annotations"} {
		for key, value := range kube.LookupMap(content, "metadata", field) {
			if !reserved(key) {
				kube.Submap(payload, "metadata", field)[key] = value
			}
		}
	}
	return payload
}

// MarkedSource returns the source that an object's marks name. Unlike a record, marks may have been copied.
func MarkedSource(object *kube.Object) kube.Key {
	return kube.Key{Cluster: object.Label(ClusterLabel), Namespace: object.Annotation(NamespaceAnnotation), Name: object.Annotation(NameAnnotation)}
}
