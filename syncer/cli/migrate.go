package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/legacy"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

type migration struct {
	agent
	writer

	output          format
	prune, rollback bool
}

// An inventory is everything that belongs to one definition.
type inventory struct {
	plan    *plan.Plan
	sources map[kube.Key]located
	copies  map[kube.Key]linkedCopy // by source
	states  map[kube.Key]stateSecret
}

type stateSecret struct {
	*kube.Object

	state legacy.State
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
	command.Flags().BoolVar(&m.prune, "prune-state", false, "delete the state Secrets that are no longer needed")
	command.Flags().BoolVar(&m.rollback, "rollback", false, "write a current state Secret for every source; stop the agent first")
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
	all, err := m.definitions(ctx)
	if err != nil {
		return err
	}
	secrets, _, err := m.List(ctx, kube.Query{Resource: kube.Secrets, Namespace: m.namespace, Labels: legacy.Selector}, "Secret")
	if err != nil {
		return err
	}

	var (
		forecasts = []forecast{}
		jobs      []job
		problems  []error
	)
	for _, def := range all {
		found, err := m.inventory(ctx, def, secrets)
		switch {
		case err != nil:
			forecasts, problems = append(forecasts, forecast{Definition: def.Name, Problem: err.Error()}), append(problems, err)
		case m.rollback:
			jobs = append(jobs, m.stateWrites(ctx, found)...)
		case m.prune:
			jobs = append(jobs, m.stateDeletions(command, found)...)
		default:
			forecasts = append(forecasts, m.forecast(def.Name, found))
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

func (m *migration) inventory(ctx context.Context, def *definition, secrets []*kube.Object) (found inventory, err error) {
	if found.plan, err = m.servedPlan(ctx, def); err != nil {
		return found, err
	}
	tenant := found.plan.Tenant
	var served bool
	if found.sources, served, err = m.listEverywhere(ctx, kube.Query{Resource: tenant.GroupVersionResource}, tenant.Kind); err != nil {
		return found, err
	}
	copies, err := m.copies(ctx, found.plan)
	if len(copies) > 0 && !served {
		return found, fmt.Errorf("%s has copies, but its sources cannot be listed: the kind is not served at every endpoint, or there is none", def.Name)
	}
	found.copies, found.states = map[kube.Key]linkedCopy{}, map[kube.Key]stateSecret{}
	for _, copied := range copies {
		found.copies[copied.source] = copied
	}
	for _, secret := range secrets {
		state, _ := legacy.Of(secret) // A Secret that cannot be read belongs to no source.
		if source, ours := state.Primary(secret, tenant.GroupVersionKind()); ours {
			found.states[source] = stateSecret{secret, state}
		}
	}
	return found, err
}

func (m *migration) forecast(name string, found inventory) forecast {
	served, _ := m.publisher.Served(found.plan.Tenant.GroupResource())
	result := forecast{Definition: name, NewSchema: served != found.plan.Schema.Name, Sources: len(found.sources), StateSecrets: len(found.states)}
	result.WithoutCopy = result.Sources
	for source, copied := range found.copies {
		if _, exists := found.sources[source]; !exists {
			result.Orphans++
			continue
		}
		switch result.WithoutCopy--; {
		case copied.record.Source != nil:
			result.TakenOver++
		case found.states[source].state.Has(source):
			result.WithState++
		default:
			result.WithoutState++
		}
	}
	return result
}

func forecastTable(w io.Writer, forecasts []forecast) {
	row(w, "DEFINITION", "SCHEMA", "SOURCES", "TAKEN OVER", "WITH STATE", "WITHOUT STATE", "WITHOUT COPY", "ORPHANS", "STATE SECRETS")
	for _, f := range forecasts {
		schema := "unchanged"
		if f.NewSchema {
			schema = "new"
		}
		if f.Problem == "" {
			row(w, f.Definition, schema, f.Sources, f.TakenOver, f.WithState, f.WithoutState, f.WithoutCopy, f.Orphans, f.StateSecrets)
		}
	}
}

// stateDeletions picks the state Secrets of which every entry has been taken over, or whose source and copy are both gone.
func (m *migration) stateDeletions(command *cobra.Command, found inventory) []job {
	var (
		ctx    = command.Context()
		jobs   []job
		ticker = progress{command: command}
	)
	for i, source := range sortedKeys(found.states) {
		secret := found.states[source]
		if m.obsolete(ctx, found, source) {
			jobs = append(jobs, job{"secrets " + secret.String(), func() error {
				return ignoreGone(m.Delete(ctx, kube.Secrets, secret.Object, metav1.DeletePropagationBackground), secret.Key)
			}})
		}
		ticker.tick(i+1, len(found.states))
	}
	return jobs
}

func (m *migration) obsolete(ctx context.Context, found inventory, key kube.Key) bool {
	source, exists := found.sources[key]
	copied, hasCopy := found.copies[key]
	if !exists && !hasCopy { // The Secret does not name its agent, so any copy at all keeps it.
		others, _, err := m.List(ctx, kube.Query{Resource: found.plan.Service.GroupVersionResource, Labels: link.Selector(key), MetadataOnly: true}, "")
		return err == nil && len(others) == 0
	}
	if !exists || copied.record.Source == nil {
		return false
	}
	pending := maps.Clone(found.states[key].state)
	delete(pending, legacy.EntryKey(key))
	for _, use := range copied.record.Uses {
		related, err := m.fetch(ctx, source, plan.Opposite(use.Origin), use.Copy)
		if err == nil {
			_, err = link.Read(related)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return false
		}
		delete(pending, legacy.EntryKey(keyOn(source, use.Origin, use.Original)))
	}
	return len(pending) == 0
}

func keyOn(source located, side v1alpha1.Side, ref link.Ref) kube.Key {
	key := kube.Key{Namespace: ref.Namespace, Name: ref.Name}
	if side == v1alpha1.SideKCP {
		key.Cluster = source.Cluster
	}
	return key
}

// fetch reads a related object of a source.
func (m *migration) fetch(ctx context.Context, source located, side v1alpha1.Side, ref link.Ref) (*kube.Object, error) {
	server := m.Server
	if side == v1alpha1.SideKCP {
		server = source.endpoint
	}
	return server.Get(ctx, ref.GroupVersionResource(), keyOn(source, side, ref))
}
