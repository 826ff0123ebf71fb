package primary

import (
	"cmp"
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/reference"
)

// resolver takes where the copy is, or will be.
func (p *pass) resolver(at object.Key) reference.Resolver {
	return reference.Resolver{
		References: p.syncer.Plan.References, Keeper: p.syncer.Keeper, Copies: referents{p.scope.View},
		Source: p.facts.Source.Key, Copy: at, Earlier: p.facts.Record.References,
	}
}

// resolve rewrites the names in a payload, and returns what to record of that.
func (p *pass) resolve(payload map[string]any, target plan.Target) ([]record.Renaming, error) {
	resolver, rec := p.resolver(target.Key), p.facts.Record
	if len(resolver.References) > 0 && target.Copy != nil && rec.References == nil && p.facts.Unedited() {
		resolver.Earlier = resolver.Recall(payload, target.Copy.Content())
	}
	return resolver.Down(payload)
}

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
	home, err := p.resolver(named).Home(payload)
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
