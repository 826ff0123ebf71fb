package record

import "github.com/syncvisor/syncvisor/syncer/internal/object"

// A Renaming is what a reference has made of a tenant's name for one of their objects.
type Renaming struct {
	Definition string `json:"definition"`
	Source     Place  `json:"source"`
	Copy       Place  `json:"copy"`
}

// Place is where an object is, within a tenant or within the service cluster.
type Place struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// PlaceOf drops a key's tenant.
func PlaceOf(key object.Key) Place { return Place{key.Namespace, key.Name} }

// Landmark is the term under which references find the source's copy.
func (s Source) Landmark() string { return s.term() }

// Landmark returns the [Source.Landmark] of a primary's copy. It returns "" for
// any other object or nil, and for a copy whose source is known to have been deleted.
func Landmark(obj *object.Object) string {
	if obj == nil || obj.Terminating() || obj.Annotation(RetainedAnnotation) != "" {
		return ""
	}
	if rec, _ := readHead(obj); rec.Source != nil {
		return rec.Source.Landmark()
	}
	return ""
}
