package engine

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

const observedGeneration = "observedGeneration"

// carryStatus gives the source its copy's status.
func (p *pass) carryStatus(ctx context.Context, inSync bool) error {
	status, err := p.Plan.Rules.Status(p.copy, cmp.Or(p.mutated, p.source.JSON))
	if err != nil {
		return p.redact(err)
	}
	previous, err := kube.StatusOf(p.source.JSON)
	if err != nil {
		return err
	}
	subresource := p.Plan.Tenant.HasStatus
	if p.ForeignSchemas {
		subresource = p.sources.Type().HasStatus
	}

	// A restored copy starts counting again, so it can be younger than its record says.
	since := min(p.record.Since, p.copy.Generation())
	source, outcome, err := p.copier.SyncStatus(ctx, copier.StatusOrder{
		Into: p.sources, Object: p.source, Subresource: subresource,
		Status: func(generation int64) any {
			return translate(status, previous, generation, func(observed int64) bool { return inSync && observed >= since })
		},
		Confirm: func(ctx context.Context) error { return confirm(ctx, p.copyHorizon, p.copies, p.copy) },
	})
	if outcome == copier.Updated {
		p.source, p.wrote = source, true
		p.event(ctx, "ObjectStatusSynced", "The status has been updated.")
	}
	return err
}

// translate returns a status whose observedGeneration fields, at the top and in
// its conditions, count the tenant's generations instead of the copy's.
//
// Where the operator has seen the tenant's latest content, that is generation.
// Elsewhere the field keeps what the tenant was last told, which is still true.
func translate(status, previous any, generation int64, seenLatest func(observed int64) bool) any {
	translated, isMap := runtime.DeepCopyJSONValue(status).(map[string]any)
	if !isMap {
		return status
	}
	rewrite := func(fields, before map[string]any) {
		observed, present := fields[observedGeneration].(int64)
		told, wasTold := before[observedGeneration].(int64)
		switch {
		case !present:
		case seenLatest(observed):
			fields[observedGeneration] = generation
		case wasTold && told <= generation:
			fields[observedGeneration] = told
		default:
			fields[observedGeneration] = generation - 1
		}
	}
	before, _ := previous.(map[string]any)
	rewrite(translated, before)
	for _, condition := range conditionsOf(translated) {
		var namesake map[string]any
		for _, earlier := range conditionsOf(before) {
			if kube.Equal(earlier["type"], condition["type"]) {
				namesake = earlier
			}
		}
		rewrite(condition, namesake)
	}
	return translated
}

func conditionsOf(status map[string]any) []map[string]any {
	var conditions []map[string]any
	list, _ := status["conditions"].([]any)
	for _, item := range list {
		if condition, isMap := item.(map[string]any); isMap {
			conditions = append(conditions, condition)
		}
	}
	return conditions
}
