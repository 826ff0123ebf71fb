package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A SchemaChange is the step from the schema that tenants have to that of a plan.
type SchemaChange struct {
	// From and To are revisions.
	From, To string
	// Breaking lists what could break tenants, and Added the fields that they gain.
	Breaking, Added []string
	// ChangesMeaning is set if their objects would be read in a version that they do not fit.
	ChangesMeaning bool
}

// ChangeFrom compares the plan with a revision that tenants have.
func (p *Plan) ChangeFrom(revision string, served *object.CRD) SchemaChange {
	next := versionNamed(p.Publication.CRD.Spec.Versions, p.Tenant.Version)
	added := additions(nil, schemaOf(syncedOf(served)), schemaOf(*next))
	// What a provider most needs to see comes first: the spec, and there the shortest paths.
	slices.SortFunc(added, func(a, b object.Path) int {
		return cmp.Or(cmp.Compare(a[0], b[0]), len(a)-len(b), slices.Compare(a, b))
	})
	change := SchemaChange{
		From: revision, To: p.Publication.Revision,
		Breaking: p.BreakingChanges(served), ChangesMeaning: p.changesMeaning(served),
	}
	for _, path := range added {
		change.Added = append(change.Added, path.String())
	}
	return change
}

func additions(path object.Path, before, after *props) (added []object.Path) {
	if before == nil || after == nil {
		return nil
	}
	for name, property := range after.Properties {
		switch former := propertyOf(before, name); {
		case former != nil:
			added = append(added, additions(path.Child(name), former, &property)...)
		case !isOpen(*before) && (len(path) > 0 || !slices.Contains(envelope, name)):
			added = append(added, path.Child(name))
		}
	}
	added = append(added, additions(path, itemOf(before), itemOf(after))...)
	return append(added, additions(path.Child("*"), valuesOf(before), valuesOf(after))...)
}

// Warnings word the change. New fields are spread over several, each of which fits an event.
func (c SchemaChange) Warnings() (warnings []string) {
	if len(c.Breaking) > 0 {
		warnings = append(warnings, fmt.Sprintf("Going from the schema %s to %s can break tenants: %s.",
			c.From, c.To, strings.Join(c.Breaking, "; ")))
	}
	const most = 10
	lead, fields := fmt.Sprintf("The schema %s has new fields: ", c.To), c.Added
	for len(fields) > 0 && len(warnings) < most {
		text := lead + fields[0]
		for fields = fields[1:]; len(fields) > 0 && len(text)+len(fields[0])+3 <= failure.MessageLimit; fields = fields[1:] {
			text += ", " + fields[0]
		}
		warnings = append(warnings, text+".")
	}
	if len(fields) > 0 {
		warnings = append(warnings, fmt.Sprintf("The schema %s has %d more new fields.", c.To, len(fields)))
	}
	return warnings
}

// Hold says why a definition keeps tenants on their schema, or returns nil.
func (c SchemaChange) Hold(spec *v1alpha1.PublishedResourceSpec) error {
	var causes []string
	if c.ChangesMeaning {
		causes = append(causes, "their objects would be read in a version that they do not fit")
	}
	if c.ChangesMeaning || cmp.Or(spec.SchemaUpdates, v1alpha1.SchemaUpdatesAlways) != v1alpha1.SchemaUpdatesAlways {
		causes = append(causes, c.Breaking...)
	}
	if spec.SchemaUpdates == v1alpha1.SchemaUpdatesHoldNewFields && len(c.Added) > 0 {
		causes = append(causes, "these fields are new: "+strings.Join(c.Added, ", "))
	}
	if len(causes) == 0 || spec.ApprovedSchema == c.To {
		return nil
	}
	return fmt.Errorf("tenants stay on %s until spec.approvedSchema is set to %s, because %s",
		c.From, c.To, strings.Join(causes, "; "))
}

// EditsSchema reports whether a definition's own edit changes what it publishes. Its new rules may then
// depend on the new schema, so while that cannot be published, the last valid spec has to keep running.
func EditsSchema(def *v1alpha1.PublishedResource) bool {
	last := def.Status.LastValid
	condition := func(spec *v1alpha1.PublishedResourceSpec) bool {
		return spec.Feedback != nil && spec.Feedback.Condition != ""
	}
	return last != nil && (condition(&last.Spec) != condition(&def.Spec) ||
		!equality.Semantic.DeepEqual(last.Spec.Projection, def.Spec.Projection) ||
		!equality.Semantic.DeepEqual(last.Spec.Resource, def.Spec.Resource))
}
