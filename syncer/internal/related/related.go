// Package related keeps the related objects of each primary in step, and lets
// go of them again.
//
// A primary's record lists each use before the objects are touched, so a use
// can always be released. A related copy lists only the entries that use it.
// Which primaries those stand for comes from an index over their records, so a
// thousand users of one Secret do not all write to it.
package related

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/keymutex"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/legacy"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// Config is what a [Syncer] works with.
type Config struct {
	Plan   *plan.Plan
	Owner  link.Owner
	Copier *copier.Copier
	// Copies caches the copies of the primaries, and Horizon says whether it is current.
	Copies  *kube.Cache
	Horizon *kube.Horizon
	// Granted fails unless a tenant lets the agent see a resource.
	Granted func(v *view.View, resource schema.GroupResource) error
	// MayBePrimary reports whether some agent could be syncing a resource in its own right.
	MayBePrimary func(resource schema.GroupResource) bool
}

// Syncer handles the related objects of one definition at one endpoint.
type Syncer struct {
	Config

	// originals is locked per original, so that one primary cannot decide that
	// it was the last user while another is finding the copy in order.
	originals keymutex.KeyMutex
}

// New returns a syncer.
func New(config Config) *Syncer { return &Syncer{Config: config, originals: keymutex.NewHashed(256)} }

func (s *Syncer) lock(cluster string, original link.Ref) (unlock func()) {
	key := cluster + "|" + original.ID()
	s.originals.LockKey(key)
	return func() { _ = s.originals.UnlockKey(key) }
}

// Primary is a source with its copy. A [Syncer] keeps both up to date as it writes them.
type Primary struct {
	plan.Primaries

	View    *view.View
	Sources *kube.Cache
	// Record is that of Copy.
	Record link.Record
	// InSync is unset while the copy lags the source. Locators could then pair
	// the wrong names, so the recorded uses are followed instead.
	InSync bool
	// State reads what api-syncagent left for the source.
	State func(ctx context.Context) (legacy.State, error)
	// Confirm fails unless Source is the newest version, and takes a request.
	Confirm func(ctx context.Context) error
}

// EntryError is the failure of one entry, which holds up no other.
type EntryError struct {
	Entry string
	Err   error
}

func (e *EntryError) Error() string { return fmt.Sprintf("related %q: %v", e.Entry, e.Err) }
func (e *EntryError) Unwrap() error { return e.Err }

// pass is one run over one primary.
type pass struct {
	*Syncer
	*Primary

	identity link.Source
	failures []error
	failed   map[string]bool // by entry
	// pending are the uses that are wanted and could not be taken up.
	pending []link.Use
}

func (s *Syncer) begin(primary *Primary) *pass {
	return &pass{Syncer: s, Primary: primary, identity: link.SourceAt(s.Plan.Tenant.GroupResource(), primary.Source.Key), failed: map[string]bool{}}
}

func (p *pass) fail(entry string, err error) {
	if err != nil {
		p.failed[entry] = true
		p.failures = append(p.failures, &EntryError{Entry: entry, Err: err})
	}
}

// Sync brings a living primary's related objects in step. It returns a failure for each thing that is not.
func (s *Syncer) Sync(ctx context.Context, primary *Primary) []error {
	p := s.begin(primary)
	found := p.survey(ctx)
	if err := p.save(ctx, found.uses); err != nil {
		return append(p.failures, err)
	}

	// New uses are taken up first, so that a copy which both old and new need is never without a user.
	for _, wanted := range found.wanted {
		if err := p.acquire(ctx, wanted); err != nil {
			p.fail(wanted.Entry, err)
			p.pending = append(p.pending, wanted.Use)
		}
	}
	err := p.dropLeaving(ctx)
	if err == nil {
		err = p.announce(ctx, found)
	}
	if err != nil {
		p.failures = append(p.failures, err)
	}
	return p.failures
}

// Prune releases only the uses whose entry has left the definition.
func (s *Syncer) Prune(ctx context.Context, primary *Primary) []error {
	p := s.begin(primary)
	uses := slices.Clone(p.Record.Uses)
	for i, use := range uses {
		if p.entryOf(use) == nil && use.State == link.Active && !p.mayBeRenamed(use) {
			uses[i].State = retired(use)
		}
	}
	err := p.save(ctx, uses)
	if err == nil {
		err = p.dropLeaving(ctx)
	}
	return append(p.failures, err)
}

// dropLeaving releases the leaving uses of a living primary, and takes them off its record.
func (p *pass) dropLeaving(ctx context.Context) error {
	remaining, err := p.releaseLeaving(ctx, false)
	if err != nil {
		return err
	}
	return p.save(ctx, remaining)
}

// Release lets go of everything that a terminating primary uses. Copy may be
// nil. What is out of the agent's reach comes back as warnings, and only what
// a retry can mend as an error.
func (s *Syncer) Release(ctx context.Context, primary *Primary, retained bool) (warnings []error, err error) {
	p := s.begin(primary)
	uses := p.recordedUses()
	if p.Copy != nil && p.Record.Source == nil {
		if uses, err = p.discover(ctx); err != nil {
			return nil, err
		}
	}
	for i := range uses {
		// A retained copy still needs what its tenant supplied, but must not keep the tenant from deleting that.
		if kept := retained && uses[i].Origin == v1alpha1.SideKCP && uses[i].State != link.Leaving; kept {
			uses[i].State = link.Dormant
		} else {
			uses[i].State = link.Leaving
		}
	}
	// A copy that refuses every write must not keep its source from going.
	if err := p.save(ctx, uses); err != nil && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if _, err := p.releaseLeaving(ctx, true); err != nil {
		return nil, err
	}
	for _, use := range uses {
		if use.State == link.Dormant {
			p.fail(use.Entry, p.loosen(ctx, use))
		}
	}
	for _, failure := range p.failures {
		if !outOfReach(failure) {
			return nil, failure
		}
	}
	return p.failures, nil
}

// save writes the primary's list of uses, if it has changed.
func (p *pass) save(ctx context.Context, uses []link.Use) (err error) {
	if slices.Equal(uses, p.Record.Uses) {
		return nil
	}
	p.Record.Uses = uses
	if p.Copy != nil && p.Record.Source != nil {
		p.Copy, err = copier.Amend(ctx, p.Copies, p.Copy, p.Record)
	}
	return err
}

// entryOf returns the entry that a recorded use belongs to, or nil if the definition no longer has it.
func (p *pass) entryOf(use link.Use) *plan.Entry {
	for _, entry := range p.Plan.Related {
		if entry.ID == use.Entry && sameKinds(entry, use) {
			return entry
		}
	}
	return nil
}

func sameKinds(entry *plan.Entry, use link.Use) bool {
	return entry.Origin == use.Origin && entry.Original == use.Original.GroupVersionResource() && entry.Copy == use.Copy.GroupVersionResource()
}

// recordedUses returns the primary's uses under the cleanup policies of today.
func (p *pass) recordedUses() []link.Use {
	uses := slices.Clone(p.Record.Uses)
	for i := range uses {
		if entry := p.entryOf(uses[i]); entry != nil {
			uses[i].Cleanup = entry.Cleanup
		}
	}
	return uses
}

// granted fails if the tenant hides a resource from the agent.
func (p *pass) granted(resource schema.GroupVersionResource) error {
	return p.Granted(p.View, resource.GroupResource())
}

func originalOf(use link.Use) view.Resource {
	return view.Resource{Side: use.Origin, GroupVersionResource: use.Original.GroupVersionResource()}
}

func copyOf(use link.Use) view.Resource {
	return view.Resource{Side: plan.Opposite(use.Origin), GroupVersionResource: use.Copy.GroupVersionResource()}
}

func tenantResource(use link.Use) schema.GroupVersionResource {
	if use.Origin == v1alpha1.SideKCP {
		return use.Original.GroupVersionResource()
	}
	return use.Copy.GroupVersionResource()
}

var errNotLocated = copier.PublicError("it could not be located")

var errNoNamespace = errors.New("object.namespace is needed, because the primary is cluster-scoped and the related kind is not")
