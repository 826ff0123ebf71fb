package link

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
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

// Holds is who keeps the one finalizer on a tenant's object. No holder means no finalizer.
type Holds []string

// HoldsOn reads an object's holds. A finalizer with no list is taken to be unlistedHolder's.
func HoldsOn(object *kube.Object, unlistedHolder string) Holds {
	if !slices.Contains(object.Finalizers(), Finalizer) {
		return nil
	}
	if list := object.Annotation(HoldersAnnotation); list != "" {
		return strings.Split(list, ",")
	}
	return Holds{unlistedHolder}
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

// Change returns what it takes to give an object these holds. Other finalizers stay as they are.
func (h Holds) Change(object *kube.Object) (kube.Change, error) {
	list := strings.Join(h, ",")
	if list == Primary {
		list = ""
	}
	finalizers := object.Finalizers()
	present, wanted := slices.Contains(finalizers, Finalizer), len(h) > 0
	if present == wanted && object.Annotation(HoldersAnnotation) == list {
		return kube.Change{}, nil
	}
	return kube.EditMetadata(object, func(content map[string]any) {
		Marks{Annotations: map[string]string{HoldersAnnotation: list}}.Apply(content)
		edited := unstructured.Unstructured{Object: content}
		switch {
		case wanted && !present:
			edited.SetFinalizers(append(finalizers, Finalizer))
		case !wanted && present:
			edited.SetFinalizers(slices.DeleteFunc(finalizers, func(f string) bool { return f == Finalizer }))
		}
	})
}
