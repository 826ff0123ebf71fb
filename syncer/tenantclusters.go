package syncer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
)

// takeoverPatience is how long a new leader leaves a cluster's status as it is, rather than say that it is starting.
const takeoverPatience = 5 * time.Second

// clusterWriter is the leader's loop for the status and the finalizer of TenantClusters. It asks no cluster anything.
type clusterWriter struct {
	agent *agent
	began time.Time
	notes map[types.UID]*clusterNote
	// states counts the clusters for the metrics.
	states atomic.Pointer[map[string]float64]
}

type clusterNote struct {
	written time.Time
	status  v1alpha1.TenantClusterStatus
	remains cluster.Remains
	failure error
	// deselected is since when the cluster has been outside our selector.
	deselected time.Time
}

// A runningDefinition is what the status of every cluster needs to know of one.
type runningDefinition struct {
	*child
	labels    labels.Set
	resources v1alpha1.SyncedResources
	tenants   map[string]conditions.Sync
}

// Start implements manager.Runnable.
func (w *clusterWriter) Start(ctx context.Context) error {
	w.began = time.Now()
	for apiserver.Sleep(ctx, startingInterval) {
		w.writeAll(ctx)
		select {
		case <-ctx.Done():
		case <-w.agent.clusters.News:
		case <-time.After(statusInterval):
		}
	}
	return nil
}

func (w *clusterWriter) writeAll(ctx context.Context) {
	reports, notes := w.agent.clusters.Reports(), map[types.UID]*clusterNote{}
	running, states := w.running(), map[string]float64{"ready": 0, "unready": 0, "leaving": 0}

	var group errgroup.Group
	group.SetLimit(4)
	for _, report := range reports {
		note := cmp.Or(w.notes[report.UID], &clusterNote{})
		notes[report.UID] = note
		if errors.Is(report.Err, cluster.ErrNotSelected) {
			note.deselected = cmp.Or(note.deselected, time.Now())
		} else {
			note.deselected = time.Time{}
			states[stateOf(report)]++
		}
		group.Go(func() error {
			err := w.write(ctx, report, note, running)
			if err != nil && !failure.IsStale(err) && !failure.Same(err, note.failure) && ctx.Err() == nil {
				logr.FromContextOrDiscard(ctx).Error(err, "Could not write a TenantCluster", "name", report.Name)
			}
			note.failure = err
			return nil
		})
	}
	_ = group.Wait()
	w.notes = notes
	w.states.Store(&states)
}

func stateOf(report *cluster.Report) string {
	switch {
	case report.Leaving():
		return "leaving"
	case meta.IsStatusConditionTrue(report.Status.Conditions, v1alpha1.ConditionReady):
		return "ready"
	default:
		return "unready"
	}
}

// running covers a definition whose child is being replaced too, so that the clusters' status does not waver with it.
func (w *clusterWriter) running() map[string]runningDefinition {
	running := map[string]runningDefinition{}
	for key, status := range w.agent.supervisor.Statuses() {
		labelled, exists := w.agent.directory.Labels(key.Name)
		if !exists || status.Child == nil && cmp.Or(status.ValidateErr, status.PrepareErr) != nil {
			continue
		}
		def := runningDefinition{child: status.Child, labels: labelled}
		if def.child != nil && def.syncs {
			def.resources, def.tenants = def.plan.Synced(), def.dispatcher.Tenants()
		}
		running[key.Name] = def
	}
	return running
}

func factsOf(report *cluster.Report, running map[string]runningDefinition) conditions.Cluster {
	facts := conditions.Cluster{Generation: report.Generation, Connected: report.Connected, ConnectErr: report.Err}
	for _, name := range slices.Sorted(maps.Keys(running)) {
		def := running[name]
		share := conditions.Share{
			Definition: name, Syncs: def.child == nil || def.syncs, Sync: def.tenants[report.Tenant()], Resources: def.resources,
		}
		share.Usable, share.PublishErr = report.CRD(name)
		if report.Selector.Matches(def.labels) {
			facts.Shares = append(facts.Shares, share)
		} else {
			facts.Others++
			facts.Left.Absorb(share.Sync)
		}
	}
	return facts
}

func (w *clusterWriter) write(
	ctx context.Context, report *cluster.Report, note *clusterNote, running map[string]runningDefinition,
) error {
	before, deselected := report.Status, !note.deselected.IsZero()
	if deselected && (before.Agent != w.agent.identity() || time.Since(note.deselected) < takeoverPatience) {
		return nil // It is another agent's, or is likely to be in a moment.
	}
	facts := factsOf(report, running)
	switch {
	case deselected:
	case report.Admitted && !report.Reserved():
		return report.Reserve(ctx, true)
	case report.Leaving() && report.Reserved():
		// The status may have been lost, or may not have been written yet.
		resources := slices.Clone(before.Resources.Service)
		for _, def := range running {
			resources = append(resources, def.resources.Service...)
		}
		slices.Sort(resources)
		err := note.remains.Check(ctx, w.agent.service, report.Registration, slices.Compact(resources))
		if err == nil && time.Since(w.began) > takeoverPatience {
			return report.Reserve(ctx, false)
		}
		facts.ConnectErr = conditions.Because(v1alpha1.ReasonLeaving, cmp.Or(err, report.Err))
	}

	after := conditions.DeriveCluster(before, facts)
	if after.Agent = w.agent.identity(); deselected {
		after.Agent = ""
	}
	was, is := readyOf(before.Conditions), readyOf(after.Conditions)
	inherited := time.Since(w.began) < takeoverPatience && was.ObservedGeneration == report.Generation
	passing := is.Reason == v1alpha1.ReasonStarting || facts.Connected && len(running) == 0
	switch {
	case equality.Semantic.DeepEqual(before, after), inherited && passing,
		!conditions.ClusterUrgent(before, after) && time.Since(note.written) < detailInterval,
		// Another agent serves the cluster too. Each writes only its own news, or they would never stop.
		before.Agent != after.Agent && before.Agent != "" && !note.written.IsZero() &&
			!conditions.ClusterUrgent(note.status, conditions.DeriveCluster(note.status, facts)):
		return nil
	}
	if err := report.SetStatus(ctx, after); err != nil {
		return err
	}
	note.written, note.status = time.Now(), after
	if is.Reason != was.Reason && is.Reason != v1alpha1.ReasonStarting {
		w.agent.service.Record(ctx, apiserver.Event{
			Kind: v1alpha1.GroupVersion.WithKind("TenantCluster"), UID: report.UID, Component: "syncvisor",
			Key:     object.Key{Namespace: report.Namespace, Name: report.Name},
			Warning: is.Status != metav1.ConditionTrue, Reason: is.Reason, Message: is.Message,
		})
	}
	return nil
}

func readyOf(all []metav1.Condition) *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(all, v1alpha1.ConditionReady), &metav1.Condition{})
}
