package impact

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// EditedFields returns the paths in which two specs differ. It gives no values, since a rule may hold a password.
func EditedFields(before, after *v1alpha1.PublishedResourceSpec) (paths []string) {
	decode := func(spec *v1alpha1.PublishedResourceSpec) map[string]any {
		content, _ := object.Decode(`{"spec":` + string(object.Encode(spec)) + "}") // It has just been encoded.
		return content
	}
	for _, operation := range object.Diff(decode(before), decode(after)).Operations {
		paths = append(paths, object.ParsePointer(operation.Path).String())
	}
	return paths
}

// Notes tells of the consequences that no copy's content shows. records are those of the copies.
func (e Edit) Notes(before, after *v1alpha1.PublishedResourceSpec, records []record.Record) (notes []string) {
	note := func(applies bool, text string) {
		if applies && len(records) > 0 {
			notes = append(notes, text)
		}
	}
	was, is := e.Before.Plan, e.After.Plan
	steps := func(spec *v1alpha1.PublishedResourceSpec) any {
		return ptr.Deref(spec.Mutation, v1alpha1.Mutation{}).Status
	}
	note(was.Sync && !is.Sync, "Sync stops. The copies stay as they are, and deletions wait.")
	note(was.Retain && !is.Retain, "A copy is deleted with its source from now on, and no longer retained.")
	note(!object.Equal(before.Naming, after.Naming), "The naming applies to new orders. No copy moves.")
	note(!object.Equal(steps(before), steps(after)), "The status mutations change, and apply to every source at once.")
	note(was.Service.Version != is.Service.Version, fmt.Sprintf(
		"The copies are synced in %s, and were compared as %s has them.", is.Service.Version, was.Service.Version))

	for _, entry := range was.Related {
		users := 0
		for _, rec := range records {
			if slices.ContainsFunc(rec.Uses, func(use record.Use) bool { return use.Entry == entry.ID }) {
				users++
			}
		}
		if text := relatedChange(entry, is, before, after); text != "" && users > 0 {
			notes = append(notes, fmt.Sprintf("The related entry %q, which %d use, %s.", entry.ID, users, text))
		}
	}
	for _, entry := range is.Related {
		isNew := !slices.ContainsFunc(was.Related, func(former *plan.Entry) bool { return former.ID == entry.ID })
		note(isNew, fmt.Sprintf("The related entry %q is new, and applies to every source at once.", entry.ID))
	}
	return notes
}

func relatedChange(entry *plan.Entry, is *plan.Plan, before, after *v1alpha1.PublishedResourceSpec) string {
	fated := "stay"
	if entry.Origin == object.TenantSide || entry.Cleanup == v1alpha1.CleanupMatchOrigin {
		fated = "are deleted, unless another entry has them"
	}
	locator := func(spec *v1alpha1.PublishedResourceSpec) (found []any) {
		for _, related := range spec.Related {
			if related.Identifier == entry.Identifier {
				found = append(found, related.Object)
			}
		}
		return found
	}
	i := slices.IndexFunc(is.Related, func(next *plan.Entry) bool {
		return next.ID == entry.ID && next.From() == entry.From() && next.Into() == entry.Into()
	})
	switch {
	case i < 0:
		return "goes: its copies " + fated
	case !object.Equal(locator(before), locator(after)):
		return "finds its objects in another way: the copies that it no longer finds " + fated
	case is.Related[i].Rules.Digest != entry.Rules.Digest:
		return "has other rules, which apply to all of its copies at once"
	case is.Related[i].Cleanup != entry.Cleanup:
		return "gets the cleanup policy " + string(is.Related[i].Cleanup)
	}
	return ""
}
