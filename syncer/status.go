package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
)

const (
	// statusInterval is how often a child is asked how it is. The answer comes from memory.
	statusInterval = time.Second
	// startingInterval applies while it starts, so that Ready follows promptly.
	startingInterval = 100 * time.Millisecond
	// detailInterval is the least time between writes that change only counts or messages.
	detailInterval = 3 * time.Second
	// evictionInterval keeps two agents that serve the same tenants from removing each other's entry without pause.
	evictionInterval = time.Minute
)

// statusWriter is the leader's controller for the status of definitions.
type statusWriter struct {
	agent    *agent
	client   client.Client
	live     client.Reader
	stopping <-chan struct{}
	written  sync.Map // name → lastWrite
	// abandoned holds the names of the definitions that are not ready because no agent selects them.
	abandoned sync.Map
	// foreignCRD tells the provider, once, what the installed CRD keeps the agent from doing.
	foreignCRD sync.Once
}

type lastWrite struct {
	uid types.UID
	// evicted is when a write last removed another agent's entry.
	at, evicted time.Time
	// status is what was sent, and stored what an older CRD has left of it.
	status, stored definitionStatus
}

func newStatusWriter(mgr manager.Manager, a *agent, stopping <-chan struct{}) (*statusWriter, error) {
	w := &statusWriter{agent: a, client: mgr.GetClient(), live: mgr.GetAPIReader(), stopping: stopping}
	if a.DryRun {
		return w, nil
	}
	return w, builder.ControllerManagedBy(mgr).Named("status").For(&definition{}).
		WatchesRawSource(a.supervisor.Source()).WatchesRawSource(source.Func(w.findDeselected)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(w)
}

// Reconcile implements reconcile.Reconciler.
func (w *statusWriter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	def := &definition{}
	if err := w.client.Get(ctx, request.NamespacedName, def); apierrors.IsNotFound(err) {
		w.written.Delete(request.Name)
		return w.deselect(ctx, request.NamespacedName)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	w.abandoned.Delete(def.Name)
	again := reconcile.Result{RequeueAfter: statusInterval}
	state, _ := w.agent.supervisor.Status(request.NamespacedName)
	select {
	case <-w.stopping: // A planned handover is no reason to call every definition unready.
		return reconcile.Result{}, nil
	default:
	}
	if state.UID != def.UID {
		return again, nil // It has not been validated yet.
	}
	facts := w.factsOf(def, state)
	if facts.Child != nil && facts.Child.Sync.Starting {
		again.RequeueAfter = startingInterval
	}

	stored, _ := w.written.Load(def.Name)
	last, _ := stored.(lastWrite)
	before, whole := def.Status, w.agent.directory.hasOwnStatus()
	if last.uid == def.UID && (!whole || equality.Semantic.DeepEqual(before, last.stored)) {
		before = last.status
		before.ResourceSchemaName = def.Status.ResourceSchemaName
	}
	own := split.Own(before, w.agent.identity())
	report := w.report(own, facts)
	if valid := own.LastValid; state.Child != nil && whole && (valid == nil || valid.Generation < state.ChildGeneration) {
		// An edit was taken back, or the CRD upgraded, so the child stands for a generation that was never saved.
		report.Status.LastValid = &v1alpha1.ValidRevision{
			Generation: state.ChildGeneration, Spec: state.Child.definition.Spec,
		}
	}
	report.Evicts = time.Since(last.evicted) > evictionInterval
	after := report.Status
	if w.agent.directory.hasStatusField("agents") {
		after = report.Into(before, def.Labels)
	}
	urgent := conditions.Urgent(own, report.Status) || conditions.Urgent(before, after) ||
		!split.SameAgents(before.Agents, after.Agents)
	if equality.Semantic.DeepEqual(before, after) || !urgent && time.Since(last.at) < detailInterval {
		return again, nil
	}

	kept, err := w.write(ctx, def, after, whole)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), errors.Is(err, context.Canceled):
		return again, nil // The cache's update brings us back.
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("write the status: %w", err)
	}
	gone := func(entry v1alpha1.AgentStatus) bool { return !slices.Contains(split.Identities(&after), entry.Name) }
	if slices.ContainsFunc(before.Agents, gone) {
		last.evicted = time.Now()
	}
	w.written.Store(def.Name, lastWrite{def.UID, time.Now(), last.evicted, after, kept})
	w.announce(ctx, def, own, report.Status)
	return again, nil
}

func (w *statusWriter) factsOf(def *definition, state supervisor.Status[*child]) conditions.Facts {
	facts := conditions.Facts{
		Now: time.Now(), Generation: state.Generation, ValidateErr: state.ValidateErr, PrepareErr: state.PrepareErr,
		FallbackErr: state.FallbackErr, State: state.State, RunErr: state.RunErr, ChildGeneration: state.ChildGeneration,
		Staged: def.Spec.Rollout != nil, Suspended: w.agent.directory.suspended(),
	}
	if state.Child != nil {
		facts.Child = state.Child.report()
		facts.Child.Empty = facts.Child.Identity != def.Status.ExportIdentity && state.Child.hasNoCopy()
	}
	return facts
}

// report takes this agent's last one.
func (w *statusWriter) report(before definitionStatus, facts conditions.Facts) split.Report {
	report := w.agent.self()
	report.Status = conditions.Derive(before, facts)
	if before.Agent == "" || !equality.Semantic.DeepEqual(before, report.Status) {
		report.Status.Agent = report.Identity // Agents that agree need not fight over it.
	}
	if child := facts.Child; child != nil {
		report.FirstTenantsDone = !child.Syncs || child.Sync.Rollout != nil && child.Sync.Rollout.FirstDone
	}
	return report
}

// write returns the status as it was stored.
func (w *statusWriter) write(
	ctx context.Context, def *definition, status definitionStatus, whole bool,
) (definitionStatus, error) {
	if !whole {
		w.foreignCRD.Do(func() {
			logr.FromContextOrDiscard(ctx).Info("The installed PublishedResource CRD is api-syncagent's. " +
				"Sync works, but there are no conditions, and a restart during an invalid edit cannot resume " +
				"the last valid spec. Install syncvisor's CRD to get both.")
		})
		status = definitionStatus{ResourceSchemaName: status.ResourceSchemaName}
		if status.ResourceSchemaName == def.Status.ResourceSchemaName {
			return status, nil
		}
	}
	updated := def.DeepCopy()
	updated.Status = status
	change, err := client.MergeFromWithOptions(def, client.MergeFromWithOptimisticLock{}).Data(updated)
	if err != nil {
		return status, err
	}
	answer := &definition{ObjectMeta: metav1.ObjectMeta{Name: def.Name}}
	err = w.client.Status().Patch(ctx, answer, client.RawPatch(types.MergePatchType, change))
	return answer.Status, err
}

// announce posts an event for each transition.
func (w *statusWriter) announce(ctx context.Context, def *definition, before, after definitionStatus) {
	post := func(warning bool, reason, message string) {
		w.agent.service.Record(ctx, apiserver.Event{
			Kind: v1alpha1.GroupVersion.WithKind("PublishedResource"), Key: object.Key{Name: def.Name}, UID: def.UID,
			Component: "syncvisor", Warning: warning, Reason: reason, Message: message,
		})
	}
	was := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady)
	is := meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionReady)
	passing := is.Reason == v1alpha1.ReasonStarting || is.Reason == v1alpha1.ReasonReplacing
	if !passing && (was == nil || was.Reason != is.Reason || was.ObservedGeneration != is.ObservedGeneration) {
		message := fmt.Sprintf("Generation %d: %s", after.ObservedGeneration, is.Message)
		post(is.Status != metav1.ConditionTrue, is.Reason, message)
		if is.Status != metav1.ConditionTrue {
			logr.FromContextOrDiscard(ctx).Info("A definition is not ready", "reason", is.Reason, "cause", is.Message)
		}
	}
	const objects = v1alpha1.ConditionObjectsSynced
	if meta.IsStatusConditionFalse(after.Conditions, objects) && !meta.IsStatusConditionFalse(before.Conditions, objects) {
		post(true, v1alpha1.ReasonObjectsFailing, meta.FindStatusCondition(after.Conditions, objects).Message)
	}
	for _, warning := range after.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			post(true, "Warning", warning)
		}
	}
}

// saveLastValid writes before the child starts, so that the next leader knows every rule that was ever in force.
func (w *statusWriter) saveLastValid(ctx context.Context, def *definition) error {
	valid := &v1alpha1.ValidRevision{Generation: def.Generation, Spec: def.Spec}
	if w.agent.DryRun || !w.agent.directory.hasOwnStatus() || equality.Semantic.DeepEqual(def.Status.LastValid, valid) {
		return nil
	}
	patch := client.RawPatch(types.JSONPatchType, object.Encode([]object.Operation{
		{Op: "test", Path: "/metadata/uid", Value: def.UID},
		{Op: "add", Path: "/status/lastValid", Value: valid},
	}))
	err := w.client.Status().Patch(ctx, &definition{ObjectMeta: metav1.ObjectMeta{Name: def.Name}}, patch)
	return failure.Wrap(err, "save the spec in status.lastValid")
}
