package record

import (
	"errors"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Index finds the objects of the service cluster that [Terms] files under a term.
type Index interface {
	Find(term string) []*object.Object
}

// Terms files the copy of a primary under its source, and under the related objects that it uses.
func Terms(obj *object.Object) []string {
	rec, err := readHead(obj)
	tenant := obj.Label(TenantLabel)
	switch {
	case err == nil && rec.Source != nil:
		return rec.terms()
	case err == nil, errors.Is(err, ErrBorrowed), tenant == "":
		return nil
	default:
		return []string{
			term("labels", tenant, obj.Label(NamespaceHashLabel), obj.Label(NameHashLabel)),
			term("unrecorded", obj.Label(AgentKey)),
		}
	}
}

func (r Record) terms() []string {
	terms := []string{r.Source.term(), term("resource", r.Source.Resource)}
	for _, use := range r.Uses {
		if use.State != Leaving {
			terms = append(terms, r.Source.UseTerm(use))
		}
		if use.State == Active {
			terms = append(terms, r.Source.FollowTerm(use))
		}
		if use.State == Active && use.Supplied() {
			terms = append(terms, r.Source.HoldTerm(use.Original))
		}
	}
	return terms
}

// term joins with a byte that no name can contain.
func term(parts ...string) string { return strings.Join(parts, "\x00") }

func (s Source) term() string { return term("source", s.Resource, s.Tenant, s.Namespace, s.Name) }

// UseTerm finds the primaries, of the source's resource and tenant, that have the same use.
func (s Source) UseTerm(use Use) string {
	return term("use", s.Resource, s.Tenant, use.Entry, string(use.Origin), use.Original.ID(), use.Copy.ID())
}

// FollowTerm finds those of [Source.UseTerm] whose use is active.
func (s Source) FollowTerm(use Use) string { return term("follow", s.UseTerm(use)) }

// HoldTerm finds the primaries, of the source's resource and tenant, that follow an original of that tenant.
func (s Source) HoldTerm(original Ref) string {
	return term("hold", s.Resource, s.Tenant, original.ID())
}
