package command

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// An item is one line of the inventory.
type item struct {
	Tenant string `json:"tenant"`
	// TenantPath is set for a workspace whose path is known.
	TenantPath string `json:"tenantPath,omitempty"`
	Source     string `json:"source"`
	Copy       string `json:"copy"`
	Definition string `json:"definition"`
	State      state  `json:"state"`
	Cause      string `json:"cause,omitempty"`
	// CreatedAt is the copy's, or without one the source's.
	CreatedAt time.Time `json:"createdAt"`
	Quotas    quotaUses `json:"quotas,omitempty"`
}

type listing struct {
	agent
	output listFormat
	wanted []string
	states []string
}

// listFormat is a [format] that also takes csv.
type listFormat struct{ format }

func (f *listFormat) Set(value string) error {
	if !slices.Contains([]string{"table", "json", "yaml", "csv"}, value) {
		return errors.New("it takes table, json, yaml or csv")
	}
	f.format = format(strings.TrimPrefix(value, "table"))
	return nil
}

func newList() *cobra.Command {
	var l listing
	command := &cobra.Command{
		Use:     "list [DEFINITION...]",
		Short:   "List who has what: each source with its copy, state, age and use of quotas",
		Example: "  syncvisor list -n syncvisor --tenant acme --state failing,waiting",
		RunE:    l.run,
	}
	flags := command.Flags()
	flags.StringSliceVar(&l.wanted, "definition", nil, "only these definitions")
	flags.StringSliceVar(&l.states, "state", nil, "only these states: "+strings.Trim(fmt.Sprint(states), "[]"))
	flags.VarP(&l.output, "output", "o", "table, json, yaml or csv")
	choices := cobra.FixedCompletions([]string{"table", "json", "yaml", "csv"}, cobra.ShellCompDirectiveNoFileComp)
	_ = command.RegisterFlagCompletionFunc("output", choices)
	l.register(command)
	l.registerTenants(command)
	return command
}

func (l *listing) run(command *cobra.Command, names []string) error {
	for i, name := range l.states {
		if l.states[i] = strings.ToLower(strings.TrimSpace(name)); !slices.Contains(states, state(l.states[i])) {
			return fmt.Errorf("--state: %q is none of %s", name, strings.Trim(fmt.Sprint(states), "[]"))
		}
	}
	all, err := l.open(command.Context())
	if err != nil {
		return err
	}
	names = append(names, l.wanted...)
	for _, name := range names {
		if definitionNamed(all, name) == nil {
			return fmt.Errorf("the agent %s has no PublishedResource %s", l.identity(), name)
		}
	}

	items, failed := []item{}, error(nil)
	for _, def := range all {
		if len(names) > 0 && !slices.Contains(names, def.Name) || len(names) == 0 && neverRan(def) {
			continue
		}
		found, err := l.survey(command, def, false)
		if failed = errors.Join(failed, err); err == nil {
			items = append(items, l.itemsOf(command.Context(), found, l.verdicts(command, def, all))...)
		}
	}
	if _, err := l.reach(l.tenant); len(items) == 0 && l.tenant != "" && errors.Is(err, errNoTenant) {
		return errors.Join(failed, err)
	}
	if len(l.states) > 0 {
		items = slices.DeleteFunc(items, func(i item) bool { return !slices.Contains(l.states, string(i.State)) })
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.Tenant, b.Tenant) })
	if l.output.format == "csv" {
		return errors.Join(failed, itemsAsCSV(command.OutOrStdout(), items))
	}
	return errors.Join(failed, l.output.print(command, items, func(w io.Writer) { itemTable(w, items) }))
}

// neverRan reports whether a definition has been invalid from the start, and so has no objects.
func neverRan(def *definition) bool {
	return plan.Verdict(def) == metav1.ConditionFalse && def.Status.LastValid == nil
}

func (a *agent) itemsOf(ctx context.Context, found survey, known verdicts) (items []item) {
	usage := a.usage(ctx, found.plan, found.copies)
	for _, p := range found.pairs {
		i := a.itemOf(found, p, usage)
		if i.State, i.Cause = known.judge(found.inventory, p); i.State != "" {
			items = append(items, i)
		}
	}
	return items
}

// itemOf leaves the state open.
func (a *agent) itemOf(found survey, p pair, usage func(linkedCopy) quotaUses) item {
	i := item{
		Tenant: p.key.Tenant, TenantPath: a.workspaces[p.key.Tenant].Path, Definition: found.definition.Name,
		Source: path.Join(p.key.Namespace, p.key.Name), CreatedAt: cmp.Or(p.copied.Object, p.source.Object).CreatedAt(),
	}
	if p.copied.Object != nil {
		i.Copy, i.Quotas = p.copied.String(), usage(p.copied)
	}
	if p.copied.Object != nil && !object.IsCluster(i.Tenant) {
		i.TenantPath = cmp.Or(i.TenantPath, p.copied.Annotation(record.PathAnnotation))
	}
	return i
}

func age(since time.Time) string { return duration.HumanDuration(time.Since(since)) }

func itemTable(w io.Writer, items []item) {
	if len(items) == 0 {
		row(w, "No objects were found.")
		return
	}
	withPaths := slices.ContainsFunc(items, func(i item) bool { return i.TenantPath != "" })
	line := func(cells ...any) {
		if !withPaths {
			cells = slices.Delete(cells, 1, 2)
		}
		row(w, cells...)
	}
	line("TENANT", "PATH", "SOURCE", "COPY", "DEFINITION", "STATE", "AGE", "QUOTA USE")
	for _, i := range items {
		line(i.Tenant, cmp.Or(i.TenantPath, "-"), i.Source, cmp.Or(i.Copy, "-"), i.Definition, i.State, age(i.CreatedAt),
			cmp.Or(i.Quotas.String(), "-"))
	}
}

func itemsAsCSV(w io.Writer, items []item) error {
	lines := [][]string{{"tenant", "tenantPath", "source", "copy", "definition", "state", "cause", "createdAt", "quotas"}}
	for _, i := range items {
		cells := []string{
			i.Tenant, i.TenantPath, i.Source, i.Copy, i.Definition, string(i.State), i.Cause,
			i.CreatedAt.UTC().Format(time.RFC3339), i.Quotas.String(),
		}
		for n, cell := range cells {
			cells[n] = printable(cell)
			if strings.IndexAny(strings.TrimSpace(cells[n]), "=+-@") == 0 { // A spreadsheet would run it as a formula.
				cells[n] = "'" + cells[n]
			}
		}
		lines = append(lines, cells)
	}
	return csv.NewWriter(w).WriteAll(lines)
}
