package quota_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
)

func init() { _ = flag.Set("rapid.seed", "1") } // The command line can still choose another.

// A tenant has one quota. Its sources are in line by name.
type tenant struct {
	*quota.Account

	max    int64
	copies quota.Usage
	now    time.Time
}

func newTenant(limit int64) *tenant {
	return &tenant{Account: quota.NewAccount(), max: limit, copies: quota.Usage{}}
}

func key(name string) object.Key { return object.Key{Name: name} }

func amount(n int64) quota.Amounts {
	return quota.Amounts{*resource.NewQuantity(n, resource.DecimalSI)}
}

func (t *tenant) read() (quota.Usage, error) { return maps.Clone(t.copies), nil }

func (t *tenant) claim(name string, wants int64, complete bool) string {
	answer, _ := t.Claim(quota.Claim{Source: key(name), Wants: amount(wants), Max: amount(t.max)}, complete, t.read, t.now)
	switch {
	case answer.Shortfall != nil:
		return "lacks " + answer.Shortfall.Needs.String()
	case answer.Deferred:
		return "deferred"
	}
	return "granted"
}

func (t *tenant) due() string {
	due, again, _ := t.Due(t.read, t.now)
	return fmt.Sprint(due, again)
}

func expect[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestOnlyARaiseNeedsRoom(t *testing.T) {
	for wants, want := range map[int64]string{4: "granted", 8: "granted", 9: "lacks 1"} {
		over := newTenant(5)
		over.copies[key("a")] = amount(8)
		expect(t, fmt.Sprint(wants), over.claim("a", wants, false), want)
	}
	expect(t, "a raise on incomplete usage", newTenant(5).claim("a", 1, false), "deferred")
}

func TestLineIsServedInTurn(t *testing.T) {
	a := newTenant(4)
	a.copies[key("old")] = amount(4)
	for name, wants := range map[string]int64{"a-huge": 9, "b": 3, "c": 3, "d": 1} {
		a.claim(name, wants, true)
		expect(t, "waiting making room", a.Settle(key(name), quota.Waiting, a.now), false)
	}
	expect(t, "due while full", a.due(), "[] 0s")
	clear(a.copies)
	expect(t, "due once there is room", a.due(), "[b d] 0s")
	expect(t, "one that jumps the line", a.claim("c", 3, true), "lacks 3")
	expect(t, "a newcomer", a.claim("e", 1, true), "lacks 1")
	expect(t, "leaving making room", a.Settle(key("b"), quota.Finished, a.now), true)
	expect(t, "due then", a.due(), "[c d] 0s")
}

func TestUnansweredWriteKeepsItsRoomForAMinute(t *testing.T) {
	a := newTenant(1)
	a.claim("a", 1, true)
	a.Settle(key("a"), quota.Unanswered, a.now)
	expect(t, "another", a.claim("b", 1, true), "lacks 1")
	expect(t, "asking when it may go on", a.Settle(key("b"), quota.Waiting, a.now), true)
	expect(t, "due", a.due(), "[] 1m0s")
	expect(t, "its own retry", a.claim("a", 1, true), "granted")
	a.Settle(key("a"), quota.Finished, a.now)
	a.now = a.now.Add(time.Minute)
	expect(t, "due later", a.due(), "[b] 0s")
}

func TestUnreadableUsageGrantsNothing(t *testing.T) {
	a, broken := newTenant(0), errors.New("broken")
	read := func() (quota.Usage, error) { return nil, broken }
	expect(t, "an empty line", a.due(), "[] 0s")
	a.claim("a", 1, true)
	_, claimErr := a.Claim(quota.Claim{}, true, read, a.now)
	_, _, dueErr := a.Due(read, a.now)
	expect(t, "the errors", errors.Is(claimErr, broken) && errors.Is(dueErr, broken), true)
	expect(t, "bytes", quota.Like(resource.MustParse("2147483648"), resource.MustParse("1Ti")), "2Gi")
}

func TestNoInterleavingOvershoots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, granted, late := newTenant(5), map[string]int64{}, map[string]int64{}
		name := rapid.SampledFrom([]string{"a", "b", "c", "d"})
		t.Repeat(map[string]func(*rapid.T){
			"claim": func(t *rapid.T) {
				n, wants := name.Draw(t, "name"), rapid.Int64Range(1, 4).Draw(t, "wants")
				if granted[n] == 0 && a.claim(n, wants, true) == "granted" {
					granted[n] = wants
				}
			},
			"answer": func(t *rapid.T) {
				n, ending := name.Draw(t, "name"), quota.Ending(rapid.IntRange(0, 1).Draw(t, "ending"))
				if granted[n] > 0 && ending == quota.Finished {
					a.copies[key(n)] = amount(granted[n])
					delete(late, n) // It was conditional on an older version.
				} else if granted[n] > 0 {
					late[n] = granted[n]
				}
				a.Settle(key(n), ending, a.now)
				delete(granted, n)
			},
			"land late": func(t *rapid.T) {
				if n := name.Draw(t, "name"); late[n] > 0 {
					a.copies[key(n)] = amount(late[n])
					delete(late, n)
				}
			},
			"delete": func(t *rapid.T) { delete(a.copies, key(name.Draw(t, "name"))) },
			"": func(t *rapid.T) {
				var total quota.Amounts
				for _, amounts := range a.copies {
					total = total.Plus(amounts)
				}
				if sum := total.At(0); sum.Value() > a.max {
					t.Fatalf("the copies take %s", &sum)
				}
			},
		})
	})
}
