package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

func compileRollout(spec *v1alpha1.Rollout, at *field.Path, faults *expr.Faults) *rollout.Policy {
	if spec == nil {
		return nil
	}
	policy := &rollout.Policy{First: spec.FirstTenants, Halt: spec.Halt}
	if spec.Interval != "" {
		var err error
		policy.Interval, err = time.ParseDuration(spec.Interval)
		if err != nil || policy.Interval < 0 {
			faults.Add(at.Child("interval"), "%q is not a duration in h, m, s or ms, such as 30s", spec.Interval)
		}
	}
	for i, tenant := range spec.FirstTenants {
		if len(validation.IsDNS1123Subdomain(tenant)) > 0 {
			faults.Add(at.Child("firstTenants").Index(i),
				"%q is neither a logical cluster nor a TenantCluster's name; syncvisor list shows them", tenant)
		}
	}
	if spec.Halt == v1alpha1.HaltAfterFirst && len(spec.FirstTenants) == 0 {
		faults.Add(at.Child("halt"), "AfterFirst needs firstTenants; to stop for all, use Now")
	}
	return policy
}

// Basis returns what a copy records of a source, and of the plan, when it is written.
func (p *Plan) Basis(source *object.Object) record.Basis {
	return p.Rules.Reserved.Basis(source, p.shaping, p.Rules.Mode)
}
