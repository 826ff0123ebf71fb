package record

import (
	"cmp"
	"slices"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// User is an entry of a definition that keeps a related copy alive. It says
// enough to let go of the copy once no primary is left that remembers it.
type User struct {
	Resource string `json:"resource"`
	Entry    string `json:"entry"`
	// Rules is a digest of the entry's mutations. Those of the first user shape the copy.
	Rules string `json:"rules"`
	// Cleanup and Set are as in [Use].
	Cleanup v1alpha1.CleanupPolicy `json:"cleanup,omitempty"`
	Set     string                 `json:"set,omitempty"`

	// Tenant, Namespace and Name are the witness: the source of the first primary
	// that used the copy. Later ones leave it, so that they need not write. Older records have none.
	Tenant    string `json:"cluster,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`

	// Original is the name of a tenant's original, which the members of a set have no use to keep in.
	Original string `json:"original,omitempty"`
	// Naming stands for all that the copy's name was made from, if that took the body of a Secret.
	Naming string `json:"naming,omitempty"`
}

// Witness returns the source that a user of a copy names. A tenant can write
// the records on their side, so there the copy's own tenant counts.
func (u User) Witness(copied *object.Object) object.Key {
	return object.Key{Tenant: cmp.Or(copied.Tenant, u.Tenant), Namespace: u.Namespace, Name: u.Name}
}

// ID tells the entry from those of every definition.
func (u User) ID() string { return u.Resource + "/" + u.Entry }

// Related returns the record of a related copy, whoever's it is, without what was sent.
func Related(obj *object.Object) (rec Record, found bool) {
	rec, _ = readHead(obj)
	return rec, rec.Origin != ""
}

// Related is like the function, but finds only the records that this installation has written.
func (k Keeper) Related(obj *object.Object) (rec Record, found bool) {
	rec, found = Related(obj)
	return rec, found && k.owns(rec)
}

// CopiesFor reports whether an object in the service cluster is this installation's copy of any object of a tenant.
func (k Keeper) CopiesFor(obj *object.Object, tenant string) bool {
	rec, err := readHead(obj)
	if err != nil {
		return obj.LabelledByAgent && obj.Label(TenantLabel) == tenant
	}
	return k.owns(rec) && (rec.Source != nil && rec.Source.Tenant == tenant ||
		slices.ContainsFunc(rec.Users, func(user User) bool { return user.Tenant == tenant }))
}

// Mirrors reports whether a use's original is recorded as the copy of what the use would write to.
func (u Use) Mirrors(original *object.Object, tenant string) bool {
	rec, _ := Related(original)
	return rec.Origin == u.Reverse().OriginDigest(tenant)
}

// CameFromTenant reports whether an object in the service cluster is the copy of a tenant's object.
// What another agent has delivered there, as to one of its own tenants, is not.
func CameFromTenant(obj *object.Object) bool {
	rec, err := readHead(obj)
	switch {
	case err != nil:
		return obj.LabelledByAgent && obj.Label(TenantLabel) != ""
	case rec.Source != nil: // An operator may pass the record on to an object of the primary's name.
		return obj.LabelledByAgent || obj.MadeByAgent
	}
	return len(rec.Kept) == 0 && !slices.ContainsFunc(rec.Users, func(user User) bool { return user.Cleanup != "" })
}
