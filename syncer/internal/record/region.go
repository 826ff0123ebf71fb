package record

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// RegionAnnotation is on a source that a definition with a filter has taken. Agents that split
// one resource by filter share the finalizer, and this says whose it is to take off.
const RegionAnnotation = Prefix + "served-by"

// A Region is one definition's share of a resource.
type Region struct {
	Agent string
	// Installation and Definition are digests. The first stands for the service cluster and the agent in it.
	Installation, Definition string
	Filtered                 bool
}

// Stamp returns the annotation that a source of the region has, which is empty without a filter.
// It names the source's UID, so that it says nothing of an object that is made from this one's manifest.
func (r Region) Stamp(source *object.Object) string {
	if !r.Filtered {
		return ""
	}
	return strings.Join([]string{r.Agent, r.Installation, r.Definition, object.Digest(source.UID)}, "/")
}

// RegionOf returns the region that holds a source, if one does.
func RegionOf(source *object.Object) (region Region, stamped bool) {
	parts := strings.Split(source.Annotation(RegionAnnotation), "/")
	if len(parts) != 4 || parts[3] != object.Digest(source.UID) || !HoldsOn(source, Primary).Has(Primary) {
		return Region{}, false
	}
	return Region{parts[0], parts[1], parts[2], true}, true
}

// Is allows for a definition that has been made anew, or has moved to another agent.
func (r Region) Is(other Region) bool {
	return r.Installation == other.Installation || r.Definition == other.Definition
}

// Within returns the keeper of a definition's region in a service cluster, which
// is known by the UID of its CRD for definitions: that is what every agent may read.
func (k Keeper) Within(cluster types.UID, region Region) Keeper {
	region.Agent, region.Installation = k.Agent, object.Digest([]any{cluster, k.Owner.Agent})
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
