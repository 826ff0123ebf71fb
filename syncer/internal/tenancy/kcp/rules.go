package kcp

import (
	"encoding/json"
	"fmt"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// kcp's CEL is that of an older Kubernetes than the service cluster's, so it can refuse a rule that a CRD has.
// The schema is then published without that rule, which the service cluster still enforces on every copy.

// omittedAnnotation holds such rules, by the path of their field.
const omittedAnnotation = record.Prefix + "omitted-rules"

type omittedRules map[string]apiextensionsv1.ValidationRules

// walkVersions gives each part of a CRD's schemas the path that kcp has for it.
func walkVersions(crd *object.CRD, visit func(at *field.Path, schema *object.Schema)) {
	for i, v := range crd.Spec.Versions {
		root := field.NewPath("spec", "versions").Index(i).Child("schema", "openAPIV3Schema")
		object.WalkSchema(v.Schema.OpenAPIV3Schema, root, visit)
	}
}

// withoutRefusedRules returns the schema without the rules that a refusal names, or nil if it names none.
func withoutRefusedRules(from *plan.Publication, agent, refusal string) *apisv1alpha1.APIResourceSchema {
	lenient, omitted := *from, omittedRules{}
	lenient.CRD = from.CRD.DeepCopy()
	walkVersions(lenient.CRD, func(at *field.Path, schema *object.Schema) {
		var kept apiextensionsv1.ValidationRules
		for i, rule := range schema.XValidations {
			if strings.Contains(refusal, at.Child("x-kubernetes-validations").Index(i).String()) {
				omitted[at.String()] = append(omitted[at.String()], rule)
			} else {
				kept = append(kept, rule)
			}
		}
		schema.XValidations = kept
	})
	if len(omitted) == 0 {
		return nil
	}
	result := Schema(&lenient, agent)
	result.Annotations[omittedAnnotation] = string(object.Encode(omitted))
	return result
}

func omittedFrom(stored *object.Object) (omitted omittedRules) {
	if stored != nil {
		_ = json.Unmarshal([]byte(stored.Annotation(omittedAnnotation)), &omitted) // It is usually absent.
	}
	return omitted
}

// restoreRules keeps the omitted rules from passing for new ones when the next schema is compared with this.
func restoreRules(crd *object.CRD, stored *object.Object) {
	if omitted := omittedFrom(stored); omitted != nil {
		walkVersions(crd, func(at *field.Path, schema *object.Schema) {
			schema.XValidations = append(schema.XValidations, omitted[at.String()]...)
		})
	}
}

// omissions returns the warning for a stored schema, which may be nil.
func omissions(stored *object.Object) []string {
	rules := sets.New[string]()
	for _, ofField := range omittedFrom(stored) {
		for _, rule := range ofField {
			rules.Insert(rule.Rule)
		}
	}
	if len(rules) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("kcp cannot run these rules of the CRD, so only the service cluster enforces them: %q",
		sets.List(rules))}
}
