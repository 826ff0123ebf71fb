package fate

import (
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Claims says what speaks for each direction between a use's original and the object at the name of its copy.
// Two entries can pair the same two objects, as when credentials are supplied again by the name they came under.
type Claims struct {
	// Forward is set if the occupant is known as the original's copy, and Backward if the original is known as its.
	Forward, Backward bool
}

// Reversed reports whether the occupant is the real original, which the use must never write or delete.
// If both directions are claimed, the object in the service cluster is the original, unless an agent made it.
func (c Claims) Reversed(use record.Use, original, occupant *object.Object) bool {
	switch {
	case !c.Backward || !c.Forward:
		return c.Backward
	case use.Supplied():
		return !occupant.MadeByAgent
	default:
		return original.MadeByAgent
	}
}

// IsOriginal reports whether an object that a locator has found can be a use's original. A copy of what a tenant
// has sent is no credential. If it would go back to where it came from, it is left to [Claims.Reversed].
func IsOriginal(use record.Use, found *object.Object, tenant string) bool {
	return use.Supplied() || !record.CameFromTenant(found) || use.Mirrors(found, tenant)
}
