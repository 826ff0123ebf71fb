package primary

import (
	"cmp"
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// placeByReferences moves a new copy to the namespace of what it names, where the operator will look for that.
func (p *pass) placeByReferences(ctx context.Context, named object.Key) (object.Key, error) {
	compiled := p.syncer.Plan
	if len(compiled.References) == 0 || named.Namespace == "" {
		return named, nil
	}
	target := plan.Target{Tenant: p.names, Type: compiled.Service, Key: named}
	payload, _, err := compiled.Rules.Payload(ctx, p.conformed(), target)
	if err != nil {
		return named, err
	}
	home, err := p.inputs(nil, named).Resolver().Home(payload)
	named.Namespace = cmp.Or(home, named.Namespace)
	return named, err
}

// referents implements [reference.Copies].
type referents struct{ view *view.View }

func (r referents) Standing(kind object.Type, landmark string) ([]*object.Object, error) {
	return r.view.Standing(object.ServiceSide.Resource(kind.GroupVersionResource), landmark)
}

func (r referents) Get(kind object.Type, at record.Place) (*object.Object, error) {
	return r.view.Get(object.ServiceSide.Resource(kind.GroupVersionResource), at.Namespace, at.Name)
}
