package admission

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file holds objects to a published schema that their own server may not have, since its tenant can edit the CRD.

const (
	checkTimeout = 5 * time.Second
	faultsShown  = 10
)

// Enforce compiles a version of a CRD for objects that have been stored. Their former state is unknown, so the rules
// about a change are left to the service cluster.
func Enforce(crd *object.CRD, version string) (*Schema, error) {
	v := served(crd, version)
	if v == nil {
		return nil, fmt.Errorf("%s is not published in the version %s", crd.Name, version)
	}
	root := v.Schema.OpenAPIV3Schema.DeepCopy()
	root.Required = slices.DeleteFunc(root.Required, func(name string) bool { return name == "status" })
	object.WalkSchema(root, nil, func(_ *field.Path, part *object.Schema) {
		part.XValidations = slices.DeleteFunc(part.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
			return rule.OptionalOldSelf != nil && *rule.OptionalOldSelf // The others need a former state to run at all.
		})
	})
	return compile(crd, root)
}

// Conform returns a whole object as a server with the schema would show it. The nil schema changes nothing.
// It drops the annotations that are reserved, since rules trust what only a kcp can write there.
func (s *Schema) Conform(obj *object.Object, reserved func(key string) bool) *object.Object {
	if s == nil {
		return obj
	}
	content := obj.Content()
	s.fit(content, false)
	if reserved != nil {
		maps.DeleteFunc(object.Annotations.Map(content), func(key string, _ any) bool { return reserved(key) })
	}
	conformed, err := object.Parse(string(object.Encode(content)))
	if err != nil {
		panic(err) // Its metadata is as it was.
	}
	conformed.Tenant = obj.Tenant
	return conformed
}

// Check refuses a conformed object as a server would. A fault is let pass if the object's copy, which may be nil, has
// it with the same value, so that a stricter schema does not freeze what is there. The nil schema takes anything.
func (s *Schema) Check(ctx context.Context, obj, copied *object.Object) error {
	if s == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()

	for _, check := range []func(context.Context, map[string]any) field.ErrorList{s.checkValues, s.checkRules} {
		faults := check(ctx, withoutStatus(obj))
		if len(faults) > 0 && copied != nil {
			before := s.Conform(copied, nil)
			faults = newFaults(faults, check(ctx, withoutStatus(before)), obj, before)
		}
		if ctx.Err() != nil {
			return failure.ErrTooSlow
		} else if len(faults) > 0 {
			return s.refuse(obj, faults)
		}
	}
	return nil
}

func withoutStatus(obj *object.Object) map[string]any {
	content := obj.Content()
	delete(content, "status")
	return content
}

func newFaults(faults, former field.ErrorList, obj, before *object.Object) field.ErrorList {
	known := map[[2]string]bool{}
	for _, fault := range former {
		known[[2]string{fault.Field, fault.Detail}] = true
	}
	var found field.ErrorList
	for i, fault := range faults {
		// Each comparison reads the objects, so very many faults are not compared.
		fresh := !known[[2]string{fault.Field, fault.Detail}]
		if fresh || i > 10*faultsShown || valueAt(obj, fault) != valueAt(before, fault) {
			found = append(found, fault)
		}
	}
	return found
}

// valueAt takes the spec for a fault of the whole object. Both objects have been encoded alike.
func valueAt(obj *object.Object, fault *field.Error) string {
	if fault.Field == "<nil>" || fault.Field == "" {
		return obj.Field("spec").Raw
	}
	path := object.ParseField(fault.Field)
	for i := range path {
		path[i] = gjson.Escape(path[i])
	}
	return obj.Field(strings.Join(path, ".")).Raw
}

// CheckUpdate is [Schema.Check] for a change to a conformed object, so the rules about a change apply too.
// It takes over the content that the change results in, or works that out if it is nil.
func (s *Schema) CheckUpdate(
	ctx context.Context, before *object.Object, change object.Change, content map[string]any,
) error {
	if s == nil {
		return nil
	}
	if content == nil {
		content = before.Content()
		change.Apply(content)
	}
	s.fit(content, false)
	delete(content, "status")
	faults := s.checkValues(ctx, content)
	if len(faults) == 0 && s.rules != nil {
		faults, _ = s.rules.Validate(ctx, nil, s.shape, content, withoutStatus(before), celconfig.RuntimeCELCostBudget)
	}
	if len(faults) == 0 {
		return nil
	}

	// What the object has broken before, with the same value, is let pass.
	after := s.Conform(before.With(change), nil)
	if err := s.Check(ctx, after, before); err != nil {
		return err
	}
	faults, _ = s.rules.Validate(ctx, nil, s.shape, content, withoutStatus(before), celconfig.RuntimeCELCostBudget)
	if faults = newFaults(faults, s.checkRules(ctx, content), after, after); len(faults) == 0 {
		return nil
	}
	return s.refuse(after, faults)
}

func (s *Schema) refuse(obj *object.Object, faults field.ErrorList) error {
	kind := schema.GroupKind{Group: s.crd.Spec.Group, Kind: s.crd.Spec.Names.Kind}
	slices.SortFunc(faults, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return apierrors.NewInvalid(kind, obj.Name, faults[:min(len(faults), faultsShown)])
}
