package command

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

type overview struct {
	Definitions []definitionStatus `json:"definitions"`
	Agents      []leader           `json:"agents"`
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
	)
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the definitions and who leads, or one definition's failing objects",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			all, err := s.definitions(command.Context(), s.selector, names...)
			if err != nil {
				return err
			}
			state := overview{Definitions: []definitionStatus{}}
			for _, def := range all {
				def.Status.LastValid = nil
				shown := definitionStatus{def.Name, def.Spec.Resource.Kind, def.Generation, def.Status}
				state.Definitions = append(state.Definitions, shown)
			}
			if state.Agents, err = leaders(command.Context(), s.Server, namespace); err != nil {
				command.PrintErrln("Cannot tell who leads; try --namespace:", err)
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
	output.register(command)
	return command
}

func leaders(ctx context.Context, server *apiserver.Server, namespace string) ([]leader, error) {
	resource := coordinationv1.SchemeGroupVersion.WithResource("leases")
	leases, _, err := server.List(ctx, apiserver.Query{Resource: resource, Namespace: namespace}, "Lease")
	found := []leader{}
	for _, lease := range leases {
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
		"SYNCED", "FAILING", "ORPHANS", "RETAINED", "PAUSED", "MISSING")
	for _, def := range o.Definitions {
		condition := func(kind string) *metav1.Condition {
			return cmp.Or(meta.FindStatusCondition(def.Conditions, kind), &metav1.Condition{Status: "-", Reason: "-"})
		}
		ready, counts := condition(v1alpha1.ConditionReady), ptr.Deref(def.Objects, v1alpha1.ObjectCounts{})
		row(w, def.Name, def.Kind, condition(v1alpha1.ConditionValid).Status, condition(v1alpha1.ConditionPublished).Status,
			condition(v1alpha1.ConditionSyncing).Status, ready.Status, ready.Reason, def.Generation, def.RunningGeneration,
			counts.Synced, counts.Failing, counts.Orphans, counts.Retained, counts.Paused, counts.Missing)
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
	for _, warning := range d.Warnings {
		row(w, "Warning:", warning)
	}
	if len(d.Failures) == 0 {
		return
	}
	row(w)
	row(w, "FAILING OBJECT", "FOR", "CAUSE")
	for _, f := range d.Failures {
		key := object.Key{Tenant: f.Cluster, Namespace: f.Namespace, Name: f.Name}
		row(w, key, duration.HumanDuration(time.Since(f.Since.Time)), f.Message)
	}
	if d.Objects != nil && int(d.Objects.Failing) > len(d.Failures) {
		row(w, "These are the oldest. The agent's log has the others.")
	}
}
