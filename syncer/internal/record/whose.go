package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A Keeper is one definition under one agent, and so the "we" in "is this copy ours?".
type Keeper struct {
	Agent string
	Owner Owner
	// Resource is the published resource, as plural.group.
	Resource string
	// Region is the definition's share of it.
	Region Region
	// registry is the [Owner.Export] of plain clusters.
	registry string
}

// NewKeeper takes an agent's namespace and name, the identity of its tenancy, and a published resource.
func NewKeeper(namespace, agent, tenancyID string, resource schema.GroupResource) Keeper {
	owner := Owner{Agent: AgentDigest(namespace + "/" + agent), Export: object.Digest(tenancyID)}
	return Keeper{Agent: agent, Owner: owner, Resource: resource.String(), registry: object.Digest(RegistryID(namespace))}
}

// AgentDigest returns the [Owner.Agent] for an agent's namespace and name, which are joined by a slash.
func AgentDigest(identity string) string { return object.Digest(identity) }

// RegistryID is the identity of the tenancy that the TenantClusters of a namespace make up.
func RegistryID(namespace string) string { return "tenantclusters/" + namespace }

// In returns the keeper that writes one tenant's records. Those of a plain cluster do not depend on any kcp.
func (k Keeper) In(tenant string) Keeper {
	if object.IsCluster(tenant) {
		k.Owner.Export = k.registry
	}
	return k
}

func (k Keeper) owns(rec Record) bool {
	return rec.Owner.matches(k.Owner) || k.registry != "" && rec.Owner.Export == k.registry
}

// For returns the keeper of one source or original. It also knows that object's copy by the object's UID.
func (k Keeper) For(obj *object.Object) Keeper {
	k.Owner.UID = object.Digest(obj.UID)
	return k
}

// Of returns the keeper of another resource that the agent publishes.
func (k Keeper) Of(resource schema.GroupResource) Keeper {
	k.Resource = resource.String()
	return k
}

// Source returns the identity of the source at a key.
func (k Keeper) Source(key object.Key) Source {
	return Source{k.Resource, key.Tenant, key.Namespace, key.Name}
}

// Standing is what an object is to a [Keeper].
type Standing string

const (
	// Unlinked objects have neither a record nor the marks of any agent.
	Unlinked Standing = "unlinked"
	// Foreign objects belong to another agent or resource, or have borrowed their record.
	Foreign Standing = "foreign"
	// Future objects have a record that only a later release can read.
	Future Standing = "future"
	// OtherInstallation marks a copy that was made for a tenant of the same name in another tenancy.
	OtherInstallation Standing = "another installation's"
	// Marked objects have our labels and no record: copies from before a takeover, or what an operator made of a copy.
	Marked Standing = "marked"
	// Sibling is our related copy, but of another original than the one that was asked about.
	Sibling Standing = "sibling"
	// Recorded copies are ours.
	Recorded Standing = "recorded"
)

// A Link is the answer to "whose copy is this?".
type Link struct {
	Standing Standing
	// Source is the source of our resource that the object names, by its record or else by its marks.
	Source object.Key
	// Record is empty if there is none that can be used.
	Record Record
}

// IsCopy reports whether the object was made as the copy that was asked about, by whichever installation.
func (l Link) IsCopy() bool { return l.Standing == Recorded || l.Standing == OtherInstallation }

// Whose judges an object as the copy of a primary. The link's record lacks its Fields.
func (k Keeper) Whose(obj *object.Object) Link { return k.judge(obj, readHead) }

func (k Keeper) judge(obj *object.Object, read func(*object.Object) (Record, error)) Link {
	rec, err := read(obj)
	if err == nil {
		switch {
		case rec.Source == nil || rec.Source.Resource != k.Resource:
			return Link{Standing: Foreign, Record: rec}
		case !k.owns(rec):
			return Link{OtherInstallation, rec.Source.Key(), rec}
		default:
			return Link{Recorded, rec.Source.Key(), rec}
		}
	}
	link := Link{Standing: Foreign, Source: markedSource(obj)}
	switch {
	case errors.Is(err, ErrFutureFormat):
		link.Standing = Future
	case errors.Is(err, ErrBorrowed):
	case link.Source.Tenant == "":
		link.Standing = Unlinked
	case obj.Label(AgentKey) == k.Agent:
		link.Standing = Marked
	}
	return link
}

// WhoseRelated judges an object as the copy of a use's original, for a tenant.
func (k Keeper) WhoseRelated(obj *object.Object, tenant string, use Use) Link {
	link := k.judge(obj, Read)
	link.Source = object.Key{}
	sameOrigin, ours := link.Record.Origin == use.OriginDigest(tenant), k.owns(link.Record)
	switch {
	case link.Standing == Unlinked, link.Standing == Future:
	case sameOrigin && ours:
		link.Standing = Recorded
	case sameOrigin:
		link.Standing = OtherInstallation
	case ours && link.Record.Origin != "":
		link.Standing = Sibling
	default:
		link.Standing = Foreign
	}
	return link
}

// CopyOf returns a source's copy, wherever it was once placed, with its record. It returns nil if the index has none.
// place says where the naming rules put the copy now.
func (k Keeper) CopyOf(
	source *object.Object, copies Index, place func() (object.Key, error),
) (copied *object.Object, rec Record, err error) {
	var found []*object.Object
	for _, candidate := range copies.Find(k.Source(source.Key).term()) {
		if link := k.For(source).judge(candidate, Read); link.Standing == Recorded {
			found, rec = append(found, candidate), link.Record
		}
	}
	if len(found) == 0 {
		found, err = k.markedCopies(source.Key, copies, place)
	}
	switch len(found) {
	case 0:
		return nil, Record{}, err
	case 1:
		return found[0], rec, nil
	}
	slices.SortFunc(found, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return nil, Record{}, fmt.Errorf(
		"both %s and %s claim to be the copy; remove the %s labels and annotations from the one that is not",
		found[0].Key, found[1].Key, Prefix)
}

// markedCopies finds a copy that has no record. Operators pass labels on to the objects that they make, so labels
// are proof only if an agent wrote them or the name is the copy's. Without proof, an object must have no controller.
func (k Keeper) markedCopies(
	source object.Key, copies Index, place func() (object.Key, error),
) (unproven []*object.Object, _ error) {
	for _, candidate := range labelledFor(source, copies) {
		if candidate.Label(AgentKey) != k.Agent {
			continue
		}
		link := k.Whose(candidate)
		if link.Standing == Future {
			return nil, ErrFutureFormat
		}
		if key, err := place(); candidate.LabelledByAgent || err == nil && key == candidate.Key {
			return []*object.Object{candidate}, nil
		}
		if link.Source == source && !controlled(candidate) {
			unproven = append(unproven, candidate)
		}
	}
	return unproven, nil
}

// labelledFor returns the objects that have a source's labels, and no record that can be read.
func labelledFor(source object.Key, copies Index) []*object.Object {
	return copies.Find(term("labels", source.Tenant, namespaceHash(source), object.SHA1(source.Name)))
}

func controlled(obj *object.Object) bool {
	return obj.Field("metadata.ownerReferences.#(controller==true)").Exists()
}

// UnderOtherName returns what would be a source's copy if the agent had another name, or nil.
// Only a copy without a record can be that, since a record also names the export.
func (k Keeper) UnderOtherName(source object.Key, copies Index) *object.Object {
	found := slices.DeleteFunc(labelledFor(source, copies), func(obj *object.Object) bool {
		agent := obj.Label(AgentKey)
		return agent == "" || agent == k.Agent || controlled(obj) && !obj.LabelledByAgent
	})
	if len(found) == 0 {
		return nil
	}
	return slices.MinFunc(found, func(a, b *object.Object) int { return a.Compare(b.Key) })
}

// Unrecorded returns the objects that have our labels and no record that we can read.
func (k Keeper) Unrecorded(copies Index) []*object.Object {
	return copies.Find(term("unrecorded", k.Agent))
}

// Candidates returns every object of which [Keeper.Ours] can be true.
func (k Keeper) Candidates(copies Index) []*object.Object {
	return slices.Concat(copies.Find(term("resource", k.Resource)), k.Unrecorded(copies))
}

// CandidatesOf returns the [Keeper.Candidates] that can be one tenant's.
func (k Keeper) CandidatesOf(tenant string, copies Index) []*object.Object {
	others := func(obj *object.Object) bool { return obj.Label(TenantLabel) != tenant }
	return slices.Concat(
		copies.Find(term("tenant", k.Resource, tenant)), slices.DeleteFunc(slices.Clone(k.Unrecorded(copies)), others))
}

// Ours reports whether an object can be known for our copy without its source.
func (k Keeper) Ours(obj *object.Object) (Link, bool) {
	link := k.Whose(obj)
	return link, link.Standing == Recorded || link.Standing == Marked && obj.LabelledByAgent && link.Source.Name != ""
}

// IsAnothers reports whether a copy bears the name of another agent. One that shares
// the resource with us by filter has the same export, so its copies count as recorded.
func (k Keeper) IsAnothers(copied *object.Object) bool {
	return cmp.Or(copied.Label(AgentKey), k.Agent) != k.Agent
}

// Orphaned reports whether an object is our copy, has no source, and is not being deleted. It may be retained.
func (k Keeper) Orphaned(obj *object.Object, exists func(source object.Key) bool) (Link, bool) {
	// The marks are quicker to read than the record, and are repaired while the source lives.
	if exists(markedSource(obj)) || obj.Terminating() {
		return Link{}, false
	}
	link, ours := k.Ours(obj)
	return link, ours && !exists(link.Source)
}
