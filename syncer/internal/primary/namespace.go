package primary

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// prepareNamespace sees to it that a copy's namespace exists with the definition's labels and seeds.
func (p *pass) prepareNamespace(ctx context.Context, name string) error {
	compiled := p.syncer.Plan
	if name == "" || !compiled.Naming.LabelsNamespaces() && !compiled.Namespaces.Tended() {
		return nil
	}
	namespaces := object.ServiceSide.Resource(object.Namespaces)
	cache, err := p.scope.View.Cache(namespaces)
	if err != nil {
		return err
	}
	namespace, err := p.labelNamespace(ctx, cache, p.scope.View.Await(namespaces, "", name))
	if err != nil {
		return err
	}
	tended := record.Annotate(record.TendedAnnotation(p.syncer.Keeper.Resource), compiled.Namespaces.Digest)
	if !compiled.Namespaces.Tended() || namespace.Label(record.CreatedByLabel) == "" || tended.AreOn(namespace) {
		return nil
	}
	if err := p.seed(ctx, name); err != nil {
		return err
	}
	tenant := cmp.Or(namespace.Annotation(record.CreatedForAnnotation), p.facts.Source.Tenant)
	tended.Annotations[record.CreatedForAnnotation] = tenant
	_, err = cache.Patch(ctx, namespace, namespace.EditMetadata(tended.Apply).Narrowly()) // Only now, in case of a crash.
	return failure.Wrap(err, "mark the namespace %s", name)
}

// labelNamespace makes it if need be. A label that is there keeps its value,
// so that one tenant cannot change the policies of a namespace that others share.
func (p *pass) labelNamespace(ctx context.Context, cache *apiserver.Cache, key object.Key) (*object.Object, error) {
	var present labels.Set
	namespace := cache.Get(key)
	if namespace != nil {
		present = namespace.Labels()
	}
	missing, err := p.syncer.Plan.NamespaceLabels(ctx, p.conformed(), p.names, present)
	if err != nil || namespace != nil && len(missing) == 0 {
		return namespace, err
	}
	if err := p.checkSchema(ctx, p.facts.Copy); err != nil {
		return nil, err
	}

	label := func(content map[string]any) {
		for key, value := range missing {
			object.Labels.MakeMap(content)[key] = value
		}
	}
	if namespace == nil {
		content := object.Named(map[string]any{}, corev1.SchemeGroupVersion.WithKind("Namespace"), key)
		missing[record.CreatedByLabel] = p.syncer.Keeper.Agent
		label(content)
		namespace, err = cache.Create(ctx, object.Key{}, content)
	} else {
		namespace, err = cache.Patch(ctx, namespace, namespace.EditMetadata(label))
	}
	if apierrors.IsAlreadyExists(err) {
		return nil, failure.ErrStale
	}
	return namespace, failure.Wrap(err, "label the namespace %s", key.Name)
}

// seed leaves an object that exists as it is, so that the provider can adjust one tenant's by hand.
func (p *pass) seed(ctx context.Context, namespace string) error {
	made := record.Marks{Labels: map[string]string{record.CreatedByLabel: p.syncer.Keeper.Agent}}
	for i, seed := range p.syncer.Plan.Namespaces.Seeds {
		content, err := seed.Render(ctx, p.names, namespace)
		if err != nil {
			return err
		}
		made.Apply(content)
		_, err = p.syncer.copies.Server.Create(
			apiserver.Strictly(ctx), p.syncer.Seeds[i], object.Key{Namespace: namespace}, content)
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return &failure.Providers{Err: failure.Wrap(err, "%s: seed the namespace %s", seed.At, namespace)}
		}
	}
	return nil
}

// keepNamespace spares that of a source whose copy is still to be made from being removed.
func (p *pass) keepNamespace(source object.Key) {
	wanted := ""
	if f := &p.facts; f.Copy == nil {
		wanted = f.Place.Namespace
	}
	_ = p.syncer.Namespaces.Want(source, wanted) // Only a creation has to heed a refusal.
}
