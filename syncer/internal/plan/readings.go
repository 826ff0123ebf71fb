package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// checkReadings sets the plan's lookups, and finds the rules that read what they will not get.
func (p *Plan) checkReadings(at *field.Path, faults *expr.Faults) {
	others := p.Rules.spec.Readings()
	for _, entry := range p.entries {
		others = slices.Concat(others, entry.Rules.spec.Readings(), entry.Rules.status.Readings())
	}
	for _, quota := range p.Quotas {
		others = append(others, quota.Max.Reading, quota.Amount.Reading)
	}
	for _, reading := range others {
		if len(reading.Related) > 0 || reading.AnyRelated {
			faults.Add(reading.At, "only the steps of spec.mutation.status can read related objects")
		}
	}
	for _, reading := range p.Rules.status.Readings() {
		if reading.AnyRelated {
			faults.Add(reading.At, "name the related entry that it reads, as in related.balancer or .Related.balancer")
		}
		for _, identifier := range reading.Related {
			p.lookUpEntry(identifier, reading.At, faults)
		}
	}
	for _, reading := range append(others, p.Rules.status.Readings()...) {
		if reading.TenantPath && !p.TenantPaths {
			faults.Warn(reading.At, "the tenant's path is known only with enableWorkspacePaths")
		}
	}
	for i, entry := range p.entries {
		if entry.statusOnly && !slices.Contains(p.Lookups, entry) {
			faults.Warn(at.Index(i).Child("statusOnly"), "no status mutation reads related.%s", entry.Identifier)
		}
	}
}

func (p *Plan) lookUpEntry(identifier string, at *field.Path, faults *expr.Faults) {
	switch i := slices.IndexFunc(p.entries, func(entry *Entry) bool { return entry.ID == identifier }); {
	case i < 0:
		faults.Add(at, "no entry of spec.related has the identifier %q", identifier)
	case object.IsSecret(p.entries[i].Original) || object.IsSecret(p.entries[i].Copy):
		faults.Add(at, "the entry %q is for Secrets, whose values must not reach a status", identifier)
	case !slices.Contains(p.Lookups, p.entries[i]):
		p.Lookups = append(p.Lookups, p.entries[i])
	}
}
