package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

type overview struct {
	Definitions    []definitionStatus `json:"definitions"`
	Agents         []leader           `json:"agents"`
	TenantClusters []clusterStatus    `json:"tenantClusters,omitempty"`
}

type clusterStatus struct {
	Namespace                    string `json:"namespace"`
	Name                         string `json:"name"`
	v1alpha1.TenantClusterStatus `json:",inline"`
}

type definitionStatus struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	Generation int64  `json:"generation"`

	v1alpha1.PublishedResourceStatus `json:",inline"`
}

type leader struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Leader is empty if the lease is free or has run out.
	Leader string `json:"leader"`
}

func newStatus() *cobra.Command {
	var (
		s         service
		namespace string
		output    format
		every     bool
	)
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the definitions and who leads, or one definition's failing and waiting objects",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			if every && len(names) == 0 {
				return errors.New("--all needs the name of a definition")
			}
			all, err := s.definitions(command.Context(), s.selector, names...)
			if err == nil && every && all[0].Status.Objects != nil { // Otherwise no agent has anything to list.
				err = s.listAll(command.Context(), all[0])
			}
			if err != nil {
				return err
			}
			state := overview{Definitions: []definitionStatus{}}
			for _, def := range all {
				def.Status.LastValid, def.Status.Listing = nil, nil
				shown := definitionStatus{def.Name, def.Spec.Resource.Kind, def.Generation, def.Status}
				state.Definitions = append(state.Definitions, shown)
			}
			if state.Agents, err = leaders(command.Context(), s.Server, namespace); err != nil {
				command.PrintErrln("Cannot tell who leads; try --namespace:", err)
			}
			clusters, err := s.tenantClusters(command.Context(), namespace)
			if err != nil && !apierrors.IsNotFound(err) {
				command.PrintErrln("Cannot list the TenantClusters; try --namespace:", err)
			}
			for _, c := range clusters {
				state.TenantClusters = append(state.TenantClusters, clusterStatus{c.Namespace, c.Name, c.Status})
			}
			return output.print(command, state, func(w io.Writer) {
				state.text(w)
				if len(names) > 0 {
					state.Definitions[0].details(w)
				}
			})
		},
	}
	s.register(command)
	s.registerSelector(command)
	command.Flags().StringVarP(&namespace, "namespace", "n", "", "the agent's namespace, to find its lease (default all)")
	command.Flags().BoolVar(&every, "all", false, "ask the agent for every object that fails or waits, not the ten oldest")
	output.register(command)
	return command
}

func leaders(ctx context.Context, server *apiserver.Server, namespace string) ([]leader, error) {
	all, _, err := server.List(ctx, apiserver.Query{Resource: leases, Namespace: namespace}, "Lease")
	found := []leader{}
	for _, lease := range all {
		if name, ours := strings.CutPrefix(lease.Name, record.LeasePrefix); ours {
			agent := leader{Namespace: lease.Namespace, Name: name}
			if time.Since(lease.Field("spec.renewTime").Time()).Seconds() < lease.Field("spec.leaseDurationSeconds").Num {
				agent.Leader, _, _ = strings.Cut(lease.Field("spec.holderIdentity").Str, "_")
			}
			found = append(found, agent)
		}
	}
	return found, err
}

func (o overview) text(w io.Writer) {
	row(w, "NAME", "KIND", "VALID", "PUBLISHED", "SYNCING", "READY", "REASON", "GENERATION", "RUNNING",
		"SYNCED", "FAILING", "ORPHANS", "RETAINED", "PAUSED", "MISSING", "WAITING", "SUSPENDED")
	for _, def := range o.Definitions {
		condition := func(kind string) *metav1.Condition {
			return cmp.Or(meta.FindStatusCondition(def.Conditions, kind), &metav1.Condition{Status: "-", Reason: "-"})
		}
		ready, counts := condition(v1alpha1.ConditionReady), slices.Repeat([]any{"-"}, 8)
		if c := def.Objects; c != nil {
			counts = []any{c.Synced, c.Failing, c.Orphans, c.Retained, c.Paused, c.Missing, c.Waiting, c.Suspended}
		}
		row(w, append([]any{
			def.Name, def.Kind, condition(v1alpha1.ConditionValid).Status, condition(v1alpha1.ConditionPublished).Status,
			condition(v1alpha1.ConditionSyncing).Status, ready.Status, ready.Reason, def.Generation, def.RunningGeneration,
		}, counts...)...)
	}
	if len(o.TenantClusters) > 0 {
		row(w)
		row(w, "TENANT CLUSTER", "READY", "SYNCED", "FAILING", "ORPHANS", "REASON", "CAUSE")
	}
	for _, c := range o.TenantClusters {
		ready := cmp.Or(meta.FindStatusCondition(c.Conditions, v1alpha1.ConditionReady),
			&metav1.Condition{Status: "-", Reason: "-"})
		counts, cause := cmp.Or(c.Objects, &v1alpha1.ObjectCounts{}), "-"
		if ready.Status == metav1.ConditionFalse {
			cause = ready.Message
		}
		row(w, c.Namespace+"/"+c.Name, ready.Status, counts.Synced, counts.Failing, counts.Orphans, ready.Reason, cause)
	}
	if len(o.Agents) > 0 {
		row(w)
		row(w, "AGENT", "LEADER")
	}
	for _, agent := range o.Agents {
		row(w, agent.Namespace+"/"+agent.Name, cmp.Or(agent.Leader, "none"))
	}
}

func (d definitionStatus) details(w io.Writer) {
	row(w)
	for _, condition := range d.Conditions {
		row(w, condition.Type+":", condition.Message)
	}
	if r := d.Rollout; r != nil {
		row(w, "Rollout:", fmt.Sprintf("%d updated, %d pending.", r.Updated, r.Pending))
	}
	if len(d.SuspendedTenants) > 0 {
		row(w, "Suspended:", strings.Join(d.SuspendedTenants, ", "))
	}
	for _, warning := range d.Warnings {
		row(w, "Warning:", warning)
	}
	heading := func(rows int, columns ...any) {
		if rows > 0 {
			row(w)
			row(w, columns...)
		}
	}
	heading(len(d.Agents), "AGENT", "PARTITION", "CLUSTERS", "READY", "RUNNING", "SYNCED", "FAILING", "ORPHANS")
	for _, a := range d.Agents {
		ready := cmp.Or(meta.FindStatusCondition(a.Conditions, v1alpha1.ConditionReady), &metav1.Condition{Status: "-"})
		counts := cmp.Or(a.Objects, &v1alpha1.ObjectCounts{})
		row(w, a.Name, cmp.Or(a.Serves.Partition, "-"), cmp.Or(a.Serves.TenantClusterSelector, "-"), ready.Status,
			a.RunningGeneration, counts.Synced, counts.Failing, counts.Orphans)
	}
	heading(len(d.Failures), "FAILING OBJECT", "FOR", "CAUSE")
	for _, o := range d.Failures {
		row(w, object.Key{Tenant: o.Cluster, Namespace: o.Namespace, Name: o.Name}, age(o.Since.Time), o.Message)
	}
	heading(len(d.Waiting), "WAITING OBJECT", "FOR", "CAUSE")
	for _, o := range d.Waiting {
		key := object.Key{Tenant: o.Cluster, Namespace: o.Namespace, Name: o.Name}
		row(w, strings.TrimSpace(o.Resource+" "+key.String()), age(o.Since.Time), o.Message)
	}
	if d.Objects != nil && int(d.Objects.Failing+d.Objects.Waiting) > len(d.Failures)+len(d.Waiting) {
		row(w, "These are the oldest. Add --all for the others.")
	}
	if b := d.Bindings; b != nil && len(b.Problems) > 0 {
		row(w)
		row(w, fmt.Sprintf("Bindings: %d, of which %d lag and %d lack a claim.", b.Total, b.Lagging, b.MissingClaims))
		row(w, "BINDING", "CAUSE")
		for _, problem := range b.Problems {
			row(w, object.Key{Tenant: problem.Cluster, Name: problem.Name}, problem.Message)
		}
	}
}
