package record

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Index finds the objects that [Terms] files under a term.
type Index interface {
	Find(term string) []*object.Object
}

// Listed is an [Index] over objects that have been read once.
type Listed map[string][]*object.Object

// Add files an object.
func (l Listed) Add(obj *object.Object) {
	for _, term := range Terms(obj) {
		l[term] = append(l[term], obj)
	}
}

// Find implements [Index].
func (l Listed) Find(term string) []*object.Object { return l[term] }

// Terms files the copy of a primary under its source and the related objects that it uses,
// a related copy under its original and its users, and a tenant's object under its holders.
func Terms(obj *object.Object) (terms []string) {
	rec, err := readHead(obj)
	if rec.Origin != "" {
		terms = rec.relatedTerms(obj)
	}
	switch tenant := obj.Label(TenantLabel); {
	case obj.Tenant != "":
		for holder := range strings.FieldsFuncSeq(obj.Annotation(HoldersAnnotation), func(r rune) bool { return r == ',' }) {
			terms = append(terms, Source{Resource: holder, Tenant: obj.Tenant}.HeldTerm())
		}
	case rec.Source != nil:
		terms = append(terms, rec.primaryTerms()...)
	case err != nil && !errors.Is(err, ErrBorrowed) && tenant != "":
		terms = append(terms,
			term("labels", tenant, obj.Label(NamespaceHashLabel), obj.Label(NameHashLabel)),
			term("unrecorded", obj.Label(AgentKey)))
	}
	return terms
}

func (r Record) primaryTerms() []string {
	terms := []string{
		r.Source.term(), term("resource", r.Source.Resource), term("tenant", r.Source.Resource, r.Source.Tenant),
	}
	for _, use := range r.Uses {
		if use.State != Leaving {
			terms = append(terms, r.Source.UseTerm(use))
		}
		if use.State == Active {
			terms = append(terms, r.Source.FollowTerm(use))
		}
		if use.State == Active && !use.Supplied() {
			terms = append(terms, readTerm(use.Original))
		}
		if use.State == Active && use.Supplied() && use.Set == "" {
			terms = append(terms, r.Source.HoldTerm(use.Original))
		}
		if use.Supplied() && use.IsHeader() {
			terms = append(terms, r.Source.SetsTerm(use.Original))
		}
	}
	return terms
}

func (r Record) relatedTerms(copied *object.Object) []string {
	terms := []string{term("origin", copied.Tenant, r.Origin)}
	for _, user := range r.Users {
		source := Source{Resource: user.Resource, Tenant: user.Witness(copied).Tenant}
		terms = append(terms, source.UserTerm())
		if user.Set != "" {
			terms = append(terms, source.MemberTerm(user.Set))
		}
	}
	return terms
}

// term joins with a byte that no name can contain.
func term(parts ...string) string { return strings.Join(parts, "\x00") }

func (s Source) term() string { return term("source", s.Resource, s.Tenant, s.Namespace, s.Name) }

// readTerm finds the primaries that follow an original in the service cluster or, with no name, a set in its namespace.
func readTerm(original Ref) string { return term("read", original.ID()) }

// InUse reports whether an object of a related kind is a copy, or an original that a primary in the index may follow.
func (k Keeper) InUse(resource schema.GroupVersionResource, obj *object.Object, copies Index) bool {
	ref := NewRef(resource, obj.Namespace, obj.Name)
	switch {
	case obj.Annotation(Annotation) != "":
		return true
	case obj.Tenant != "":
		return HoldsOn(obj, Primary).Has(k.Resource) || len(copies.Find(k.Source(obj.Key).HoldTerm(ref))) > 0
	default:
		return len(copies.Find(readTerm(ref))) > 0 || len(copies.Find(readTerm(NewRef(resource, obj.Namespace, "")))) > 0
	}
}

// TenantOf returns the tenant for whom an object in the service cluster was made, or "".
func TenantOf(obj *object.Object) string {
	if tenant := obj.Label(TenantLabel); tenant != "" {
		return tenant
	}
	if rec, _ := readHead(obj); len(rec.Users) > 0 {
		return rec.Users[0].Witness(obj).Tenant
	}
	return ""
}

// OwnerOf returns that of an object's record, which is empty if it has none.
func OwnerOf(obj *object.Object) Owner {
	rec, _ := readHead(obj)
	return rec.Owner
}

// UseTerm finds the primaries, of the source's resource and tenant, that have the same use, or its set.
func (s Source) UseTerm(use Use) string {
	user := User{Resource: s.Resource, Entry: use.Entry, Set: use.Set}
	return user.Term(s.Tenant, use.OriginDigest(s.Tenant), use.Copy)
}

// Term is the [Source.UseTerm] of the primaries that a user of a related copy stands for. origin is the record's.
func (u User) Term(tenant, origin string, copied Ref) string {
	if u.Set != "" {
		return term("set", u.Resource, tenant, u.Set)
	}
	return term("use", u.Resource, u.Entry, origin, copied.ID())
}

// FollowTerm finds those of [Source.UseTerm] whose use is active.
func (s Source) FollowTerm(use Use) string { return term("follow", s.UseTerm(use)) }

// HoldTerm finds the primaries, of the source's resource and tenant, that list an original of that tenant as followed.
func (s Source) HoldTerm(original Ref) string {
	return term("hold", s.Resource, s.Tenant, original.ID())
}

// SetsTerm is like [Source.HoldTerm], for those with a set that selects from the original's kind and namespace.
func (s Source) SetsTerm(original Ref) string {
	original.Name = ""
	return term("sets", s.Resource, s.Tenant, original.ID())
}

// HeldTerm finds the originals that the source's resource holds in its tenant.
func (s Source) HeldTerm() string { return term("held", s.Resource, s.Tenant) }

// OriginTerm finds the copies of a use's original.
func (s Source) OriginTerm(use Use) string {
	return term("origin", use.Origin.Opposite().Key(s.Tenant, "", "").Tenant, use.OriginDigest(s.Tenant))
}

// UserTerm finds the related copies that the source's resource uses for its tenant.
// With no tenant, it finds those in the service cluster whose users have no witness.
func (s Source) UserTerm() string { return term("user", s.Resource, s.Tenant) }

// MemberTerm finds the related copies in a set of the source's resource and tenant.
func (s Source) MemberTerm(set string) string { return term("member", s.Resource, s.Tenant, set) }
