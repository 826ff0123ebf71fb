package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Feedback is what tenants are told beyond the agent's own events.
type Feedback struct {
	// Condition is empty if there is none, and EventTypes if no events are relayed.
	Condition         string
	EventTypes        []string
	AdmissionMessages bool
}

func compileFeedback(given *v1alpha1.Feedback, at *field.Path, faults *expr.Faults) Feedback {
	spec := ptr.Deref(given, v1alpha1.Feedback{})
	compiled := Feedback{Condition: spec.Condition, AdmissionMessages: spec.AdmissionMessages}
	if spec.Condition != "" && len(validation.IsQualifiedName(spec.Condition)) > 0 {
		faults.Add(at.Child("condition"), "%q cannot be a condition's type, as Synced can", spec.Condition)
	}
	if spec.Events != nil {
		compiled.EventTypes = slices.Compact(slices.Sorted(slices.Values(spec.Events.Types)))
		if len(compiled.EventTypes) == 0 {
			compiled.EventTypes = []string{corev1.EventTypeWarning}
		}
	}
	return compiled
}

// conditionFields are those of the feedback condition.
var conditionFields = map[string]props{
	"type": {Type: "string"}, "status": {Type: "string"}, "reason": {Type: "string"}, "message": {Type: "string"},
	"observedGeneration": {Type: "integer", Format: "int64"}, "lastTransitionTime": {Type: "string", Format: "date-time"},
}

// makeRoomForCondition lets a status consist of the feedback condition alone, as it does before there is a copy.
func makeRoomForCondition(v *object.CRDVersion, at *field.Path, faults checker) {
	// Without the subresource, writing the condition would make a new generation, of which it says nothing.
	v.Subresources = cmp.Or(v.Subresources, &apiextensionsv1.CustomResourceSubresources{})
	v.Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}

	root := schemaOf(*v)
	root.Required = slices.DeleteFunc(root.Required, func(name string) bool { return name == "status" })
	unlisted := &props{Type: "object", XPreserveUnknownFields: root.XPreserveUnknownFields}
	status := cmp.Or(propertyOf(root, "status"), unlisted)
	conditions := propertyOf(status, "conditions")
	if conditions == nil && (isOpen(*status) || status.AdditionalProperties != nil) {
		conditions = &props{XPreserveUnknownFields: new(true)}
	} else if conditions == nil {
		conditions = &props{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &props{Type: "object"}}}
	}
	item := itemOf(conditions)
	if status.AdditionalProperties != nil || conditions.Type != "" && (item == nil || !takeCondition(item)) {
		faults.misfit(at, "status.conditions cannot hold a condition as Kubernetes has them; hide it in projection.fields")
		return
	}
	if item != nil && slices.ContainsFunc(conditions.XListMapKeys, isNoConditionField) {
		conditions.XListType, conditions.XListMapKeys = nil, nil
	}
	conditions.MaxItems, conditions.XValidations = nil, nil
	status.Required, status.XValidations, status.MinProperties = nil, nil, nil
	setProperty(status, "conditions", *conditions)
	setProperty(root, "status", *status)
}

func isNoConditionField(name string) bool { return conditionFields[name].Type == "" }

// takeCondition widens the schema of a list's items to ours. It reports false if their types are in the way.
func takeCondition(item *props) bool {
	for name, ours := range conditionFields {
		theirs := cmp.Or(propertyOf(item, name), &ours)
		if item.AdditionalProperties != nil || item.Type != "object" && item.Type != "" || !takes(theirs, ours.Type) {
			return false
		}
		ours.Description, ours.Default, ours.Nullable = theirs.Description, theirs.Default, theirs.Nullable
		ours.Type, ours.Format, ours.XIntOrString = theirs.Type, theirs.Format, theirs.XIntOrString
		ours.XPreserveUnknownFields = theirs.XPreserveUnknownFields
		setProperty(item, name, ours)
	}
	item.Required, item.XValidations = slices.DeleteFunc(item.Required, isNoConditionField), nil
	return true
}

func setProperty(schema *props, name string, property props) {
	if schema.Properties == nil {
		schema.Properties = map[string]props{}
	}
	schema.Properties[name] = property
}

// GaveStatus reports whether a source has a status that only a copy can have given it,
// and not its tenant, a default or a feedback condition.
func (p *Plan) GaveStatus(source *object.Object) bool {
	status, _ := source.Status().(map[string]any)
	if !p.Tenant.HasStatus || len(status) == 0 {
		return false
	}
	schema := propertyOf(schemaOf(*versionNamed(p.served.Spec.Versions, p.Tenant.Version)), "status")
	shape, bare := p.describe(schema, schema), map[string]any{}
	fillDefaults(shape, bare)
	status = feedback.WithoutComplaint(status)
	return len(status) > 0 && !object.Equal(bare, status) && (shape == nil || !object.Equal(shape.Default, status))
}
