package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Quota is one compiled item of a definition's quotas.
type Quota struct {
	Name        string
	Max, Amount expr.Amount
	// Key is what a copy records its amount under. It is empty if the quota counts objects.
	Key string
}

func compileQuotas(spec []v1alpha1.Quota, at *field.Path, faults *expr.Faults) (quotas []Quota) {
	for i, given := range spec {
		at := at.Index(i)
		if given.Name == "" || slices.ContainsFunc(quotas, func(other Quota) bool { return other.Name == given.Name }) {
			faults.Add(at.Child("name"), "each quota needs a name of its own")
		}
		quota := Quota{
			Name:   given.Name,
			Max:    expr.CompileAmount(given.Max.String(), at.Child("max"), faults, "tenant"),
			Amount: expr.CompileAmount(cmp.Or(given.Amount, "1"), at.Child("amount"), faults, "self", "tenant"),
		}
		if given.Amount != "" {
			quota.Key = given.Name + "/" + object.Digest(given.Amount)
		}
		quotas = append(quotas, quota)
	}
	return quotas
}

// Former returns what a copy has recorded for the quota under an earlier expression, or "".
func (q Quota) Former(recorded map[string]string) string {
	for key, amount := range recorded {
		if q.Key != "" && key[:max(0, strings.LastIndex(key, "/"))] == q.Name {
			return amount
		}
	}
	return ""
}
