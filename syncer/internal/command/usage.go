package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A quotaUse is what one copy takes of a quota, and what all of its tenant's do.
type quotaUse struct {
	Name string `json:"name"`
	// Amount is empty if the copy has recorded none, and Max if its rule fails.
	Amount string `json:"amount"`
	Used   string `json:"used"`
	Max    string `json:"max"`
}

type quotaUses []quotaUse

func (all quotaUses) String() string {
	texts := make([]string, len(all))
	for i, use := range all {
		texts[i] = fmt.Sprintf("%s=%s (%s of %s)", use.Name, cmp.Or(use.Amount, "?"), use.Used, cmp.Or(use.Max, "?"))
	}
	return strings.Join(texts, ", ")
}

func recordedAmount(q plan.Quota, rec record.Record) (_ resource.Quantity, known bool) {
	if q.Key == "" {
		return resource.MustParse("1"), true
	}
	amount, err := resource.ParseQuantity(cmp.Or(rec.Amounts[q.Key], q.Former(rec.Amounts)))
	return amount, err == nil
}

// usage returns a function that gives the use of any of some copies, which must be all that their tenants have.
func (a *agent) usage(ctx context.Context, p *plan.Plan, copies []linkedCopy) func(linkedCopy) quotaUses {
	type standing struct {
		used, limit resource.Quantity
		max         string
	}
	tenants := map[string][]standing{}
	for _, copied := range copies {
		tenant := copied.Source.Tenant
		for i, q := range p.Quotas {
			if len(tenants[tenant]) == i {
				var fresh standing
				if limit, err := q.Max.Of(ctx, "{}", a.namesOf(p, tenant, copied.Object)); err == nil {
					fresh.limit, fresh.max = limit, limit.String()
				}
				tenants[tenant] = append(tenants[tenant], fresh)
			}
			amount, _ := recordedAmount(q, copied.Record)
			tenants[tenant][i].used.Add(amount)
		}
	}
	return func(copied linkedCopy) (uses quotaUses) {
		for i, s := range tenants[copied.Source.Tenant] {
			use := quotaUse{Name: p.Quotas[i].Name, Used: quota.Like(s.used, s.limit), Max: s.max}
			if amount, known := recordedAmount(p.Quotas[i], copied.Record); known {
				use.Amount = quota.Like(amount, s.limit)
			}
			uses = append(uses, use)
		}
		return uses
	}
}
