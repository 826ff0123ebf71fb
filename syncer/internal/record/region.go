package record

import (
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// RegionAnnotation is on a source that a definition with a filter has taken. Agents that split
// one resource by filter share the finalizer, and this says whose it is to take off.
const RegionAnnotation = Prefix + "served-by"

// A Region is one definition's share of a resource.
type Region struct {
	Agent string
	// Definition is a digest of the definition's UID, and Filter one of its filter, or empty if it has none.
	Definition, Filter string
}

// Stamp returns the annotation that a source of the region has, which is empty without a filter.
// It names the source's UID, so that it says nothing of an object that is made from this one's manifest.
func (r Region) Stamp(source *object.Object) string {
	if r.Filter == "" {
		return ""
	}
	return strings.Join([]string{r.Agent, r.Definition, r.Filter, object.Digest(source.UID)}, "/")
}

// RegionOf returns the region that holds a source, if one does.
func RegionOf(source *object.Object) (region Region, stamped bool) {
	parts := strings.Split(source.Annotation(RegionAnnotation), "/")
	if len(parts) != 4 || parts[3] != object.Digest(source.UID) || !HoldsOn(source, Primary).Has(Primary) {
		return Region{}, false
	}
	return Region{parts[0], parts[1], parts[2]}, true
}

// Is allows for an edit of the filter, for a move to another agent, and for a definition that has been restored.
func (r Region) Is(other Region) bool {
	return r.Definition == other.Definition || r.Agent == other.Agent && r.Filter == other.Filter
}

// Within returns the keeper of a region, which need not name its agent.
func (k Keeper) Within(region Region) Keeper {
	region.Agent = k.Agent
	k.Region = region
	return k
}

// Elsewhere returns the name of the agent in another region that holds a source, or "". The source may be nil.
func (k Keeper) Elsewhere(source *object.Object) string {
	if source == nil {
		return ""
	}
	if region, stamped := RegionOf(source); stamped && !k.Region.Is(region) {
		return region.Agent
	}
	return ""
}
