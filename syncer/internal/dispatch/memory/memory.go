// Package memory bounds what the passes of all children hold at once. A small object
// costs no more than its worker. A large one must be reserved, and may have to wait.
package memory

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// These are in units of [object.Object.Weight]. A pass holds about three times as many bytes.
const (
	small = 256 << 10
	// An object that is heavier than a tenant's share takes that, and so runs alone among the tenant's.
	share = 16 << 20
	// One tenant, even if its requests hang, leaves room for any object of another.
	total = 2 * share
)

const (
	// ownPatience is how long a pass waits for its tenant's other passes before it gives its worker to others.
	ownPatience = time.Second
	// commonPatience is how long it waits for other tenants' before that counts as a failure.
	commonPatience = 10 * time.Second
)

// ErrCrowded means that several other tenants have kept the whole budget for long.
var ErrCrowded = errors.New("other tenants' large objects take all the memory for work in flight")

// A Budget is shared by all children.
type Budget struct {
	all *semaphore.Weighted

	mu       sync.Mutex // guards accounts and their users
	accounts map[string]*account
}

type account struct {
	share *semaphore.Weighted
	users int
}

// NewBudget returns a budget with nothing reserved.
func NewBudget() *Budget {
	return &Budget{all: semaphore.NewWeighted(total), accounts: map[string]*account{}}
}

// A Ticket is one pass's part of a budget. It is not safe for concurrent use.
type Ticket struct {
	budget  *Budget
	tenant  string
	account *account
	held    int64
}

// Ticket reserves nothing yet.
func (b *Budget) Ticket(tenant string) *Ticket { return &Ticket{budget: b, tenant: tenant} }

// Reserve makes the ticket good for a weight. It fails with [failure.ErrUnfinished] while the tenant's share is in use.
func (t *Ticket) Reserve(ctx context.Context, weight int64) error {
	weight = min(weight, share)
	if weight <= max(small, t.held) {
		return nil
	}
	t.Release() // Whoever waits holds nothing.
	t.enrol()
	if !acquire(ctx, t.account.share, weight, ownPatience) {
		return failure.ErrUnfinished
	}
	if !acquire(ctx, t.budget.all, weight, commonPatience) {
		t.account.share.Release(weight)
		return ErrCrowded
	}
	t.held = weight
	return nil
}

func acquire(ctx context.Context, from *semaphore.Weighted, weight int64, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return from.Acquire(ctx, weight) == nil
}

func (t *Ticket) enrol() {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if t.account = t.budget.accounts[t.tenant]; t.account == nil {
		t.account = &account{share: semaphore.NewWeighted(share)}
		t.budget.accounts[t.tenant] = t.account
	}
	t.account.users++
}

// Release must be called when the pass ends.
func (t *Ticket) Release() {
	if t.account == nil {
		return
	}
	t.budget.all.Release(t.held)
	t.account.share.Release(t.held)
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	t.account.users--
	if t.account.users == 0 {
		delete(t.budget.accounts, t.tenant)
	}
	t.account, t.held = nil, 0
}
