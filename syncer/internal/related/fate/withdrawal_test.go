package fate_test

import (
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

func TestWithdrawal(t *testing.T) {
	goes, waits, keeps := fate.Verdict{}, fate.Verdict{Wait: fate.Recheck}, fate.Verdict{Keep: true}
	for withdrawal, want := range map[fate.Withdrawal]fate.Verdict{
		{}:                           goes,
		{Used: true}:                 waits,
		{Used: true, Age: time.Hour}: goes,
		{Used: true, Age: time.Hour, TearingDown: true}: waits,
		{Used: true, WithNamespace: true}:               keeps,
		{TearingDown: true, WithNamespace: true}:        keeps,
		{Used: true, Retain: true}:                      keeps,
		{WithNamespace: true}:                           goes,
		{InDoubt: true, Age: fate.WithdrawalGrace}:      waits,
		{InDoubt: true, Age: time.Hour}:                 goes,
	} {
		if got := withdrawal.Decide(); got != want {
			t.Errorf("%+v: got %+v, want %+v", withdrawal, got, want)
		}
	}
}

func TestWithdrawalLeavesACopyToAnotherDefinition(t *testing.T) {
	use := newUse(supplied, "e", "o")
	for want, at := range map[string]fate.Occupant{
		"delete":               occupant(record.Recorded, use, "widgets/e", "widgets/f"),
		"keep for [gadgets/e]": occupant(record.Recorded, use, "widgets/e", "gadgets/e"),
		"ignore":               occupant(record.Sibling, use, "widgets/e"),
	} {
		if got := outcome(first(supplied, nil).Withdraw(at)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
