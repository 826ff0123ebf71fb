package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

type orphan struct {
	Definition string `json:"definition"`
	Copy       string `json:"copy"`
	Source     string `json:"source"`
	// Bound is false if no endpoint shows the workspace: it is gone, or its shard is missing from the slice.
	Bound bool `json:"bound"`
	// RetainedAt is set if the copy was kept on purpose.
	RetainedAt string `json:"retainedAt,omitempty"`

	object *kube.Object
	typ    kube.Type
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
	flags.Func("older-than", "only retained copies whose source was deleted at least this long ago, such as 720h", func(text string) error {
		age, err := time.ParseDuration(text)
		if h.olderThan = &age; err != nil || age < 0 {
			return errors.New("it takes a duration in h, m or s, such as 720h")
		}
		return nil
	})
	flags.BoolVarP(&h.confirmed, "yes", "y", false, "do not ask")
	flags.BoolVar(&h.unbound, "include-unbound", false, "also delete those whose whole workspace is out of sight")
	h.agent.register(command)
	h.writer.register(command)
	h.output.register(command)
	return command
}

func (h *orphanHunt) run(command *cobra.Command, names []string) error {
	ctx := command.Context()
	if err := h.connect(ctx); err != nil {
		return err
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
		jobs[i] = job{o.typ.GroupResource().String() + " " + o.Copy, func() error {
			return ignoreGone(h.Delete(ctx, o.typ.GroupVersionResource, o.object, metav1.DeletePropagationBackground), o.object.Key)
		}}
	}
	return h.perform(command, &h.output, "deleted", jobs)
}

// spares says why an orphan is not to be deleted, or "".
func (h *orphanHunt) spares(o orphan) string {
	switch {
	case link.Paused(o.object):
		return "it is paused"
	case o.RetainedAt != "" && h.olderThan == nil:
		return "it is retained; use --older-than"
	case !o.Bound && !h.unbound:
		return "no endpoint shows its workspace; if that is really gone, add --include-unbound"
	}
	return ""
}

// confirm asks, and returns those of the orphans that still are once the answer has come.
func (h *orphanHunt) confirm(command *cobra.Command, names []string, found []orphan) ([]orphan, error) {
	for _, o := range found {
		command.PrintErrln(o.typ.GroupResource(), o.Copy)
	}
	command.PrintErrf("Delete these %d copies, and the data that they stand for? Type yes: ", len(found))
	if answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n'); !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return nil, errors.New("nothing was deleted")
	}
	still, err := h.find(command, names)
	return slices.DeleteFunc(still, func(o orphan) bool {
		return h.spares(o) != "" || !slices.ContainsFunc(found, func(shown orphan) bool { return shown.object.UID == o.object.UID })
	}), err
}

func (h *orphanHunt) find(command *cobra.Command, names []string) ([]orphan, error) {
	ctx := command.Context()
	selected, err := h.definitions(ctx, names...)
	if err != nil {
		return nil, err
	}
	everyone, err := h.listDefinitions(ctx, "")
	if err != nil {
		return nil, err
	}
	found := []orphan{}
	for _, def := range selected {
		// Without a record, a copy does not say which of two definitions of its kind it belongs to.
		alone := !slices.ContainsFunc(everyone, func(other *definition) bool { return other.Name != def.Name && kindOf(other) == kindOf(def) })
		p, err := h.servedPlan(ctx, def)
		var more []orphan
		if err == nil {
			more, err = h.orphansOf(ctx, def.Name, p, alone)
		}
		if err != nil && len(names) > 0 {
			return nil, err
		}
		if found = append(found, more...); err != nil {
			command.PrintErrln("Skipping", err)
		}
	}
	return slices.DeleteFunc(found, func(o orphan) bool {
		retainedAt, err := time.Parse(time.RFC3339, o.RetainedAt)
		return h.olderThan != nil && (err != nil || time.Since(retainedAt) < *h.olderThan)
	}), nil
}

func (h *orphanHunt) orphansOf(ctx context.Context, name string, p *plan.Plan, withUnrecorded bool) ([]orphan, error) {
	// A source exists before its copy, so in this order a new pair cannot look like an orphan.
	copies, err := h.copies(ctx, p)
	if err != nil || len(copies) == 0 {
		return nil, err
	}
	sources, served, err := h.listEverywhere(ctx, kube.Query{Resource: p.Tenant.GroupVersionResource, MetadataOnly: true}, p.Tenant.Kind)
	if err == nil && !served {
		err = errors.New("it is not served at every endpoint, or there is none")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot tell which sources exist: %w", name, err)
	}
	bindings, _, err := h.listEverywhere(ctx, kube.Query{Resource: apisv1alpha1.SchemeGroupVersion.WithResource("apibindings"), MetadataOnly: true}, "APIBinding")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	bound := map[string]bool{}
	for key := range bindings {
		bound[key.Cluster] = true
	}

	var found []orphan
	for _, copied := range copies {
		if _, exists := sources[copied.source]; !exists && !copied.Terminating() && (copied.record.Source != nil || withUnrecorded) {
			found = append(found, orphan{
				Definition: name, Copy: copied.String(), Source: copied.source.String(), Bound: bound[copied.source.Cluster],
				RetainedAt: copied.Annotation(link.RetainedAnnotation), object: copied.Object, typ: p.Service,
			})
		}
	}
	return found, nil
}

func orphanTable(w io.Writer, found []orphan) {
	if len(found) == 0 {
		row(w, "No orphans were found.")
		return
	}
	row(w, "DEFINITION", "COPY", "SOURCE", "WORKSPACE", "RETAINED AT")
	for _, o := range found {
		workspace := "bound"
		if !o.Bound {
			workspace = "out of sight"
		}
		row(w, o.Definition, o.Copy, o.Source, workspace, cmp.Or(o.RetainedAt, "-"))
	}
}
