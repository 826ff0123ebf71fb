package plan

import (
	"encoding/json"
	"maps"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// rulesRevision is part of every [Rules] digest. Raise it when a release changes
// what is copied, so that Secrets, which have no digests of their own, follow.
const rulesRevision = 1

// Rules say how one kind of object is turned into its copy.
type Rules struct {
	Mode merge.Mode
	// Digest is equal for rules that make equal copies.
	Digest string

	spec, status expr.Mutation
	// keys has a filter for "labels" and one for "annotations".
	keys   map[string]keyFilter
	fields *mask
}

func compileKeyFilters(spec *v1alpha1.Propagation, at *field.Path, faults *expr.Faults) map[string]keyFilter {
	propagation := ptr.Deref(spec, v1alpha1.Propagation{})
	return map[string]keyFilter{
		"labels":      compileKeyFilter(propagation.Labels, at.Child("labels"), faults),
		"annotations": compileKeyFilter(propagation.Annotations, at.Child("annotations"), faults),
	}
}

// derive returns rules with a mutation, and with the mode and filters of r.
func (r Rules) derive(mutation *v1alpha1.Mutation, secret bool, at *field.Path, faults *expr.Faults) Rules {
	steps := ptr.Deref(mutation, v1alpha1.Mutation{})
	r.spec, r.status = expr.CompileMutation(steps.Spec, at.Child("spec"), faults), expr.CompileMutation(steps.Status, at.Child("status"), faults)
	if secret {
		r.Mode = merge.Follow
	}
	r.Digest = merge.Digest([]any{rulesRevision, steps, r.Mode, r.keys, r.Digest})
	return r
}

// visible returns the JSON of an object without what may not be copied. It
// comes before the mutations, which can therefore fill in what tenants cannot.
func (r Rules) visible(object *kube.Object) string {
	whole := r.fields == nil
	for name, filter := range r.keys {
		object.Field("metadata." + name).ForEach(func(key, _ gjson.Result) bool {
			whole = whole && filter.passes(key.Str)
			return whole
		})
	}
	if whole {
		return object.JSON
	}
	content, _ := object.Content() // It has been parsed before.
	r.fields.trim(content)
	for name, filter := range r.keys {
		maps.DeleteFunc(kube.LookupMap(content, "metadata", name), func(key string, _ any) bool { return !filter.passes(key) })
	}
	encoded, _ := json.Marshal(content) // Decoded JSON always encodes.
	return string(encoded)
}

// Target is where a copy is, or will be.
type Target struct {
	// Copy is nil if there is none yet. Mutations then see the source's content under Type and Key.
	Copy *kube.Object
	Type kube.Type
	Key  kube.Key
}

// mutate returns the JSON of a source after the spec mutations.
func (r Rules) mutate(source *kube.Object, target Target) (string, error) {
	visible := r.visible(source)
	switch {
	case len(r.spec) == 0:
		return visible, nil
	case target.Copy != nil:
		return r.spec.Apply(visible, target.Copy.JSON)
	}
	content, err := kube.Decode(visible)
	if err != nil {
		return "", err
	}
	copyToBe, err := json.Marshal(kube.Dress(link.Payload(content), target.Type.GroupVersionKind(), target.Key))
	if err != nil {
		return "", err
	}
	return r.spec.Apply(visible, string(copyToBe))
}

// Payload returns what is sent to a copy, and the JSON of the mutated source that it is cut from.
func (r Rules) Payload(source *kube.Object, target Target) (payload map[string]any, mutated string, err error) {
	if mutated, err = r.mutate(source, target); err != nil {
		return nil, "", err
	}
	content, err := kube.Decode(mutated)
	return link.Payload(content), mutated, err
}

// Status returns the status that is carried over from an object, or nil. other is the JSON of its counterpart.
func (r Rules) Status(from *kube.Object, other string) (any, error) {
	mutated, err := r.status.Apply(from.JSON, other)
	if err != nil {
		return nil, err
	}
	status, err := kube.StatusOf(mutated)
	content := map[string]any{"status": status}
	r.fields.trim(content)
	return content["status"], err
}

// Version names the inputs of [Rules.Payload], for a copy that records no digests.
func (r Rules) Version(source *kube.Object) string {
	return merge.Digest([]string{string(source.UID), source.Version, r.Digest})
}
