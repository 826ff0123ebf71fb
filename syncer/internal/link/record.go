// Package link defines everything that the agent stores on objects: the record
// and labels that tie a copy to its source, and the holds on tenants' objects.
// Its functions are pure. What one release writes, every later one must read.
package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// Prefix starts every key that the agent reserves.
const Prefix = "syncagent.kcp.io/"

// RecordAnnotation holds a copy's record.
const RecordAnnotation = Prefix + "record"

const format = 1

// Reasons why an object has no record that can be used.
var (
	ErrNoRecord     = errors.New("the object has no readable record")
	ErrBorrowed     = errors.New("the object's record was copied from another object")
	ErrFutureFormat = errors.New("the object's record was written by a newer release; upgrade the agent")
)

// Record says where a copy comes from and what was sent to it. It changes in
// the same request as the content that it describes.
type Record struct {
	Format int `json:"v"`
	// Self is a digest of the copy's own name, which exposes a record that was copied elsewhere.
	Self  string `json:"self"`
	Owner Owner  `json:"owner"`

	// Source, Since and Uses are set on the copy of a primary.
	Source *Source `json:"source,omitempty"`
	// Since is the generation of the copy that first had the content last sent.
	Since int64 `json:"since,omitempty"`
	Uses  []Use `json:"uses,omitempty"`

	// Origin and Users are set on a related copy. Origin is a digest, as the copy may be a tenant's to read.
	Origin string `json:"origin,omitempty"`
	Users  []User `json:"users,omitempty"`

	// Seen stands in for the digests that a Secret's fields lack: it names the
	// version of the original, and the rules, that the content was made from.
	Seen   string       `json:"seen,omitempty"`
	Fields merge.Fields `json:"fields"`
}

// Source is the identity of a tenant's object. It survives a restore, unlike the UID.
type Source struct {
	// Resource is the published resource, as plural.group.
	Resource  string `json:"resource"`
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// SourceAt returns the identity of the object at a key.
func SourceAt(resource schema.GroupResource, key kube.Key) Source {
	return Source{resource.String(), key.Cluster, key.Namespace, key.Name}
}

// Key returns where the source is.
func (s Source) Key() kube.Key {
	return kube.Key{Cluster: s.Cluster, Namespace: s.Namespace, Name: s.Name}
}

// Owner holds digests that tell one kcp's copies from another's, whose
// workspaces may have the same names.
type Owner struct {
	// Agent stands for the agent's namespace and name, and outlasts a restore of kcp.
	Agent string `json:"agent"`
	// Export stands for the APIExport's UID, and outlasts a move to another agent.
	Export string `json:"export"`
	// UID stands for the UID of the source or original.
	UID string `json:"uid"`
}

// NewOwner returns an agent's identity.
func NewOwner(namespace, agent, exportUID string) Owner {
	return Owner{Agent: merge.Digest(namespace + "/" + agent), Export: merge.Digest(exportUID)}
}

// Of returns the owner to record on the copy of an object.
func (o Owner) Of(object *kube.Object) Owner {
	o.UID = merge.Digest(object.UID)
	return o
}

// Matches reports whether any one part proves that both mean the same kcp.
func (o Owner) Matches(other Owner) bool {
	return o.Agent == other.Agent || o.Export == other.Export || o.UID != "" && o.UID == other.UID
}

// Use is a primary's note of a related object, made before that is touched.
type Use struct {
	// Entry identifies the entry in the definition's related list.
	Entry    string                 `json:"entry"`
	Origin   v1alpha1.Side          `json:"origin"`
	Original Ref                    `json:"original"`
	Copy     Ref                    `json:"copy"`
	Cleanup  v1alpha1.CleanupPolicy `json:"cleanup,omitempty"`
	State    UseState               `json:"state,omitempty"`
}

// UseState is a use's place in its life.
type UseState string

const (
	// Active uses follow their original.
	Active UseState = ""
	// Dormant uses no longer follow or hold their original, and only keep its copy.
	Dormant UseState = "Dormant"
	// Leaving uses are being released, and keep nothing alive.
	Leaving UseState = "Leaving"
)

// Ref names a related object. Its cluster is the primary's.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewRef names an object of a resource.
func NewRef(resource schema.GroupVersionResource, namespace, name string) Ref {
	return Ref{resource.Group, resource.Version, resource.Resource, namespace, name}
}

// GroupVersionResource returns the object's resource.
func (r Ref) GroupVersionResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Resource}
}

// ID leaves out the version, which does not change what object is meant.
func (r Ref) ID() string { return r.Resource + "." + r.Group + "|" + r.Namespace + "|" + r.Name }

// User is an entry of a definition that keeps a related copy alive.
type User struct {
	Resource string `json:"resource"`
	Entry    string `json:"entry"`
	// Rules is a digest of the entry's mutations. Those of the first user shape the copy.
	Rules string `json:"rules"`
}

func self(key kube.Key) string { return merge.Digest(key.Namespace + "/" + key.Name) }

// Read returns an object's record.
func Read(object *kube.Object) (Record, error) {
	return Decode(object.Annotation(RecordAnnotation), object.Key)
}

// Skim is [Read] without the Fields, which take most of the time to decode.
func Skim(object *kube.Object) (Record, error) {
	text := object.Annotation(RecordAnnotation)
	if head, _, found := strings.Cut(text, `,"fields":`); found { // Encode puts them last.
		text = head + "}"
	}
	return Decode(text, object.Key)
}

// Decode reads the record annotation of the object at a key.
func Decode(text string, key kube.Key) (Record, error) {
	if gjson.Get(text, "v").Int() > format {
		return Record{}, ErrFutureFormat
	}
	var record Record
	if text == "" || json.Unmarshal([]byte(text), &record) != nil || record.Format != format {
		return Record{}, ErrNoRecord
	}
	if record.Self != self(key) {
		return Record{}, ErrBorrowed
	}
	return record, nil
}

// Encode returns the record annotation for the copy at a key.
func (r Record) Encode(key kube.Key) (string, error) {
	r.Format, r.Self = format, self(key)
	encoded, err := json.Marshal(r)
	if err != nil {
		return "", fmt.Errorf("encode the record: %w", err)
	}
	size := len(encoded)
	for _, use := range r.Uses {
		if use.State == Active { // There must be room to release it.
			size += len(`,"state":""`) + len(Leaving)
		}
	}
	if size > merge.SizeLimit {
		return "", merge.ErrTooLarge
	}
	return string(encoded), nil
}
