package command

import (
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

func TestWhichOrphansAreSpared(t *testing.T) {
	with := func(metadata string) located {
		obj, _ := object.Parse(`{"metadata":{` + metadata + `}}`)
		return located{Object: obj}
	}
	const label = `"labels":{"` + record.TenantLabel + `":"a"}`
	unlabelled, living := with(""), with(label)
	paused := with(label + `,"annotations":{"` + record.PausedAnnotation + `":"true"}`)
	everything := orphanHunt{olderThan: new(time.Hour), unbound: true}
	for name, test := range map[string]struct {
		hunt   orphanHunt
		orphan orphan
		spared bool
	}{
		"plain":               {orphanHunt{}, orphan{at: living, Bound: true}, false},
		"retained":            {orphanHunt{}, orphan{at: living, Bound: true, RetainedAt: "then"}, true},
		"out of sight":        {orphanHunt{}, orphan{at: living}, true},
		"restored unmarked":   {orphanHunt{}, orphan{at: living, Bound: true, retains: true}, true},
		"of a former export":  {orphanHunt{}, orphan{at: living, Bound: true, formerExport: true}, true},
		"both, but asked for": {everything, orphan{at: living, RetainedAt: "then"}, false},
		"unlabelled":          {everything, orphan{at: unlabelled, Bound: true}, true},
		"paused":              {everything, orphan{at: paused, Bound: true}, true},
		"a related copy":      {orphanHunt{}, orphan{at: unlabelled, Related: "secrets"}, false},
		"left for a reason":   {orphanHunt{}, orphan{at: unlabelled, Related: "secrets", Reason: fate.NoWitness}, true},
		"left, asked for":     {everything, orphan{at: unlabelled, Related: "secrets", Reason: fate.OutOfSight}, false},
		"perhaps needed":      {everything, orphan{at: unlabelled, Related: "secrets", Reason: fate.Doubt}, true},
		"shared":              {everything, orphan{at: unlabelled, Related: "secrets", shared: true}, true},
		"of two definitions":  {everything, orphan{at: living, Bound: true, ambiguous: true}, true},
	} {
		if why := test.hunt.spares(test.orphan); (why != "") != test.spared {
			t.Errorf("%s: got %q", name, why)
		}
	}
}
