package decide_test

import (
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

var (
	europe  = keeper.Within("eu", record.Region{Definition: "eu", Filtered: true}).Region
	america = keeper.Within("us", record.Region{Definition: "us", Filtered: true}).Region
)

func inEurope(f *facts) { f.Keeper.Region = europe }

func stampedBy(region record.Region) func(*facts) {
	return func(f *facts) {
		f.Source = edited(f.Source, annotated(record.RegionAnnotation, region.Stamp(f.Source)))
	}
}

func sourceWith(key, value string) func(*facts) {
	return func(f *facts) { f.Source = edited(f.Source, annotated(key, value)) }
}

func TestRegions(t *testing.T) {
	ours, theirs := stampedBy(europe), stampedBy(america)
	restored := stampedBy(keeper.Within("eu", record.Region{Definition: "before", Filtered: true}).Region)
	copiedManifest := func(f *facts) { f.Source = edited(f.Source, identified("another")) }
	hadOne := func(f *facts) { f.HasStatus = true }
	neverPlaced := sourceWith(record.PlacedAnnotation, record.NeverPlaced)
	for name, test := range map[string]struct {
		situations []func(*facts)
		want       string
	}{
		"moved in":                 {[]func(*facts){theirs, noCopy}, "locate, the object is served in another region"},
		"moved in with its copy":   {[]func(*facts){theirs}, "locate, hold, update"},
		"moved out":                {[]func(*facts){ours, filtered}, "locate, prune related, the object no longer matches"},
		"moved out before a stamp": {[]func(*facts){filtered}, "locate, stamp, prune related"},
		"moved out before a copy":  {[]func(*facts){ours, filtered, noCopy}, "locate, search, release."},
		"the same, after a start":  {[]func(*facts){ours, filtered, noCopy, newChild}, "locate, wait 7s."},
		"moved out, copy missing":  {[]func(*facts){ours, filtered, noCopy, hadOne}, "locate."},
		"taken over":               {[]func(*facts){theirs, filtered}, "locate, prune related."},
		"another's":                {[]func(*facts){theirs, filtered, noCopy}, "locate."},
		"another's, deleted":       {[]func(*facts){theirs, filtered, noCopy, deleted}, "locate."},
		"moved in and deleted":     {[]func(*facts){theirs, noCopy, deleted}, "locate."},
		"no stamp, deleted":        {[]func(*facts){filtered, noCopy, deleted}, "locate."},
		"no stamp, nobody's":       {[]func(*facts){neverPlaced, filtered, noCopy, deleted}, "locate, search, release."},
		"no stamp, ours, deleted":  {[]func(*facts){filtered, deleted}, "locate, stamp, confirm, release related, delete."},
		"moved out and deleted":    {[]func(*facts){ours, filtered, noCopy, deleted}, "locate, search, release."},
		"the definition is new":    {[]func(*facts){restored, noCopy}, "hold, locate, place, search, create"},
		"a copied stamp":           {[]func(*facts){theirs, copiedManifest, noCopy}, "hold, locate, place, search, create"},
		"another's, retained here": {[]func(*facts){theirs, filtered, deleted, retaining},
			"locate, confirm, release related, retain."},
	} {
		if got := walk(settled(append(test.situations, inEurope)...), nil) + "."; !strings.HasPrefix(got, test.want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}

	f := settled(fresh, inEurope)
	content := f.Source.Content()
	f.HoldChange().Apply(content)
	if region, _ := record.RegionOf(build(sourceKey, content)); region != europe {
		t.Errorf("the finalizer comes with the stamp of %v", region)
	}
}

func TestWaitingIsNeitherSyncedNorFailing(t *testing.T) {
	waiting := &failure.Waiting{Reason: "R", For: "room"}
	got := decide.Conclude(settled(), []error{waiting}, 0, 0)
	if got.State != decide.Waiting || got.Retry || got.Delay.For != "room" {
		t.Errorf("got %+v", got)
	}
	got = decide.Conclude(settled(), []error{failure.Later(time.Second)}, 0, 0)
	if got.State != decide.Undecided || got.Wait != time.Second {
		t.Errorf("got %+v", got)
	}
	for want, f := range map[string]*facts{
		"the agent agent in another region": settled(stampedBy(america), inEurope, noCopy, deleted),
		"is left behind":                    settled(stampedBy(america), inEurope, filtered),
		"the region that has its copy":      settled(inEurope, filtered, noCopy, deleted),
	} {
		if got := decide.Conclude(f, nil, 0, 0).Delay.For; !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRequestsMoveInThreeSteps(t *testing.T) {
	const key = "example.com/restart"
	taken := sourceWith(record.RequestsAnnotation, `{"id":"1","annotations":{"`+key+`":"now","forged":"x"}}`)
	copyHas := func(value string) func(*facts) {
		return func(f *facts) { f.Copy = edited(f.Copy, annotated(key, value)) }
	}
	sent := func(f *facts) { f.Record.Requests = "1" }
	for name, test := range map[string]struct {
		facts *facts
		want  decide.Action
	}{
		"none":                   {settled(), decide.CarryStatus},
		"asked":                  {settled(sourceWith(key, "now")), decide.TakeRequests},
		"taken":                  {settled(taken, sourceWith(key, "again")), decide.SendRequests},
		"the last is still due":  {settled(sourceWith(key, "now"), copyHas("now")), decide.CarryStatus},
		"the last was different": {settled(sourceWith(key, "now"), copyHas("never")), decide.TakeRequests},
		"sent":                   {settled(taken, sent), decide.ClearRequests},
		"damaged":                {settled(sourceWith(record.RequestsAnnotation, "{")), decide.CarryStatus},
	} {
		f := test.facts
		f.Requests, f.Taken = []string{key}, failures{decide.Hold: nil, decide.Locate: nil, decide.Update: nil}
		if got := decide.Next(f).Action; got != test.want {
			t.Errorf("%s: got %s", name, got)
		}
		if f.Taken[decide.Update] = errRefused; decide.Next(f).Action != decide.CarryStatus {
			t.Errorf("%s: a request overtakes a refused edit", name)
		}
		if _, forged := f.TakenRequests().Annotations["forged"]; forged {
			t.Errorf("%s: any annotation can be sent", name)
		}
	}

	f := settled(sourceWith(key, "now"), sourceWith("other", "stays"))
	f.Requests = []string{key}
	content := f.Source.Content()
	f.RequestsChange(decide.TakeRequests).Apply(content)
	f.Source = build(sourceKey, content)
	if got := f.TakenRequests(); got.Annotations[key] != "now" || len(f.Source.Annotations()) != 2 {
		t.Errorf("after taking, the source has %v", f.Source.Annotations())
	}
	f.RequestsChange(decide.ClearRequests).Apply(content)
	if got := object.Annotations.Map(content); len(got) != 1 {
		t.Errorf("after clearing, the source has %v", got)
	}
}

func TestVerdict(t *testing.T) {
	blockedBy := func(err error) func(*facts) {
		return func(f *facts) { f.Obstacle, f.Taken[decide.Update] = err, err }
	}
	written := blockedBy(nil)
	pruned := func(f *facts) { f.Obstacle = failure.Pruned([]string{"a"}) }
	vanished := func(f *facts) { f.CopyLost, f.Taken[decide.Place] = true, nil }
	for name, test := range map[string]struct {
		facts *facts
		want  string
	}{
		"written":             {settled(written), feedback.Synced},
		"repairs are slowed":  {settled(blockedBy(&failure.Fight{})), feedback.Synced},
		"fields are left out": {settled(written, pruned), feedback.Failing},
		"refused":             {settled(blockedBy(apierrors.NewBadRequest(""))), feedback.Refused},
		"failing":             {settled(blockedBy(errRefused)), feedback.Failing},
		"waiting":             {settled(noCopy, blockedBy(&failure.Waiting{Reason: "R"})), "R"},
		"paused":              {settled(paused), feedback.Paused},
		"missing":             {settled(noCopy, holding, vanished), feedback.Missing},
		"going":               {settled(written, copyGoing), feedback.Terminating},
		"stale":               {settled(blockedBy(failure.ErrStale)), ""},
		"not looked at":       {settled(), ""},
		"outside the filter":  {settled(noCopy, filtered, blockedBy(errRefused)), ""},
		"another region's":    {settled(stampedBy(america), inEurope, noCopy, blockedBy(errRefused)), ""},
		"gone":                {settled(func(f *facts) { f.Source = nil }), ""},
	} {
		if got := test.facts.Verdict(); got.Reason != test.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	located := func(f *facts) { f.Taken[decide.Locate] = nil }
	if !settled(located, noCopy).OnlyComplaints() || settled(located).OnlyComplaints() ||
		settled(located, noCopy, filtered).OnlyComplaints() {
		t.Error("only the status of our own order without a copy is all complaint")
	}
	if !(decide.Step{Action: decide.Place}).Obstructs() || (decide.Step{Action: decide.SyncRelated}).Obstructs() {
		t.Error("only the steps up to the write can keep content from the copy")
	}
}
