package record

import (
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// The labels and annotations that api-syncagent also uses.
const (
	TenantLabel        = Prefix + "remote-object-cluster"
	NameHashLabel      = Prefix + "remote-object-name-hash"
	NamespaceHashLabel = Prefix + "remote-object-namespace-hash"
	AgentKey           = Prefix + "agent-name"

	NameAnnotation        = Prefix + "remote-object-name"
	NamespaceAnnotation   = Prefix + "remote-object-namespace"
	PathAnnotation        = Prefix + "remote-object-workspace-path"
	PropagationAnnotation = Prefix + "deletion-propagation-policy"

	// AnnouncementPrefix starts the annotations that tell a tenant of related copies.
	AnnouncementPrefix = "related-resources." + Prefix
)

const (
	// PausedAnnotation stops every write to a copy while it is "true".
	PausedAnnotation = Prefix + "paused"
	// RetainedAnnotation holds the time at which a copy's source was deleted, and the copy kept.
	RetainedAnnotation = Prefix + "retained-at"

	// PlacedAnnotation is on a source that has had a copy. It holds a digest of the source's UID.
	PlacedAnnotation = Prefix + "placed"
	// NeverPlaced is the value of [PlacedAnnotation] on a source whose first copy could not be made.
	NeverPlaced = "never"
	// RecreateAnnotation is set to "true" on a source to ask, once, for a new copy in place of one that has vanished.
	RecreateAnnotation = Prefix + "recreate-copy"

	// CreatedByLabel has the agent's name on the namespaces that it has made in the service cluster, and on their seeds.
	CreatedByLabel = Prefix + "created-by"
	// CreatedForAnnotation names the tenant whose copy was the first in a namespace that is tended.
	CreatedForAnnotation = Prefix + "created-for"

	// ErrPaused refuses a write to a copy that has been paused.
	ErrPaused = failure.Public("its copy is paused")

	// LeasePrefix and the agent's name make up the name of its lease. That is also
	// api-syncagent's, so that the two never lead at once.
	LeasePrefix = "syncagent."
	// FlagsAnnotation is on the lease. It holds, as a JSON list, those of the leader's flags that commands need.
	FlagsAnnotation = Prefix + "flags"
)

// Marks are labels and annotations that the agent keeps on an object. An empty value means absence.
type Marks struct{ Labels, Annotations map[string]string }

// MarksFor returns the marks of a primary's copy.
func MarksFor(source object.Key, agent, tenantPath string) Marks {
	return Marks{
		Labels: map[string]string{
			TenantLabel:        source.Tenant,
			NameHashLabel:      object.SHA1(source.Name),
			NamespaceHashLabel: namespaceHash(source),
			AgentKey:           agent,
		},
		Annotations: map[string]string{
			NameAnnotation:      source.Name,
			NamespaceAnnotation: source.Namespace,
			PathAnnotation:      tenantPath,
			RetainedAnnotation:  "",
		},
	}
}

// TendedAnnotation is on a namespace that a resource's definition has seeded, or may remove.
// It holds a digest of the seeds' names.
func TendedAnnotation(resource string) string { return "tended." + Prefix + object.SHA1(resource)[:16] }

// Annotate returns the marks that consist of one annotation.
func Annotate(key, value string) Marks { return Marks{Annotations: map[string]string{key: value}} }

// Paused reports whether there is a copy, and it must not be written.
func Paused(copied *object.Object) bool {
	return copied != nil && copied.Annotation(PausedAnnotation) == "true"
}

func namespaceHash(source object.Key) string {
	if source.Namespace == "" {
		return ""
	}
	return object.SHA1(source.Namespace)
}

// Apply writes the marks into an object's content.
func (m Marks) Apply(content map[string]any) {
	write := func(path object.Path, marks map[string]string) {
		for key, value := range marks {
			if value == "" {
				delete(path.Map(content), key)
			} else {
				path.MakeMap(content)[key] = value
			}
		}
	}
	write(object.Labels, m.Labels)
	write(object.Annotations, m.Annotations)
}

// AreOn reports whether [Marks.Apply] would leave an object as it is.
func (m Marks) AreOn(obj *object.Object) bool {
	match := func(marks map[string]string, read func(key string) string) bool {
		for key, value := range marks {
			if read(key) != value {
				return false
			}
		}
		return true
	}
	return match(m.Labels, obj.Label) && match(m.Annotations, obj.Annotation)
}

// Selector returns a label selector that every intact copy of a source matches.
func Selector(source object.Key) string {
	return TenantLabel + "=" + source.Tenant + "," + NameHashLabel + "=" + object.SHA1(source.Name)
}

// markedSource returns the source that an object's marks name. Unlike a record, marks may have been copied.
func markedSource(obj *object.Object) object.Key {
	namespace, name := obj.Annotation(NamespaceAnnotation), obj.Annotation(NameAnnotation)
	return object.Key{Tenant: obj.Label(TenantLabel), Namespace: namespace, Name: name}
}
