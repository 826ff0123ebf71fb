package rollout_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func key(tenant string) object.Key { return object.Key{Tenant: tenant, Name: "db"} }

func well() bool { return true }

func lineOf(policy rollout.Policy, tenants ...string) *rollout.Line {
	line := rollout.NewLine(policy)
	for _, tenant := range tenants {
		_ = line.Ask(key(tenant), start)
	}
	return line
}

// play calls once a second, and has whoever is called write at once. It returns who has written when.
func play(line *rollout.Line, seconds int, firstAreWell bool, failures map[string]error) string {
	var writes []string
	for second := range seconds {
		now := start.Add(time.Duration(second) * time.Second)
		for _, source := range line.Call(now, func() bool { return firstAreWell }) {
			if line.Ask(source, now) == nil {
				writes = append(writes, fmt.Sprint(source.Tenant, "@", second))
				line.Report(source, failures[source.Tenant], now)
			}
		}
	}
	return strings.Join(writes, " ")
}

func TestTurns(t *testing.T) {
	const pace = 3 * time.Second
	refused, first := map[string]error{"a": io.EOF, "cluster-c": io.EOF}, []string{"c"}
	for name, test := range map[string]struct {
		policy   rollout.Policy
		well     bool
		failures map[string]error
		want     string
	}{
		"no pace":            {rollout.Policy{}, true, nil, "a@0 b@0 cluster-c@0"},
		"a pace":             {rollout.Policy{Interval: pace}, true, nil, "a@0 b@3 cluster-c@6"},
		"first":              {rollout.Policy{Interval: pace, First: first}, true, nil, "cluster-c@0 a@3 b@6"},
		"first is unwell":    {rollout.Policy{First: first}, false, nil, "cluster-c@0"},
		"first is refused":   {rollout.Policy{First: first}, true, refused, "cluster-c@0 cluster-c@10"},
		"others are refused": {rollout.Policy{Interval: pace}, true, refused, "a@0 b@3 cluster-c@6 a@10"},
		"halted":             {rollout.Policy{First: first, Halt: v1alpha1.HaltNow}, true, nil, ""},
		"halted after first": {rollout.Policy{First: first, Halt: v1alpha1.HaltAfterFirst}, true, nil, "cluster-c@0"},
	} {
		if got := play(lineOf(test.policy, "a", "b", "cluster-c"), 12, test.well, test.failures); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestTwoThatAreCalledDoNotWriteAtOnce(t *testing.T) {
	line := lineOf(rollout.Policy{Interval: time.Minute}, "slow", "b")
	line.Call(start, well)
	line.Call(start.Add(time.Second), well)
	if b, slow := line.Ask(key("b"), start), line.Ask(key("slow"), start); b != nil || slow == nil {
		t.Errorf("got %v and %v", b, slow)
	}
}

func TestWhatComesOfATurn(t *testing.T) {
	line, a := lineOf(rollout.Policy{Interval: time.Hour, First: []string{"a"}}, "a", "b"), key("a")
	line.Report(a, io.EOF, start) // It has had no turn.
	if err := line.Ask(a, start); !errors.Is(err, rollout.ErrNotItsTurn) {
		t.Errorf("before its call, got %v", err)
	}
	line.Call(start, well)
	for _, outcome := range []error{failure.ErrStale, io.EOF} { // A conflict does not use the turn up.
		if err := line.Ask(a, start); err != nil {
			t.Errorf("before %v, got %v", outcome, err)
		}
		line.Report(a, outcome, start)
	}
	if err := line.Ask(a, start.Add(2*time.Hour)); !errors.Is(err, io.EOF) {
		t.Errorf("after a failure, got %v", err)
	}
	if got := line.Progress(); got != (rollout.Progress{Pending: 2, First: 1, Failed: 1}) {
		t.Errorf("got %+v", got)
	}
	line.Stall(key("b"), io.EOF, start)
	if got := line.Progress(); got.Failed != 2 {
		t.Errorf("after a rule has failed, got %+v", got)
	}
	line.Leave(a)
	line.Report(a, nil, start)
	if got := line.Sources(); !slices.Equal(got, []object.Key{key("b")}) {
		t.Errorf("got %v", got)
	}
}
