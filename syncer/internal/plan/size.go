package plan

import (
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// The limits on an object that is copied.
const (
	// SizeLimit leaves room for the record within the 1.5 MiB that an etcd takes by default.
	SizeLimit  = 1280 << 10
	DepthLimit = 100
	// MapLimit bounds memory: a map of five bytes takes over 300 once it is decoded.
	MapLimit = 100_000
)

// CheckSize refuses an object that is past a limit. It decodes nothing.
func CheckSize(obj *object.Object) error {
	tooLarge := func(what string, size, limit int32) error {
		return failure.Limit(fmt.Sprintf("the object is too large: it has %d %s, and the limit is %d", size, what, limit))
	}
	extent := obj.Extent()
	if extent.Bytes <= SizeLimit && extent.Depth <= DepthLimit && extent.Maps <= MapLimit {
		return nil
	}
	if status := obj.Field("status"); status.Exists() { // It is not sent, and may be the provider's.
		extent = object.Measure(obj.JSON[:status.Index] + obj.JSON[status.Index+len(status.Raw):])
	}
	switch {
	case extent.Depth > DepthLimit:
		return tooLarge("levels of nesting", extent.Depth, DepthLimit)
	case extent.Maps > MapLimit:
		return tooLarge("maps", extent.Maps, MapLimit)
	// The JSON of a full Secret or ConfigMap is larger than what is stored, and Kubernetes limits those itself.
	case extent.Bytes > SizeLimit && obj.Field("apiVersion").Str != "v1":
		return tooLarge("bytes", extent.Bytes, SizeLimit)
	}
	return nil
}
