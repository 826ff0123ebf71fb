package related

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

var errNoStatus = copier.PublicError("syncStatus is set, but the copy's kind has no status subresource")

// originOf returns what a copy records of its original. It covers the tenant,
// so that no two tenants can ever share a copy.
func originOf(cluster string, use link.Use) string {
	return merge.Digest([]string{cluster, string(use.Origin), use.Original.ID()})
}

// acquire holds an original, and makes its copy follow it.
func (p *pass) acquire(ctx context.Context, use wantedUse) (err error) {
	if use.entry.Rules.Mode == merge.Follow {
		defer func() { err = copier.Redact(err) }()
	}
	defer p.lock(p.identity.Cluster, use.Original)()

	from, _ := p.View.Cache(originalOf(use.Use)) // The survey has read from it.
	into, err := p.View.Cache(copyOf(use.Use))
	if err != nil {
		return err
	}
	// Another primary may have written the original while we waited for the lock.
	if use.original = from.Get(use.original.Key); use.original == nil || leavesKCP(use.Use, use.original) {
		return copier.ErrStale
	}
	copied, _ := p.View.Get(copyOf(use.Use), use.Copy.Namespace, use.Copy.Name)
	record, err := p.recordFor(ctx, use, from.Type().Kind, copied)
	if err != nil {
		return err
	}
	if copied != nil && link.Paused(copied) {
		return copier.ErrPaused
	}
	if use.Origin == v1alpha1.SideKCP {
		if use.original, err = p.hold(ctx, from, use.original); err != nil {
			return err
		}
	}

	if first := record.Users[0]; first.Rules != use.entry.Rules.Digest {
		if _, err := copier.Amend(ctx, into, copied, record); err != nil {
			return err
		}
		return fmt.Errorf("the copy %s is shared with the entry %q of %s, whose different mutations apply", copied.Key, first.Entry, first.Resource)
	}
	copied, _, err = p.Copier.Sync(ctx, p.order(use, from, into, copied, record))
	if outdated(err, copied, record) { // Its deletion wakes every user.
		return reach(p.View, copyOf(use.Use)).delete(ctx, copied)
	}
	if err != nil || !use.entry.SyncStatus {
		return err
	}
	return p.carryStatus(ctx, use, into, copied)
}

// recordFor returns the record that a copy should have with this use, or refuses the destination.
func (p *pass) recordFor(ctx context.Context, use wantedUse, kind string, copied *kube.Object) (link.Record, error) {
	owner, origin := p.Owner.Of(use.original), originOf(p.identity.Cluster, use.Use)
	record := link.Record{Owner: owner, Origin: origin}
	var (
		taken bool
		err   error
	)
	if copied != nil && unmarked(copied) {
		if record.Fields, taken, err = p.takeOver(ctx, use.Use, kind, use.entry.Rules.Mode); err != nil {
			return record, err
		}
	}
	if copied != nil && !taken {
		switch record, err = link.Read(copied); {
		case errors.Is(err, link.ErrFutureFormat):
			return record, err
		case err != nil, record.Origin == "":
			return record, &copier.TakenError{Key: copied.Key, Why: "is not a related copy"}
		case !record.Owner.Matches(owner), record.Origin != origin && !p.inherits(ctx, use.Use, record):
			return record, &copier.TakenError{Key: copied.Key, Why: "is the copy of another original"}
		}
		record.Origin = origin
	}

	user := link.User{Resource: p.identity.Resource, Entry: use.Entry, Rules: use.entry.Rules.Digest}
	position := slices.IndexFunc(record.Users, p.isUser(use.Use))
	if position < 0 {
		position, record.Users = len(record.Users), append(record.Users, user)
	}
	record.Users[position] = user
	if position > 0 && p.idle(record.Users[0], use.Use) {
		record.Users[0], record.Users[position], position = user, record.Users[0], 0
	}
	if position == 0 {
		record.Owner = owner
	}
	return record, nil
}

func (p *pass) isUser(use link.Use) func(link.User) bool {
	return func(user link.User) bool { return user.Resource == p.identity.Resource && user.Entry == use.Entry }
}

// inherits reports whether the primary has merely pointed an entry at another
// original, and nobody else follows the former one. The copy then changes in place.
func (p *pass) inherits(ctx context.Context, use link.Use, record link.Record) bool {
	if len(record.Users) != 1 || !p.isUser(use)(record.Users[0]) {
		return false
	}
	return slices.ContainsFunc(p.Record.Uses, func(former link.Use) bool {
		return former.State != link.Active && samePlace(former, use) && originOf(p.identity.Cluster, former) == record.Origin &&
			p.catchUp(ctx, p.identity.Cluster) == nil && !p.usedByOthers(p.identity.FollowTerm(former))
	})
}

// idle reports whether a user of a copy is another entry of this definition, which no primary follows.
func (p *pass) idle(user link.User, use link.Use) bool {
	use.Entry = user.Entry
	return user.Resource == p.identity.Resource && len(p.Copies.Find(p.identity.FollowTerm(use))) == 0
}

// outdated reports whether a write failed because the copy is immutable, and its original has been made anew.
func outdated(err error, copied *kube.Object, record link.Record) bool {
	if copied == nil || !copier.IsImmutable(err) {
		return false
	}
	before, _ := link.Read(copied)
	return before.Owner.UID != record.Owner.UID
}

func (p *pass) hold(ctx context.Context, from *kube.Cache, original *kube.Object) (*kube.Object, error) {
	change, err := p.holdsOn(from.Type().GroupResource(), original).With(p.identity.Resource).Change(original)
	if err != nil || change.Empty() {
		return original, err
	}
	held, err := from.Patch(ctx, original, change)
	if err != nil {
		return nil, fmt.Errorf("add the finalizer to %s: %w", original.Key, err)
	}
	return held, nil
}

func (p *pass) order(use wantedUse, from, into *kube.Cache, copied *kube.Object, record link.Record) copier.Order {
	rules, key := use.entry.Rules, p.View.Key(copyOf(use.Use).Side, use.Copy.Namespace, use.Copy.Name)
	order := copier.Order{
		Into: into, Copy: copied, Key: key, Record: record, Mode: rules.Mode,
		Payload: func(ctx context.Context, current *kube.Object) (map[string]any, error) {
			original, err := from.Whole(ctx, use.original)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", use.original.Key, err)
			}
			if original.Version != use.original.Version {
				return nil, copier.ErrStale
			}
			payload, _, err := rules.Payload(original, plan.Target{Copy: current, Type: into.Type(), Key: key})
			return payload, err
		},
		Confirm: func(ctx context.Context) error {
			if copied == nil { // It may have been deleted together with its primary.
				return p.Confirm(ctx)
			}
			return nil
		},
	}
	if order.Mode == merge.Follow {
		order.Version = rules.Version(use.original)
	}
	return order
}

func (p *pass) carryStatus(ctx context.Context, use wantedUse, into *kube.Cache, copied *kube.Object) error {
	if !into.Type().HasStatus {
		return errNoStatus
	}
	status, err := use.entry.Rules.Status(use.original, copied.JSON)
	if err != nil {
		return err
	}
	_, _, err = p.Copier.SyncStatus(ctx, copier.StatusOrder{
		Into: into, Object: copied, Subresource: true,
		Status: func(int64) any { return status },
		Confirm: func(ctx context.Context) error {
			from, _ := p.View.Cache(originalOf(use.Use))
			return copier.Confirm(ctx, from, use.original)
		},
	})
	return err
}
