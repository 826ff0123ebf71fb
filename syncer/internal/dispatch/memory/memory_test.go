package memory

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

func TestTenantCannotTakeTheWholeBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget()
		var tickets []*Ticket
		for _, step := range []struct {
			tenant string
			weight int64
			want   error
		}{
			{"a", 10 * share, nil}, {"a", small + 1, failure.ErrUnfinished}, {"a", small, nil},
			{"b", 10 * share, nil}, {"c", small + 1, ErrCrowded}, {"c", small, nil},
		} {
			ticket := budget.Ticket(step.tenant)
			tickets = append(tickets, ticket)
			if err := ticket.Reserve(t.Context(), step.weight); !errors.Is(err, step.want) {
				t.Errorf("%+v: got %v", step, err)
			}
		}
		for _, ticket := range tickets {
			ticket.Release()
		}
		if len(budget.accounts) > 0 || !budget.all.TryAcquire(total) {
			t.Error("something is still reserved")
		}
	})
}

func TestTicketThatGrowsDoesNotWaitForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ticket := NewBudget().Ticket("a")
		for _, weight := range []int64{share - 1, share, small} {
			if err := ticket.Reserve(t.Context(), weight); err != nil {
				t.Errorf("%d: %v", weight, err)
			}
		}
	})
}
