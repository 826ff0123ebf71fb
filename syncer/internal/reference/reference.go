// Package reference turns a tenant's names for their objects into the names of the copies, and back. It is pure.
package reference

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Limit is how many different objects one source may name.
const Limit = 200

var errTooMany = failure.Limit(fmt.Sprintf("it names more than %d other objects", Limit))

// Copies reads the objects of the kinds that references name. A change to an answer wakes whoever asked.
type Copies interface {
	// Standing returns those that have a [record.Landmark].
	Standing(kind object.Type, landmark string) ([]*object.Object, error)
	Get(kind object.Type, at record.Place) (*object.Object, error)
}

// A Resolver follows the references of one source.
type Resolver struct {
	References []plan.Reference
	Keeper     record.Keeper
	Copies     Copies
	// Source and Copy are where the source and its copy are, or will be.
	Source, Copy object.Key
	// Earlier is what the copy's record says.
	Earlier []record.Renaming
}

// Down rewrites the names in a payload, and returns what to record of that.
func (r Resolver) Down(payload map[string]any) (renamings []record.Renaming, err error) {
	err = r.each(payload, false, func(m mention) (record.Place, error) {
		renaming, err := r.resolve(m)
		if err == nil && r.binds(m, renaming) && renaming.Copy.Namespace != r.Copy.Namespace {
			err = failure.Public(fmt.Sprintf("%s names %s, which the provider keeps apart from this object; "+
				"order this one anew, or ask the provider", m.Path, m))
		}
		if !slices.Contains(renamings, renaming) {
			renamings = append(renamings, renaming)
		}
		if len(renamings) > Limit {
			err = errTooMany
		}
		return renaming.Copy, err
	})
	return renamings, err
}

// Recall returns what a copy that is older than its references would have recorded,
// given its content and the payload of a source that has not been edited since.
func (r Resolver) Recall(payload, copied map[string]any) (renamings []record.Renaming) {
	for _, reference := range r.References {
		ordered, sent := mentionsIn(payload, reference), mentionsIn(copied, reference)
		if len(ordered) != len(sent) || reference.Referent == nil {
			continue
		}
		for i, m := range ordered {
			renaming := record.Renaming{Definition: m.Definition, Source: r.sourceOf(m), Copy: r.copyOf(sent[i])}
			renamings = append(renamings, renaming)
		}
	}
	return renamings
}

// copyOf takes a mention in a copy.
func (r Resolver) copyOf(m mention) record.Place {
	if !m.Referent.Copies.Namespaced {
		return record.Place{Name: m.Name}
	}
	return record.Place{Namespace: cmp.Or(m.Namespace, r.Copy.Namespace), Name: m.Name}
}

// Home returns the namespace in which a new copy must be for the names in its content to hold, or "" if any will do.
func (r Resolver) Home(content map[string]any) (namespace string, err error) {
	err = r.each(content, false, func(m mention) (record.Place, error) {
		renaming, err := r.resolve(m)
		if err == nil && r.binds(m, renaming) && !r.isItself(m) {
			namespace = cmp.Or(namespace, renaming.Copy.Namespace)
		}
		return renaming.Copy, err
	})
	return namespace, err
}

// binds reports whether the operator will look for an object beside the copy. Any other namesake there is a stranger.
func (r Resolver) binds(m mention, renaming record.Renaming) bool {
	return m.Namespace == "" && renaming.Copy.Namespace != "" && r.Copy.Namespace != ""
}

func (r Resolver) sourceOf(m mention) record.Place {
	if m.Referent != nil && !m.Referent.Namespaced {
		return record.Place{Name: m.Name}
	}
	return record.Place{Namespace: cmp.Or(m.Namespace, r.Source.Namespace), Name: m.Name}
}

func (r Resolver) isItself(m mention) bool {
	own := m.Referent != nil && m.Referent.Published.String() == r.Keeper.Resource
	return own && r.sourceOf(m) == record.PlaceOf(r.Source)
}

func (r Resolver) resolve(m mention) (found record.Renaming, _ error) {
	found.Definition, found.Source = m.Definition, r.sourceOf(m)
	waiting := &failure.Waiting{Reason: feedback.ReferenceNotReady, For: fmt.Sprintf(
		"%s names %s, which does not exist, or which the provider has not taken yet", m.Path, m)}
	earlier := slices.IndexFunc(r.Earlier, func(e record.Renaming) bool {
		return e.Definition == m.Definition && (e.Source == found.Source || e.Source == record.Place{Name: m.Name})
	})
	switch {
	case m.Referent == nil && earlier < 0:
		return found, waiting
	case m.Referent == nil:
		return r.Earlier[earlier], nil
	case r.isItself(m):
		found.Copy = record.PlaceOf(r.Copy)
		return found, nil
	}
	keeper := r.Keeper.Of(m.Referent.Published)
	source := object.TenantSide.Key(r.Source.Tenant, found.Source.Namespace, found.Source.Name)
	isItsCopy := func(obj *object.Object) bool {
		link := keeper.Whose(obj)
		return link.Standing == record.Recorded && link.Source == source
	}
	standing, err := r.Copies.Standing(m.Referent.Copies, keeper.Source(source).Landmark())
	standing = slices.DeleteFunc(standing, func(obj *object.Object) bool { return !isItsCopy(obj) })
	if len(standing) == 1 {
		found.Copy = record.PlaceOf(standing[0].Key)
		return found, err
	}

	// A database outlives the backup that it was restored from, and must still take edits.
	if err != nil || earlier < 0 {
		return found, cmp.Or[error](err, waiting)
	}
	occupant, err := r.Copies.Get(m.Referent.Copies, r.Earlier[earlier].Copy)
	if occupant != nil && !isItsCopy(occupant) {
		err = &failure.Taken{Key: occupant.Key, Why: fmt.Sprintf("is no longer the copy that %s names", m.Path)}
	}
	return r.Earlier[earlier], err
}

// Up rewrites the names in a status, which may be nil. One that is not of the tenant's copies stays as it is.
func (r Resolver) Up(status any) error { return r.each(map[string]any{"status": status}, true, r.back) }

// Back is [Resolver.Up] for the rest of a copy's content.
func (r Resolver) Back(content map[string]any) error { return r.each(content, false, r.back) }

func (r Resolver) back(m mention) (record.Place, error) {
	if m.Referent == nil {
		return m.Place, nil
	}
	at := r.copyOf(m)
	copied, err := r.Copies.Get(m.Referent.Copies, at)
	if copied != nil {
		link := r.Keeper.Of(m.Referent.Published).Whose(copied)
		if link.Standing == record.Recorded && link.Source.Tenant == r.Source.Tenant {
			return record.PlaceOf(link.Source), nil
		}
	}
	for _, earlier := range r.Earlier {
		if earlier.Definition == m.Definition && earlier.Copy == at {
			return earlier.Source, err
		}
	}
	return m.Place, err
}
