package fate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

type announcement struct {
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Announced reports whether a use's copy is one that the tenant is told of.
func (p Primary) Announced(use record.Use) bool {
	its := func(entry *plan.Entry) bool { return entry.ID == use.Entry && entry.Origin == use.Origin }
	return !use.Supplied() && use.State == record.Active && slices.ContainsFunc(p.Plan.Related, its)
}

// Announce returns the marks that list on a source the copies that its tenant has been given.
// seen covers the uses that are [Primary.Announced]. A set announces only its first copies.
func (p Primary) Announce(source *object.Object, wanted []record.Use, seen map[record.Use]Sighting) record.Marks {
	present, next, counts := source.Annotations(), map[string]string{}, map[string]int{}
	for key := range present {
		if strings.HasPrefix(key, record.AnnouncementPrefix) {
			next[key] = ""
		}
	}
	for _, entry := range p.Plan.Related {
		prefix := record.AnnouncementPrefix + entry.Identifier + "."
		values, known := p.announcements(entry, wanted, seen)
		for key := range next {
			if !known && strings.HasPrefix(key, prefix) {
				next[key] = present[key] // A cache is not ready, and what is announced may well be right.
			}
		}
		for _, value := range values {
			next[prefix+strconv.Itoa(counts[prefix])] = value
			counts[prefix]++
		}
	}
	return record.Marks{Annotations: next}
}

// announcements orders an entry's copies by original, and puts last those whose original has gone.
func (p Primary) announcements(
	entry *plan.Entry, wanted []record.Use, seen map[record.Use]Sighting,
) (values []string, known bool) {
	uses := slices.DeleteFunc(slices.Clone(p.Uses), func(use record.Use) bool {
		return use.Entry != entry.ID || !p.Announced(use)
	})
	order := func(use record.Use) string {
		return fmt.Sprint(!Includes(wanted, use), use.Original.Namespace+"/"+use.Original.Name) // "false" sorts first.
	}
	slices.SortStableFunc(uses, func(a, b record.Use) int { return strings.Compare(order(a), order(b)) })
	for _, use := range uses {
		switch s := seen[use]; {
		case s.CopyErr != nil:
			return nil, false
		case use.IsHeader():
			for _, name := range s.Members[:min(len(s.Members), max(0, plan.LocatedLimit-len(values)))] {
				value := announcement{use.Copy.Namespace, name, s.CopyKind.GroupVersion().String(), s.CopyKind.Kind}
				values = append(values, string(object.Encode(value)))
			}
		case s.Copy != nil:
			value := announcement{s.Copy.Namespace, s.Copy.Name, s.CopyKind.GroupVersion().String(), s.CopyKind.Kind}
			values = append(values, string(object.Encode(value)))
		}
	}
	return values, true
}
