package command

import (
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func TestWhichOrphansAreSpared(t *testing.T) {
	unlabelled, _ := object.Parse(`{"metadata":{}}`)
	living, _ := object.Parse(`{"metadata":{"labels":{"` + record.TenantLabel + `":"a"}}}`)
	paused, _ := object.Parse(`{"metadata":{"labels":{"` + record.TenantLabel + `":"a"},
		"annotations":{"` + record.PausedAnnotation + `":"true"}}}`)
	everything := orphanHunt{olderThan: new(time.Hour), unbound: true}
	for name, test := range map[string]struct {
		hunt   orphanHunt
		orphan orphan
		spared bool
	}{
		"plain":               {orphanHunt{}, orphan{object: living, Bound: true}, false},
		"retained":            {orphanHunt{}, orphan{object: living, Bound: true, RetainedAt: "then"}, true},
		"out of sight":        {orphanHunt{}, orphan{object: living}, true},
		"restored unmarked":   {orphanHunt{}, orphan{object: living, Bound: true, retains: true}, true},
		"of a former export":  {orphanHunt{}, orphan{object: living, Bound: true, formerExport: true}, true},
		"both, but asked for": {everything, orphan{object: living, RetainedAt: "then"}, false},
		"unlabelled":          {everything, orphan{object: unlabelled, Bound: true}, true},
		"paused":              {everything, orphan{object: paused, Bound: true}, true},
		"of two definitions":  {everything, orphan{object: living, Bound: true, ambiguous: true}, true},
	} {
		if why := test.hunt.spares(test.orphan); (why != "") != test.spared {
			t.Errorf("%s: got %q", name, why)
		}
	}
}
