package record

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	// Finalizer keeps a tenant's object until its copies are gone.
	Finalizer = Prefix + "cleanup"

	// HoldersAnnotation lists who needs the finalizer on a related original:
	// published resources, and [Primary]. An object that is only a primary has none.
	HoldersAnnotation = Prefix + "held-by"

	// Primary is the holder for which the object is a source in its own right.
	Primary = "primary"
)

// HoldFields are all that a change of holds rests on.
var HoldFields = []object.Path{
	{"metadata", "finalizers"}, {"metadata", "deletionTimestamp"},
	object.Annotations.Child(HoldersAnnotation), object.Annotations.Child(RegionAnnotation),
}

// Holds is who keeps the one finalizer on a tenant's object. No holder means no finalizer.
type Holds []string

// HoldsOn reads an object's holds. A finalizer with no list is taken to be unlistedHolder's.
func HoldsOn(obj *object.Object, unlistedHolder string) Holds {
	if !slices.Contains(obj.Finalizers(), Finalizer) {
		return nil
	}
	return strings.Split(cmp.Or(obj.Annotation(HoldersAnnotation), unlistedHolder), ",")
}

// Has reports whether a holder is among them.
func (h Holds) Has(holder string) bool { return slices.Contains(h, holder) }

// With adds a holder.
func (h Holds) With(holder string) Holds {
	return slices.Sorted(slices.Values(append(h.Without(holder), holder)))
}

// Without removes a holder.
func (h Holds) Without(holder string) Holds {
	return slices.DeleteFunc(slices.Clone(h), func(other string) bool { return other == holder })
}

// Change returns what it takes to give an object these holds, and any marks. Other finalizers stay as they are.
func (h Holds) Change(obj *object.Object, marks ...Marks) object.Change {
	list := strings.Join(h, ",")
	if list == Primary {
		list = ""
	}
	finalizers := obj.Finalizers()
	present, wanted := slices.Contains(finalizers, Finalizer), len(h) > 0
	lacking := slices.ContainsFunc(marks, func(m Marks) bool { return !m.AreOn(obj) })
	if present == wanted && obj.Annotation(HoldersAnnotation) == list && !lacking {
		return object.Change{}
	}
	return obj.EditMetadata(func(content map[string]any) {
		Annotate(HoldersAnnotation, list).Apply(content)
		for _, m := range marks {
			m.Apply(content)
		}
		edited := unstructured.Unstructured{Object: content}
		switch {
		case wanted && !present:
			edited.SetFinalizers(append(finalizers, Finalizer))
		case !wanted && present:
			edited.SetFinalizers(slices.DeleteFunc(finalizers, func(f string) bool { return f == Finalizer }))
		}
	})
}
