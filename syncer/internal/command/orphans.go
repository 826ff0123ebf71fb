package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

type orphan struct {
	Definition string `json:"definition"`
	Copy       string `json:"copy"`
	Source     string `json:"source"`
	// Bound is false if nothing shows the source's place: its tenant is gone or not served, or its shard is missing.
	Bound bool `json:"bound"`
	// RetainedAt is set if the copy was kept on purpose.
	RetainedAt string `json:"retainedAt,omitempty"`

	// Related is the resource of a related copy that nothing uses, and Reason says why the agent has left it.
	Related string      `json:"related,omitempty"`
	Reason  fate.Reason `json:"reason,omitempty"`

	at       located
	resource schema.GroupVersionResource
	// left is set if its tenant's TenantCluster has been deleted.
	left bool
	// shared is set for a related copy that another definition uses.
	shared bool
	// ambiguous is set for a copy without a record, if two definitions publish its kind.
	ambiguous bool
	// retains is set if its definition retains copies, and formerExport if it was made for another APIExport.
	retains, formerExport bool
}

type orphanHunt struct {
	agent
	writer

	output                     format
	olderThan                  *time.Duration
	remove, confirmed, unbound bool
}

func newOrphans() *cobra.Command {
	var h orphanHunt
	command := &cobra.Command{
		Use:   "orphans [NAME]",
		Short: "List the copies whose source is gone, or delete them",
		Args:  cobra.MaximumNArgs(1),
		RunE:  h.run,
	}
	flags := command.Flags()
	flags.BoolVar(&h.remove, "delete", false, "delete them, after asking")
	const ageUsage = "only retained copies whose source was deleted at least this long ago, such as 720h"
	flags.Func("older-than", ageUsage, func(text string) error {
		age, err := time.ParseDuration(text)
		h.olderThan = &age
		if err != nil || age < 0 {
			return errors.New("it takes a duration in h, m or s, such as 720h")
		}
		return nil
	})
	flags.BoolVarP(&h.confirmed, "yes", "y", false, "do not ask")
	flags.BoolVar(&h.unbound, "include-unbound", false, "also delete those whose whole tenant is out of sight")
	h.agent.register(command)
	h.registerTenants(command)
	h.writer.register(command)
	h.output.register(command)
	return command
}

func (h *orphanHunt) run(command *cobra.Command, names []string) error {
	ctx := command.Context()
	if err := h.connect(ctx); err != nil {
		return err
	}
	if object.IsCluster(h.tenant) && h.clusters[h.tenant].Registration == nil {
		command.PrintErrf("The namespace %s has no TenantCluster for %s. Looking for what it has left.\n",
			h.namespace, h.tenant)
	}
	found, err := h.find(command, names)
	if err != nil {
		return err
	}
	if !h.remove {
		return h.output.print(command, found, func(w io.Writer) { orphanTable(w, found) })
	}

	found = slices.DeleteFunc(found, func(o orphan) bool {
		why := h.spares(o)
		if why != "" {
			command.PrintErrf("Keeping %s: %s.\n", o.Copy, why)
		}
		return why != ""
	})
	if len(found) > 0 && !h.confirmed && !h.dryRun {
		if found, err = h.confirm(command, names, found); err != nil {
			return err
		}
	}
	jobs := make([]job, len(found))
	for i, o := range found {
		// An agent that has relinked the copy since has changed its version, and this then fails.
		jobs[i] = deletion(ctx, o.at.endpoint, o.resource, o.at.Object)
	}
	return h.perform(command, &h.output, "deleted", jobs)
}

// spares says why an orphan is not to be deleted, or "".
func (h *orphanHunt) spares(o orphan) string {
	switch {
	case o.at.Annotation(adoption.Annotation) != "":
		return unfinishedAdoption
	case record.Paused(o.at.Object):
		return "it is paused"
	case o.shared:
		return "another definition uses it"
	case !o.Bound && h.partition() != "" && !object.IsCluster(cmp.Or(o.at.Tenant, record.TenantOf(o.at.Object))):
		return outsidePartition
	case o.Reason == fate.Doubt:
		return string(o.Reason)
	case o.Reason != "" && !h.unbound:
		return string(o.Reason) + "; if nothing needs it, add --include-unbound"
	case o.Related != "":
		return ""
	case o.at.Label(record.TenantLabel) == "":
		return "someone has removed its label " + record.TenantLabel
	case o.ambiguous:
		return "it has no record, and may belong to another definition of its kind"
	case o.RetainedAt != "" && h.olderThan == nil:
		return "it is retained; use --older-than"
	case o.retains && h.olderThan == nil: // A restore may have taken its mark.
		return "its definition retains copies; it has no time of deletion, so only --older-than 0s selects it"
	case o.formerExport && !h.unbound:
		return "the APIExport has been made anew, which can hide its source; if that is really gone, add --include-unbound"
	case o.left && h.tenant == "":
		return "its cluster has left, and its source may still exist; " +
			"to delete it all the same, name the cluster with --tenant"
	case o.left:
		return ""
	case !o.Bound && !h.unbound && object.IsCluster(o.Source):
		return "its source's place is no longer served; if the source is really gone, add --include-unbound"
	case !o.Bound && !h.unbound:
		return "no endpoint shows its workspace; if that is really gone, add --include-unbound"
	}
	return ""
}

// confirm asks, and returns those of the orphans that still are once the answer has come.
func (h *orphanHunt) confirm(command *cobra.Command, names []string, found []orphan) ([]orphan, error) {
	for _, o := range found {
		command.PrintErrln(o.resource.GroupResource(), printable(o.Copy))
	}
	question := fmt.Sprintf("Delete the copies above (%d), and the data that they stand for?", len(found))
	if err := ask(command, question, "nothing was deleted"); err != nil {
		return nil, err
	}
	if err := h.findClusters(command.Context()); err != nil {
		return nil, err
	}
	still, err := h.find(command, names)
	return slices.DeleteFunc(still, func(o orphan) bool {
		same := func(shown orphan) bool { return shown.at.UID == o.at.UID }
		return h.spares(o) != "" || !slices.ContainsFunc(found, same)
	}), err
}

func (h *orphanHunt) find(command *cobra.Command, names []string) ([]orphan, error) {
	ctx := command.Context()
	defer begin(command, "Listing", 0).stop()
	selected, err := h.definitions(ctx, h.selector, names...)
	everyone, listErr := h.definitions(ctx, "")
	if err := cmp.Or(err, listErr); err != nil {
		return nil, err
	}
	found := []orphan{}
	for _, def := range selected {
		more, err := h.orphansOf(command, def, sharesKind(def, everyone))
		if err != nil && (len(names) > 0 || errors.As(err, new(tenantOutOfReach)) || errors.As(err, new(identityChanged))) {
			return nil, err
		} else if err != nil {
			command.PrintErrln("Skipping", err)
		}
		found = append(found, more...)
	}
	return slices.DeleteFunc(found, func(o orphan) bool { return h.olderThan != nil && !o.retainedFor(*h.olderThan) }), nil
}

func sharesKind(def *definition, everyone []*definition) bool {
	return slices.ContainsFunc(everyone, func(other *definition) bool {
		return other.Name != def.Name && plan.KindOf(&other.Spec) == plan.KindOf(&def.Spec)
	})
}

// retainedFor takes a copy that should have a time of deletion, and has none, to be of no age.
func (o orphan) retainedFor(age time.Duration) bool {
	since, err := time.Parse(time.RFC3339, o.RetainedAt)
	if err != nil {
		return o.retains && age == 0
	}
	return time.Since(since) >= age
}

type (
	identityChanged  struct{ error }
	tenantOutOfReach struct{ error }
)

func (h *orphanHunt) orphansOf(command *cobra.Command, def *definition, sharesKind bool) (found []orphan, _ error) {
	ctx := command.Context()
	all, err := h.inventory(ctx, def, true)
	if known := def.Status.ExportIdentity; known != "" && all.identity != "" && known != all.identity {
		change := def.Name + ": " + conditions.IdentityChange(known, all.identity)
		if h.remove {
			return nil, identityChanged{errors.New(change)}
		}
		command.PrintErrln(change)
	}
	if err := all.skipped[h.tenant]; err != nil {
		return nil, tenantOutOfReach{err}
	}
	for _, name := range slices.Sorted(maps.Keys(all.skipped)) {
		command.PrintErrf("Skipping for %s %v.\n", def.Name, all.skipped[name])
	}
	if err != nil || all.empty() {
		return nil, err
	}
	if err := h.findWorkspaces(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", def.Name, err)
	}
	tenants := sets.KeySet(all.shown).Union(sets.KeySet(h.workspaces))
	left := func(tenant string) bool {
		return h.clusters[tenant].Registration != nil && h.clusters[tenant].Leaving()
	}
	shows := func(source object.Key) bool {
		server := all.shown[source.Tenant]
		return tenants.Has(source.Tenant) && (server == nil || server.Reaches(source.Namespace))
	}

	for _, copied := range all.copies {
		if link, orphaned := all.keeper.Orphaned(copied.Object, all.exists); orphaned {
			found = append(found, orphan{
				Definition: def.Name, Copy: copied.String(), Source: link.Source.String(),
				Bound: shows(link.Source), left: left(link.Source.Tenant), RetainedAt: copied.Annotation(record.RetainedAnnotation),
				at: located{copied.Object, h.Server}, resource: all.plan.Service.GroupVersionResource,
				ambiguous: sharesKind && link.Standing != record.Recorded, retains: all.plan.Retain,
				formerExport: link.Standing == record.Recorded &&
					link.Record.Owner.Export != all.keeper.In(link.Source.Tenant).Owner.Export,
			})
		}
	}
	if left(h.tenant) { // Nothing will use its related copies again.
		tenants.Insert(h.tenant)
	}
	for _, leftover := range all.leftovers(def.Name, tenants) {
		leftover.left = left(cmp.Or(leftover.at.Tenant, record.TenantOf(leftover.at.Object)))
		found = append(found, leftover)
	}
	return found, nil
}

func orphanTable(w io.Writer, found []orphan) {
	if len(found) == 0 {
		row(w, "No orphans were found.")
		return
	}
	row(w, "DEFINITION", "COPY", "SOURCE", "TENANT", "RETAINED AT", "LEFT BECAUSE")
	for _, o := range found {
		standing := "bound"
		if o.left {
			standing = "left"
		} else if !o.Bound {
			standing = "out of sight"
		}
		if o.Related != "" {
			o.Copy = o.Related + " " + o.Copy
		}
		row(w, o.Definition, o.Copy, cmp.Or(o.Source, "unknown"), standing, cmp.Or(o.RetainedAt, "-"),
			cmp.Or(string(o.Reason), "-"))
	}
}
