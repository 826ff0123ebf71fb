package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// This file holds the stages of offboarding.

// stays reports whether a copy needs nothing done: it is retained, or that of an agent in another region.
func stays(found inventory, copied linkedCopy) bool {
	retained := !copied.Terminating() && copied.Annotation(record.RetainedAnnotation) != ""
	return retained || found.keeper.IsAnothers(copied.Object) && !found.roster.HasPeer(copied.Label(record.AgentKey))
}

// retains keeps a copy without a record, since that could be another definition's.
func (o *offboarding) retains(found inventory, copied linkedCopy) bool {
	return !copied.Terminating() && (o.keep || found.plan.Retain || copied.Standing != record.Recorded)
}

func (o *offboarding) partCopies(ctx context.Context, def *definition, found inventory) (steps []parting, _ error) {
	resource := found.plan.Service.GroupVersionResource
	for _, copied := range found.copies {
		step := parting{def.Name, partDelete, resource.GroupResource().String() + " " + copied.String(), copied.UID, nil}
		switch {
		case copied.Terminating(), stays(found, copied):
			continue
		case copied.Annotation(adoption.Annotation) != "":
			return nil, fmt.Errorf("%s: %s", copied.Key, unfinishedAdoption)
		case record.Paused(copied.Object):
			return nil, fmt.Errorf("the copy %s is paused; end that first, by removing its annotation %s",
				copied.Key, record.PausedAnnotation)
		case o.retains(found, copied):
			step.Action = partRetain
		}
		// An operator's status changes a copy's version at any time, so it is read again, and must be the same in all else.
		step.do = func() error {
			return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
				latest, err := o.GetMetadata(ctx, resource, copied.Key)
				switch {
				case err != nil:
				case latest.UID != copied.UID || found.keeper.Whose(latest).Source != copied.Source || record.Paused(latest) ||
					latest.Annotation(record.RetainedAnnotation) != "":
					err = errors.New("it has changed hands, or has been paused or retained, since it was listed")
				case step.Action == partDelete:
					err = o.Delete(ctx, resource, latest, metav1.DeletePropagationBackground)
				default:
					_, err = o.retain(ctx, resource, latest)
				}
				return ignoreGone(err, copied.Key)
			})
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func (o *offboarding) retain(
	ctx context.Context, resource schema.GroupVersionResource, copied *object.Object,
) (*object.Object, error) {
	change, err := retention(copied, time.Now())
	if err != nil {
		return nil, err
	}
	return o.Patch(ctx, resource, copied, change)
}

// retention leaves a copy as the agent would, had its source been deleted under Retain.
func retention(copied *object.Object, now time.Time) (object.Change, error) {
	mark := record.Annotate(record.RetainedAnnotation, now.UTC().Format(time.RFC3339))
	rec, err := record.Read(copied)
	if err != nil {
		return copied.EditMetadata(mark.Apply), nil //nolint:nilerr // It has no record, and so no uses.
	}
	rec.Uses = fate.Dismiss(rec.Uses, fate.Retained)
	return merge.Amend(copied, mark, rec)
}

// partRelated goes by each entry's cleanup policy, as if the tenant had deleted their sources.
func (o *offboarding) partRelated(ctx context.Context, def *definition, found inventory) (steps []parting, _ error) {
	if err := o.findRelated(ctx, def, &found); err != nil {
		return nil, err
	}
	found.keep(o.covers)
	staying := record.Listed{}
	for _, copied := range found.copies {
		if stays(found, copied) {
			staying.Add(copied.Object)
		} else if o.retains(found, copied) {
			change, err := retention(copied.Object, time.Now())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", copied.Key, err)
			}
			staying.Add(copied.With(change))
		}
	}
	census := fate.Census{
		Plan: found.plan, Keeper: found.keeper, Copies: staying,
		Doubts:  fate.Tally{Keeper: found.keeper, Copies: staying}.Doubts,
		Source:  func(object.Key) *object.Object { return nil },
		Settled: func(object.Key) bool { return true },
		Knows:   func(tenant, _ string) bool { return tenant == o.tenant },
	}
	for _, copied := range found.related {
		resource, fated := copied.resource.GroupVersionResource, census.Judge(copied.Object, copied.resource).Step
		removal := deletion(ctx, copied.endpoint, resource, copied.Object)
		switch {
		case record.Paused(copied.Object):
		case fated.Delete:
			steps = append(steps, parting{def.Name, partRelated, removal.name, copied.UID, removal.do})
		case fated.Record != nil:
			steps = append(steps, parting{def.Name, partUnshare, removal.name, copied.UID, func() error {
				change, err := merge.Amend(copied.Object, record.Marks{}, *fated.Record)
				if err == nil {
					_, err = copied.endpoint.Patch(ctx, resource, copied.Object, change)
				}
				return err
			}})
		}
	}
	return steps, found.skipped[o.tenant]
}

func (o *offboarding) partHolds(ctx context.Context, def *definition, found inventory) (steps []parting, _ error) {
	if c := o.clusters[o.tenant]; o.at == nil || c.Registration != nil && !c.Leaving() && !c.syncs(def) {
		return nil, nil
	}
	published := found.plan.Tenant.GroupResource()
	r := release{agent: o.agent, retired: []schema.GroupResource{published}, keeper: found.keeper}
	resources := sets.New(published)
	for _, supplied := range found.plan.Supplies() {
		resources.Insert(supplied.GroupResource())
	}
	jobs, refused, err := r.search(ctx, ctx, o.at, resources.UnsortedList())
	slices.SortFunc(jobs, func(a, b job) int { return strings.Compare(a.name, b.name) })
	for _, next := range jobs {
		steps = append(steps, parting{Definition: def.Name, Action: partRelease, Object: next.name, do: next.do})
	}
	return steps, errors.Join(append(refused, err)...)
}
