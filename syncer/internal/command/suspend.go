package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
)

type suspending struct {
	agent
	writer
	output format
	reason string
}

func newSuspend() *cobra.Command {
	var s suspending
	command := &cobra.Command{
		Use:   "suspend TENANT",
		Short: "Keep a tenant's orders, edits and deletions from going down, and tell them so",
		Long: "TENANT is a TenantCluster's name, or a workspace's logical cluster or path. " +
			"Their copies keep running, and status and credentials keep coming back.",
		Example: `  syncvisor suspend acme --reason "the invoice is overdue" -n syncvisor`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, names []string) error { return s.run(command, names[0], true) },
	}
	command.Flags().StringVar(&s.reason, "reason", "", "what the tenant is told")
	s.register(command)
	return command
}

func newResume() *cobra.Command {
	var s suspending
	command := &cobra.Command{
		Use:   "resume TENANT",
		Short: "End a tenant's suspension, so that all they have ordered, edited and deleted since goes down",
		Args:  cobra.ExactArgs(1),
		RunE:  func(command *cobra.Command, names []string) error { return s.run(command, names[0], false) },
	}
	s.register(command)
	return command
}

func (s *suspending) register(command *cobra.Command) {
	s.agent.register(command)
	s.registerClusters(command)
	s.writer.register(command)
	s.output.register(command)
	command.ValidArgsFunction = cobra.NoFileCompletions
}

func (s *suspending) run(command *cobra.Command, name string, suspend bool) error {
	if len(s.reason) > decide.ReasonLimit {
		return fmt.Errorf("--reason takes up to %d bytes", decide.ReasonLimit)
	}
	all, err := s.openTenant(command.Context(), name)
	if err != nil {
		return err
	}
	earlier, suspended := suspensions(all)[s.tenant]
	if _, err := s.reach(s.tenant); !suspended && errors.Is(err, errNoTenant) {
		return err
	}
	action, reason := "resumed", (*string)(nil)
	if suspend && command.Flags().Changed("reason") {
		action, reason = "suspended", &s.reason
	} else if suspend {
		action, reason = "suspended", &earlier
	}
	switch {
	case !suspend && !suspended:
		action = "was not suspended"
	case !suspend && s.dryRun:
		if err := s.tellOfDeletions(command, all); err != nil {
			return err
		}
	}
	result := outcome{DryRun: s.dryRun, Action: action, Objects: []string{s.tenant}}
	if !s.dryRun {
		if err := s.setSuspension(command, all, reason); err != nil {
			return err
		}
	}
	return s.output.print(command, result, func(w io.Writer) { row(w, s.tenant+" "+result.action()+".") })
}

// tellOfDeletions names those that wait for the suspension to end.
func (s *suspending) tellOfDeletions(command *cobra.Command, all []*definition) error {
	for _, def := range slices.DeleteFunc(slices.Clone(all), neverRan) {
		found, err := s.survey(command, def, false)
		if err != nil {
			return err
		}
		for _, p := range found.pairs {
			deleted := p.source.Object != nil && p.source.Terminating()
			if deleted && p.copied.Object != nil && !found.plan.Retain && !stays(found.inventory, p.copied) {
				command.PrintErrln(printable(fmt.Sprintf("%s has been deleted, so its copy %s would be.", p.key, p.copied.Key)))
			}
		}
	}
	return nil
}

// openTenant is [agent.open] for a command that acts on one tenant, and on all of the agent's definitions.
func (a *agent) openTenant(ctx context.Context, name string) ([]*definition, error) {
	if a.tenant = name; name == "" { // An unset shell variable must not stand for everyone.
		return nil, errors.New("the tenant's name is empty")
	}
	all, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	everyone, err := a.definitions(ctx, "")
	leftOut := slices.IndexFunc(everyone, func(def *definition) bool {
		return a.reportsOn(def) && definitionNamed(all, def.Name) == nil
	})
	switch {
	case err != nil:
		return nil, err
	case leftOut >= 0:
		return nil, fmt.Errorf("this command covers all of the agent's definitions, and the selector leaves out %s",
			everyone[leftOut].Name)
	case len(validation.IsQualifiedName(record.SuspensionPrefix+a.tenant)) > 0:
		return nil, fmt.Errorf("%q cannot be a tenant's name", name)
	case len(all) == 0:
		return nil, fmt.Errorf("the agent %s has no PublishedResource", a.identity())
	}
	return all, nil
}

// setSuspension suspends a.tenant for a reason, or with nil resumes them. It blocks until the agent has seen that.
func (a *agent) setSuspension(command *cobra.Command, all []*definition, reason *string) error {
	ctx := command.Context()
	annotate := func(def *object.Object) object.Change {
		return def.EditMetadata(func(content map[string]any) {
			if key := record.SuspensionPrefix + a.tenant; reason == nil {
				delete(object.Annotations.Map(content), key)
			} else {
				object.Annotations.MakeMap(content)[key] = *reason
			}
		})
	}
	for _, def := range all {
		if err := rewrite(ctx, a.Server, definitions, object.Key{Name: def.Name}, annotate); err != nil {
			return fmt.Errorf("annotate %s: %w", def.Name, err)
		}
	}

	defer begin(command, "Waiting for the agent", 0).stop()
	err := wait.PollUntilContextTimeout(ctx, listingPoll, listingPatience, true, func(ctx context.Context) (bool, error) {
		latest, err := a.definitions(ctx, a.selector)
		latest = slices.DeleteFunc(latest, func(def *definition) bool { return !a.reportsOn(def) })
		return len(latest) > 0 && !slices.ContainsFunc(latest, func(def *definition) bool {
			return slices.ContainsFunc(split.Identities(&def.Status), func(agent string) bool {
				return slices.Contains(split.Own(def.Status, agent).SuspendedTenants, a.tenant) != (reason != nil)
			})
		}), err
	})
	if errors.Is(err, context.DeadlineExceeded) && a.roster(all[0]).Shared() {
		return errors.New("not every agent has confirmed this in status.agents; the definitions have the change, " +
			"so it takes effect in each as soon as that runs")
	} else if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no agent has confirmed this in status.suspendedTenants; the definitions have the change, " +
			"so it takes effect once an agent leads, if both that and the CRD are of this release")
	}
	return err
}
