package record

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Use is a primary's note of a related object, made before that is touched.
type Use struct {
	// Entry identifies the entry in the definition's related list.
	Entry    string                 `json:"entry"`
	Origin   object.Side            `json:"origin"`
	Original Ref                    `json:"original"`
	Copy     Ref                    `json:"copy"`
	Cleanup  v1alpha1.CleanupPolicy `json:"cleanup,omitempty"`
	State    UseState               `json:"state,omitempty"`
	// Set is set if the use is one of many that a selector has found. A primary
	// records one use for them all, the header, whose objects have no names.
	Set string `json:"set,omitempty"`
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

// Supplied reports whether the original is the tenant's.
func (u Use) Supplied() bool { return u.Origin == object.TenantSide }

// IsHeader reports whether the use stands for a whole set.
func (u Use) IsHeader() bool { return u.Set != "" && u.Copy.Name == "" }

// Reverse returns the use that would copy the same two objects the other way.
func (u Use) Reverse() Use {
	return Use{Origin: u.Origin.Opposite(), Original: u.Copy, Copy: u.Original}
}

// Pair is a digest of the use's two objects.
func (u Use) Pair() string {
	return object.Digest([]string{string(u.Origin), u.Original.ID(), u.Copy.ID()})
}

// On returns the original or the copy, whichever is on a side.
func (u Use) On(side object.Side) Ref {
	if side == u.Origin {
		return u.Original
	}
	return u.Copy
}

// OriginDigest is what a related copy records of its original. It covers the tenant, so no two tenants share a copy.
func (u Use) OriginDigest(tenant string) string {
	return object.Digest([]string{tenant, string(u.Origin), u.Original.ID()})
}

// Ref names a related object. Its tenant is the primary's.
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

// Key returns where the object is, given its side and its primary's tenant.
func (r Ref) Key(side object.Side, tenant string) object.Key {
	return side.Key(tenant, r.Namespace, r.Name)
}

// ID leaves out the version, which does not change what object is meant.
func (r Ref) ID() string { return r.Resource + "." + r.Group + "|" + r.Namespace + "|" + r.Name }
