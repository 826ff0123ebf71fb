// Package feedback words what a tenant is told of their object, in its condition and under their own names. It is pure.
package feedback

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// The reasons of the condition. Only the first goes with True.
const (
	Synced = "CopyUpToDate"

	Refused           = "CopyRefused"
	Failing           = "CopyFailing"
	Paused            = "CopyPaused"
	Missing           = "CopyMissing"
	Terminating       = "CopyTerminating"
	ReferenceNotReady = "ReferenceNotReady"
	OverQuota         = "QuotaExceeded"
	OutsideFilter     = "OutsideFilter"
	Suspended         = "TenantSuspended"
)

// OtherRegion is only ever the reason of an event, since the condition is that region's to write.
const OtherRegion = "OtherRegion"

// A Verdict says whether a source's latest generation is on its copy. The zero value says nothing.
type Verdict struct{ Reason, Message string }

// Stamp returns a status with the verdict as its condition of a type. It edits neither status, which may be nil.
// previous is the source's own. Its condition stays if the verdict says nothing.
func (v Verdict) Stamp(status, previous any, kind string, generation int64, now time.Time) any {
	isOurs := func(item any) bool { return fieldsOf(item)["type"] == kind }
	var condition map[string]any
	if i := slices.IndexFunc(conditionsOf(previous), isOurs); i >= 0 {
		condition = fieldsOf(conditionsOf(previous)[i])
	}
	if v.Reason != "" {
		condition = v.succeed(condition, kind, generation, now)
	}
	conditions := slices.Clone(conditionsOf(status))
	switch i := slices.IndexFunc(conditions, isOurs); {
	case i < 0 && condition == nil:
		return status
	case i < 0:
		conditions = append(conditions, condition)
	case condition == nil: // The operator's own says nothing of the tenant's generation.
		conditions = slices.Delete(conditions, i, i+1)
	default:
		conditions[i] = condition
	}
	stamped := map[string]any{}
	maps.Copy(stamped, fieldsOf(status))
	stamped["conditions"] = conditions
	return stamped
}

func (v Verdict) succeed(former map[string]any, kind string, generation int64, now time.Time) map[string]any {
	status := string(metav1.ConditionFalse)
	if v.Reason == Synced {
		status = string(metav1.ConditionTrue)
	}
	next := map[string]any{}
	maps.Copy(next, former) // It keeps the schema's defaults.
	if former["status"] != status || former["lastTransitionTime"] == nil {
		next["lastTransitionTime"] = now.UTC().Format(time.RFC3339)
	}
	next["type"], next["status"], next["observedGeneration"] = kind, status, generation
	next["reason"], next["message"] = v.Reason, failure.Shorten(v.Message, failure.MessageLimit)
	return next
}

// WithoutComplaint returns a status without the condition that a source can get before it has a copy, of any type.
func WithoutComplaint(status map[string]any) map[string]any {
	rest := maps.Clone(status)
	conditions := slices.DeleteFunc(slices.Clone(conditionsOf(status)), func(item any) bool {
		reason, _ := fieldsOf(item)["reason"].(string)
		return slices.Contains([]string{Refused, Failing, ReferenceNotReady, OverQuota, Suspended}, reason)
	})
	if len(conditions) > 0 {
		rest["conditions"] = conditions
	} else if len(conditionsOf(status)) > 0 {
		delete(rest, "conditions")
	}
	return rest
}

func fieldsOf(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func conditionsOf(status any) []any {
	conditions, _ := fieldsOf(status)["conditions"].([]any)
	return conditions
}
