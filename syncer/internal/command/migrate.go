package command

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/takeover"
)

type migration struct {
	agent
	writer

	output          format
	prune, rollback bool
}

// holdings are a definition's inventory, with its copies and state Secrets by source.
type holdings struct {
	inventory

	copyOf map[object.Key]linkedCopy
	states map[object.Key]stateSecret
}

type stateSecret struct {
	*object.Object

	state takeover.State
}

// A forecast is what a takeover will find for one definition.
type forecast struct {
	Definition string `json:"definition"`
	// Problem is why the definition will not run.
	Problem   string `json:"problem,omitempty"`
	NewSchema bool   `json:"newSchema"`
	Sources   int    `json:"sources"`
	TakenOver int    `json:"takenOver"`
	WithState int    `json:"withState"`
	// WithoutState counts the copies on which the source's fields will replace the provider's edits.
	WithoutState int `json:"withoutState"`
	WithoutCopy  int `json:"withoutCopy"`
	Orphans      int `json:"orphans"`
	StateSecrets int `json:"stateSecrets"`
}

func newMigrate() *cobra.Command {
	var m migration
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Show what a takeover from api-syncagent will find, tidy up after it, or prepare the way back",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return m.run(command) },
	}
	flags := command.Flags()
	flags.BoolVar(&m.prune, "prune-state", false, "delete the state Secrets that are no longer needed")
	flags.BoolVar(&m.rollback, "rollback", false, "write a current state Secret for every source; stop the agent first")
	command.MarkFlagsMutuallyExclusive("prune-state", "rollback")
	m.agent.register(command)
	m.writer.register(command)
	m.output.register(command)
	return command
}

func (m *migration) run(command *cobra.Command) error {
	ctx := command.Context()
	if m.namespace == "" {
		return errors.New("set --namespace to the agent's namespace, where the state Secrets are")
	}
	if err := m.connect(ctx); err != nil {
		return err
	}
	if m.kcp == nil {
		return errors.New("set --kcp-kubeconfig and --apiexportendpointslice-ref as they are set for the agent")
	}
	m.servesClusters = false // api-syncagent serves no plain clusters.
	all, err := m.definitions(ctx, m.selector)
	query := apiserver.Query{Resource: object.Secrets, Namespace: m.namespace, Labels: takeover.Selector}
	secrets, _, listErr := m.List(ctx, query, "Secret")
	if err := cmp.Or(err, listErr); err != nil {
		return err
	}

	var (
		forecasts = []forecast{}
		jobs      []job
		problems  []error
	)
	for _, def := range all {
		found, err := m.holdings(ctx, def, secrets)
		switch {
		case err != nil:
			forecasts = append(forecasts, forecast{Definition: def.Name, Problem: err.Error()})
			problems = append(problems, err)
		case m.rollback:
			jobs = append(jobs, m.stateWrites(ctx, found)...)
		case m.prune:
			jobs = append(jobs, m.stateDeletions(command, found)...)
		default:
			forecasts = append(forecasts, found.forecast(def.Name))
		}
	}
	switch {
	case m.rollback:
		err = m.perform(command, &m.output, "written", jobs)
	case m.prune:
		err = m.perform(command, &m.output, "deleted", jobs)
	default:
		err = m.output.print(command, forecasts, func(w io.Writer) { forecastTable(w, forecasts) })
	}
	return errors.Join(append(problems, err)...)
}

func (m *migration) holdings(ctx context.Context, def *definition, secrets []*object.Object) (holdings, error) {
	all, err := m.inventory(ctx, def, false)
	if err != nil {
		return holdings{}, err
	}
	found := holdings{all, map[object.Key]linkedCopy{}, map[object.Key]stateSecret{}}
	for _, copied := range found.copies {
		found.copyOf[copied.Source] = copied
	}
	for _, secret := range secrets {
		state, _ := takeover.Of(secret) // A Secret that cannot be read belongs to no source.
		if source, ours := state.Primary(secret, found.plan.Tenant.GroupVersionKind()); ours {
			found.states[source] = stateSecret{secret, state}
		}
	}
	return found, nil
}

func (e holdings) forecast(name string) forecast {
	result := forecast{Definition: name, NewSchema: !e.current, Sources: len(e.sources), StateSecrets: len(e.states)}
	for source, copied := range e.copyOf {
		switch _, orphaned := e.keeper.Orphaned(copied.Object, e.exists); {
		case orphaned:
			result.Orphans++
		case !e.exists(source): // The copy is being deleted.
		case copied.Record.Source != nil:
			result.TakenOver++
		case e.states[source].state.Has(source):
			result.WithState++
		default:
			result.WithoutState++
		}
	}
	result.WithoutCopy = result.Sources - result.TakenOver - result.WithState - result.WithoutState
	return result
}

func forecastTable(w io.Writer, forecasts []forecast) {
	row(w, "DEFINITION", "SCHEMA", "SOURCES", "TAKEN OVER", "WITH STATE", "WITHOUT STATE", "WITHOUT COPY",
		"ORPHANS", "STATE SECRETS")
	for _, f := range forecasts {
		revision := "unchanged"
		if f.NewSchema {
			revision = "new"
		}
		if f.Problem == "" {
			row(w, f.Definition, revision, f.Sources, f.TakenOver, f.WithState, f.WithoutState, f.WithoutCopy,
				f.Orphans, f.StateSecrets)
		}
	}
}

// stateDeletions picks the state Secrets that have been taken over whole, or whose source and copy are both gone.
func (m *migration) stateDeletions(command *cobra.Command, found holdings) (jobs []job) {
	ctx, report := command.Context(), begin(command, "Checking", len(found.states))
	defer report.stop()
	for _, source := range slices.SortedFunc(maps.Keys(found.states), object.Key.Compare) {
		if m.obsolete(ctx, found, source) {
			jobs = append(jobs, deletion(ctx, m.Server, object.Secrets, found.states[source].Object))
		}
		report.advance()
	}
	return jobs
}

func (m *migration) obsolete(ctx context.Context, found holdings, key object.Key) bool {
	source, exists := found.sources[key]
	copied, hasCopy := found.copyOf[key]
	if !exists && !hasCopy { // The Secret does not name its agent, so any copy at all keeps it.
		query := apiserver.Query{Resource: found.plan.Service.GroupVersionResource, Labels: record.Selector(key)}
		others, _, err := m.List(ctx, query, found.plan.Service.Kind)
		return err == nil && len(others) == 0
	}
	if !exists || copied.Record.Source == nil {
		return false
	}
	uses, err := m.usesOf(ctx, source, copied, math.MaxInt)
	if err != nil {
		return false
	}
	pending := maps.Clone(found.states[key].state)
	delete(pending, takeover.EntryKey(key))
	for _, use := range uses {
		related, err := m.fetch(ctx, source, use, use.Origin.Opposite())
		takenOver := err == nil && found.keeper.WhoseRelated(related, key.Tenant, use).Record.Origin != ""
		if !takenOver && !apierrors.IsNotFound(err) {
			return false
		}
		delete(pending, takeover.EntryKey(use.Original.Key(use.Origin, key.Tenant)))
	}
	return len(pending) == 0
}
