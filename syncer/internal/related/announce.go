package related

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

type announcement struct {
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// announce lists on the source the copies that the tenant has been given.
func (p *pass) announce(ctx context.Context, found findings) error {
	present := p.Source.Annotations()
	maps.DeleteFunc(present, func(key, _ string) bool { return !strings.HasPrefix(key, link.AnnouncementPrefix) })
	wanted, counts := map[string]string{}, map[string]int{}
	for _, entry := range p.Plan.Related {
		if entry.Origin != v1alpha1.SideService {
			continue
		}
		values, known := p.announcements(entry, found)
		for key, value := range present {
			if !known && strings.HasPrefix(key, link.AnnouncementPrefix+entry.Identifier+".") {
				wanted[key] = value // A cache is not ready, and what is announced may well be right.
			}
		}
		for _, value := range values {
			wanted[fmt.Sprintf("%s%s.%d", link.AnnouncementPrefix, entry.Identifier, counts[entry.Identifier])] = value
			counts[entry.Identifier]++
		}
	}
	if maps.Equal(present, wanted) {
		return nil
	}

	for key := range present {
		if _, stays := wanted[key]; !stays {
			wanted[key] = ""
		}
	}
	change, err := kube.EditMetadata(p.Source, link.Marks{Annotations: wanted}.Apply)
	if err != nil {
		return err
	}
	announced, err := p.Sources.Patch(ctx, p.Source, change)
	if err != nil {
		return fmt.Errorf("announce the related objects: %w", err)
	}
	p.Source = announced
	return nil
}

// announcements orders an entry's copies by original, and puts last those whose original has gone.
func (p *pass) announcements(entry *plan.Entry, found findings) (values []string, known bool) {
	uses := slices.DeleteFunc(slices.Clone(p.Record.Uses), func(use link.Use) bool {
		return use.Entry != entry.ID || use.Origin != entry.Origin || use.State != link.Active
	})
	rank := func(use link.Use) int {
		if slices.ContainsFunc(found.wanted, func(wanted wantedUse) bool { return sameObjects(wanted.Use, use) }) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(uses, func(a, b link.Use) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.Original.Namespace+"/"+a.Original.Name, b.Original.Namespace+"/"+b.Original.Name))
	})

	for _, use := range uses {
		copied, err := p.View.Get(copyOf(use), use.Copy.Namespace, use.Copy.Name)
		if err != nil {
			return nil, false
		}
		if p.isCopyOf(use, copied) {
			cache, _ := p.View.Cache(copyOf(use))
			typ := cache.Type()
			value, _ := json.Marshal(announcement{copied.Namespace, copied.Name, typ.GroupVersion().String(), typ.Kind}) // Strings always encode.
			values = append(values, string(value))
		}
	}
	return values, true
}
