package e2e_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestStatusAndCommandsAgreeOnOrphans(t *testing.T) {
	s := newShop(t, setup{})
	damage := map[string]string{
		"intact":     "{}",
		"unlabelled": "{labels: null}",
		"unrecorded": "{annotations: {" + record + ": null}}",
	}
	sources, copies := map[string]testbed.Object{}, map[string]testbed.Object{}
	for name := range damage {
		sources[name], copies[name] = s.order(name, "{}")
	}
	s.whileDown(func() {
		for name, source := range sources {
			source.Patch("metadata: {finalizers: null}")
			source.Delete()
			copies[name].Patch("metadata: %s", damage[name])
		}
	})

	s.definition.Await("status.objects.orphans", "3")
	expectEqual(t, "the orphans listed", gjson.Get(s.cli("", "orphans", "-o", "json"), "#").Int(), 3)
	expectEqual(t, "the orphans forecast", gjson.Get(s.cli("", "migrate", "-o", "json"), "0.orphans").Int(), 3)

	// Whoever takes the labels off a copy may mean to keep it.
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes"), "removed its label", `2 deleted\.`)
	copies["unlabelled"].Expect("metadata.deletionTimestamp", "")
}
