package fate

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Ownership says which objects in the service cluster a primary may name.
type Ownership struct {
	Keeper record.Keeper
	Tenant string
	// Primary is the primary's copy, or nil.
	Primary *object.Object
	// Delivered holds the tenant's objects that claim to be copies of the occupant.
	Delivered []*object.Object
}

// Covers reports whether an occupant has come from the tenant, has been given to them, or belongs to their primary.
func (o Ownership) Covers(at Occupant) bool {
	found := at.Object
	if at.Standing == record.Recorded || o.Keeper.CopiesFor(found, o.Tenant) {
		return true
	}
	// A tenant can write any record on their side, but cannot know the UID of what they were never given.
	delivered := slices.ContainsFunc(o.Delivered, func(copied *object.Object) bool {
		rec, _ := record.Related(copied)
		return rec.Owner.UID == o.Keeper.For(found).Owner.UID
	})
	return delivered || o.Primary != nil && slices.ContainsFunc(found.Field("metadata.ownerReferences.#.uid").Array(),
		func(uid gjson.Result) bool { return uid.Str == string(o.Primary.UID) })
}
