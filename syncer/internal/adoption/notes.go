package adoption

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/impact"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Differences returns the fields in which the rules would send another value than the object has.
// Each stays as it is until that value changes.
func (a Adoption) Differences(link Link) (fields []impact.Field) {
	for _, pointer := range link.Record.Adopted {
		value, _ := object.ParsePointer(pointer).Get(link.Payload)
		sent := object.Operation{Op: "add", Path: pointer, Value: value}
		fields = append(fields, impact.FieldOf(a.Object, sent, a.Rules.Plan.Rules.Mode == record.Follow))
	}
	return fields
}

// Notes tells what else follows from an adoption. namespace has the labels of the object's.
func (a Adoption) Notes(ctx context.Context, source *object.Object, link Link, namespace labels.Set) (notes []string) {
	p := a.Rules.Plan
	note := func(applies bool, format string, arguments ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, arguments...))
		}
	}
	note(!p.Retain, "When the tenant deletes the source, the object is deleted.")
	note(p.Rules.Mode != record.Keep, "Later edits of the object, in the fields that the source has, are undone.")
	note(pause(a.Object)[Annotation] == wasPaused, "It stays paused.")
	owner := a.Object.Field("metadata.ownerReferences.#(controller==true)")
	note(owner.Exists(), "The %s %s controls it, and may undo the tenant's edits.", owner.Get("kind"), owner.Get("name"))
	for i, q := range p.Quotas {
		note(true, "It takes %s of the quota %q, whether or not there is room.", &link.Wants[i], q.Name)
	}
	missing, _ := p.NamespaceLabels(ctx, source, a.Tenant, namespace)
	note(len(missing) > 0 && a.Object.Namespace != "", "The namespace %s gets the labels %s.", a.Object.Namespace, missing)

	note(a.Former().Name != "" && a.Former() != a.To,
		"It keeps its name, so a new order of %s is refused if the naming leads to that.", a.Former())

	place, _ := p.Place(ctx, source, a.Tenant)
	primaries := plan.Primaries{TenantNames: a.Tenant, Source: source, Copy: a.Object}
	for _, entry := range p.Related {
		if entry.Origin == object.ServiceSide {
			note(true, "The tenant gets what the related entry %q finds.", entry.ID)
			note(entry.ChosenByTenant && entry.Namespaces == nil && place.Namespace != a.Object.Namespace,
				"Warning: the tenant's text chooses that, so they can read any of the %s in the namespace %s.",
				entry.Original.GroupResource(), a.Object.Namespace)
		} else if entry.Gates() && !entry.AllowForeign {
			for _, pair := range entry.Names.Named(ctx, primaries) {
				known := slices.ContainsFunc(link.Record.Uses, func(use record.Use) bool { return use.Copy.Name == pair.Copy })
				note(!known, "It names %s %s. If that is not the tenant's own, the source fails until the related entry %q "+
					"has allowForeign.", entry.Copy.GroupResource(), pair.Copy, entry.ID)
			}
		}
	}
	for _, h := range link.Handovers {
		copied := fmt.Sprint(h.From.Copy.GroupVersionResource().GroupResource(), " ",
			path.Join(h.From.Copy.Namespace, cmp.Or(h.From.Copy.Name, "*")))
		if h.To == nil {
			note(true, "%s is no longer synced, and stays.", copied)
		} else {
			note(true, "%s becomes the copy of the tenant's %s. While they have none, it keeps its content, "+
				"and the source counts as failing.", copied, path.Join(h.To.Original.Namespace, cmp.Or(h.To.Original.Name, "*")))
		}
	}
	return notes
}
