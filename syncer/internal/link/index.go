package link

import (
	"errors"
	"strings"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// Terms is the [kube.Indexer] of the service cluster. It files the copy of a
// primary under its source, and under the related objects that it uses.
func Terms(object *kube.Object) []string {
	record, err := Skim(object)
	cluster := object.Label(ClusterLabel)
	switch {
	case err == nil && record.Source != nil:
		return record.terms()
	case err == nil, errors.Is(err, ErrBorrowed), cluster == "":
		return nil
	default:
		return []string{
			term("labels", cluster, object.Label(NamespaceHashLabel), object.Label(NameHashLabel)),
			UnrecordedTerm(object.Label(AgentKey)),
		}
	}
}

func (r Record) terms() []string {
	terms := []string{r.Source.Term(), ResourceTerm(r.Source.Resource)}
	for _, use := range r.Uses {
		if use.State == Leaving {
			continue
		}
		terms = append(terms, r.Source.UseTerm(use))
		if use.State == Active {
			terms = append(terms, r.Source.FollowTerm(use))
		}
		if use.State == Active && use.Origin == v1alpha1.SideKCP {
			terms = append(terms, r.Source.HoldTerm(use.Original))
		}
	}
	return terms
}

// term joins with a byte that no name can contain.
func term(parts ...string) string { return strings.Join(parts, "\x00") }

// Term finds the copies whose record names the source.
func (s Source) Term() string { return term("source", s.Resource, s.Cluster, s.Namespace, s.Name) }

// LabelTerm finds the objects that have the source's labels and no record that can be read.
func (s Source) LabelTerm() string {
	return term("labels", s.Cluster, namespaceHash(s.Key()), expr.SHA1(s.Name))
}

// UseTerm finds the primaries, of the source's resource and tenant, that have the same use.
func (s Source) UseTerm(use Use) string {
	return term("use", s.Resource, s.Cluster, use.Entry, string(use.Origin), use.Original.ID(), use.Copy.ID())
}

// FollowTerm finds those of [Source.UseTerm] whose use is active.
func (s Source) FollowTerm(use Use) string { return term("follow", s.UseTerm(use)) }

// HoldTerm finds the primaries, of the source's resource and tenant, that use an original in kcp.
func (s Source) HoldTerm(original Ref) string {
	return term("hold", s.Resource, s.Cluster, original.ID())
}

// ResourceTerm finds every recorded copy of a published resource.
func ResourceTerm(resource string) string { return term("resource", resource) }

// UnrecordedTerm finds the objects that have an agent's labels and no record that can be read.
func UnrecordedTerm(agent string) string { return term("unrecorded", agent) }
