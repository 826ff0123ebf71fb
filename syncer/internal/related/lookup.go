package related

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// LookUp returns the JSON of what the status mutations read, by entry, and a text that changes when any of it does.
// That is each entry's first object in the service cluster, unless it was made for another tenant.
func (p *Pass) LookUp(ctx context.Context) (found map[string]json.RawMessage, version string, _ error) {
	found = map[string]json.RawMessage{}
	for _, entry := range p.syncer.Plan.Lookups {
		obj, err := p.firstOf(ctx, entry)
		if obj != nil && err == nil {
			obj, err = p.whole(ctx, object.ServiceSide.Resource(entry.On(object.ServiceSide)), obj)
		}
		if err != nil {
			return nil, "", &failure.Entry{Entry: entry.ID, Err: err}
		} else if obj != nil {
			found[entry.ID], version = json.RawMessage(obj.JSON), version+"/"+obj.Version
		}
	}
	return found, version, nil
}

func (p *Pass) firstOf(ctx context.Context, entry *plan.Entry) (*object.Object, error) {
	places, err := p.placesOf(ctx, entry)
	slices.SortFunc(places, func(a, b record.Place) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, at := range places {
		obj, err := p.scope.View.Get(object.ServiceSide.Resource(entry.On(object.ServiceSide)), at.Namespace, at.Name)
		if err != nil {
			return nil, err
		}
		if obj == nil {
			continue
		}
		// What a tenant supplies is theirs only once it has been copied. Until then its name may be anyone's.
		if owner := record.TenantOf(obj); owner == p.scope.Name || owner == "" && entry.Origin == object.ServiceSide {
			return obj, nil
		}
	}
	return nil, err
}

func (p *Pass) placesOf(ctx context.Context, entry *plan.Entry) (places []record.Place, _ error) {
	if entry.Origin == object.TenantSide {
		for _, use := range p.Primary.Record.Uses {
			if use.Entry == entry.ID && use.State == record.Active && !use.IsHeader() {
				places = append(places, record.Place{Namespace: use.Copy.Namespace, Name: use.Copy.Name})
			}
		}
		return places, nil
	}
	from, err := p.scope.View.Cache(entry.From())
	if err != nil {
		return nil, err
	}
	namespaces := []plan.Pair{{Original: p.Primary.Copy.Namespace}}
	switch {
	case !from.Type().Namespaced:
		namespaces = []plan.Pair{{}}
	case entry.Namespaces != nil:
		find := p.finder(entry.Origin.Resource(object.Namespaces), "")
		namespaces, err = entry.Namespaces.Locate(ctx, p.Primary.Primaries, find)
	}
	for _, within := range namespaces {
		names, namesErr := entry.Names.Originals(ctx, p.Primary.Primaries, p.finder(entry.From(), within.Original))
		for _, name := range names {
			places = append(places, record.Place{Namespace: within.Original, Name: name})
		}
		err = cmp.Or(err, namesErr)
	}
	return places, err
}

func (p *Pass) finder(resource object.Resource, namespace string) plan.Finder {
	return func(selector labels.Selector) ([]*object.Object, error) {
		return p.scope.View.Select(resource, namespace, selector)
	}
}
