package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

func TestSizeLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	long := `"` + strings.Repeat("x", plan.SizeLimit) + `"`
	for fields, want := range map[string]string{
		`"spec":` + nested(plan.DepthLimit-1):                    "<nil>",
		`"spec":` + nested(plan.DepthLimit):                      "101 levels of nesting, and the limit is 100",
		`"spec":[` + strings.Repeat("{},", plan.MapLimit) + "1]": "maps, and the limit is 100000",
		`"spec":` + long:                   "bytes, and the limit is 1310720",
		`"status":` + long:                 "<nil>",
		`"apiVersion":"v1","data":` + long: "<nil>",
	} {
		obj, _ := object.Parse(`{"metadata":{},` + fields + "}")
		if got := fmt.Sprint(plan.CheckSize(obj)); !strings.Contains(got, want) {
			t.Errorf("%.30s: got %s, want %s", fields, got, want)
		}
	}
}
