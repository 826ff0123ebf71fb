package plan

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// rulesRevision is part of every [Rules] digest. Raise it when a release changes
// what is copied, so that Secrets, which have no digests of their own, follow.
const rulesRevision = 1

// Rules say how one kind of object is turned into its copy.
type Rules struct {
	Mode record.Mode
	// Digest is equal for rules that make equal copies.
	Digest   string
	Reserved record.Reserved

	// into is the side that the copies are on.
	into         object.Side
	spec, status expr.Mutation
	// keys has a filter for "labels" and one for "annotations".
	keys   map[string]keyFilter
	fields *mask
	// added hides the fields that only tenants have, which are at addedPaths.
	added      *mask
	addedPaths []object.Path
}

// derive returns rules with a mutation, and with the mode and filters of r.
func (r Rules) derive(mutation *v1alpha1.Mutation, secret bool, at *field.Path, faults *expr.Faults) Rules {
	steps := ptr.Deref(mutation, v1alpha1.Mutation{})
	r.spec = expr.CompileMutation(steps.Spec, at.Child("spec"), faults)
	r.status = expr.CompileMutation(steps.Status, at.Child("status"), faults)
	if secret {
		r.Mode = record.Follow
	}
	r.Digest = object.Digest([]any{rulesRevision, steps, r.Mode, r.keys, r.Digest})
	return r
}

// Withhold hides the words of a rule that has failed on a Secret, as they could quote it.
func (r Rules) Withhold(err error) error {
	if rule, failed := errors.AsType[*failure.Rule](err); failed {
		rule.Secret = r.Mode == record.Follow
	}
	return err
}

// visible returns the JSON of an object without what may not be copied. It
// comes before the mutations, which can therefore fill in what tenants cannot.
func (r Rules) visible(obj *object.Object) string {
	if r.fields == nil && len(r.withheld(obj)) == 0 {
		return obj.JSON
	}
	content := obj.Content()
	r.fields.trim(content)
	for name, filter := range r.keys {
		keys := object.Path{"metadata", name}.Map(content)
		maps.DeleteFunc(keys, func(key string, _ any) bool { return !filter.passes(key) })
	}
	return string(object.Encode(content))
}

// withheld returns the keys of an object's labels and annotations that are not copied.
func (r Rules) withheld(obj *object.Object) (keys []string) {
	for name, filter := range r.keys {
		for key := range obj.Field("metadata." + name).ForEach {
			if !filter.passes(key.Str) {
				keys = append(keys, key.Str)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// Target is where a copy is, or will be.
type Target struct {
	Tenant TenantNames
	// Copy is nil if there is none yet. Mutations then see the source's content under Type and Key.
	Copy *object.Object
	Type object.Type
	Key  object.Key
}

// mutate returns the JSON of a source after the spec mutations.
func (r Rules) mutate(ctx context.Context, source *object.Object, target Target) (string, error) {
	if err := CheckSize(source); err != nil {
		return "", err
	}
	visible := r.visible(source)
	switch {
	case len(r.spec) == 0:
		return visible, nil
	case target.Copy != nil:
		return r.spec.Apply(ctx, visible, expr.Scope{Tenant: target.Tenant, Other: target.Copy.JSON})
	}
	content, err := object.Decode(visible)
	if err != nil {
		return "", err
	}
	copyToBe := object.Named(r.Reserved.Payload(content), target.Type.GroupVersionKind(), target.Key)
	return r.spec.Apply(ctx, visible, expr.Scope{Tenant: target.Tenant, Other: string(object.Encode(copyToBe))})
}

// Payload returns what is sent to a copy, and the JSON of the mutated source that it is cut from.
func (r Rules) Payload(
	ctx context.Context, source *object.Object, target Target,
) (payload map[string]any, mutated string, err error) {
	mutated, err = r.mutate(ctx, source, target)
	if err != nil {
		return nil, "", r.Withhold(err)
	}
	content, err := object.Decode(mutated)
	r.added.trim(content)
	if object.IsSecret(target.Type.GroupVersionResource) {
		if err := refuseToken(content); err != nil && r.into == object.ServiceSide {
			return nil, "", err
		}
		encodeStringData(content)
	}
	return r.Reserved.Payload(content), mutated, err
}

// encodeStringData does to a Secret what the server would, so that the record names what is stored.
func encodeStringData(secret map[string]any) {
	texts := object.Path{"stringData"}.Map(secret)
	for key, value := range texts {
		if text, isText := value.(string); isText { // The server refuses anything else.
			object.Path{"data", key}.Set(secret, base64.StdEncoding.EncodeToString([]byte(text)))
			delete(texts, key)
		}
	}
	if texts != nil && len(texts) == 0 {
		delete(secret, "stringData")
	}
}

// Status returns the status that is carried over from an object, or nil.
func (r Rules) Status(ctx context.Context, from *object.Object, scope expr.Scope) (any, error) {
	document := from.JSON
	if r.added != nil { // The operator may have come to use the name of an added field.
		content := from.Content()
		r.added.trim(content)
		document = string(object.Encode(content))
	}
	mutated, err := r.status.Apply(ctx, document, scope)
	if err != nil {
		return nil, r.Withhold(err)
	}
	content, err := object.Decode(`{"status":` + cmp.Or(gjson.Get(mutated, "status").Raw, "null") + "}")
	r.fields.trim(content)
	return content["status"], err
}

// Version names the inputs of [Rules.Payload] for a copy that records no digests. For any other it is "".
func (r Rules) Version(source *object.Object) string {
	if r.Mode != record.Follow {
		return ""
	}
	// A release that withholds more keys thus corrects the copies that have them.
	inputs := append([]string{string(source.UID), source.Version, r.Digest}, r.withheld(source)...)
	if r.into == object.ServiceSide && mayBeToken(source) { // A copy from a release that took tokens is not settled.
		inputs = append(inputs, "token")
	}
	return object.Digest(inputs)
}
