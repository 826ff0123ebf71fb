package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

var serviceNamespaces = view.Resource{Side: v1alpha1.SideService, GroupVersionResource: kube.Namespaces}

// labelNamespace sees to it that a copy's namespace exists with the definition's
// labels. A label that is there keeps its value, so that one tenant cannot
// change the policies of a namespace that others share.
func (p *pass) labelNamespace(ctx context.Context, name string) error {
	if name == "" || !p.Plan.Naming.LabelsNamespaces() {
		return nil
	}
	namespace, err := p.view.Get(serviceNamespaces, "", name)
	if err != nil {
		return err
	}
	var present map[string]string
	if namespace != nil {
		present = namespace.Labels()
	}
	missing, err := p.Plan.NamespaceLabels(p.source, p.workspace, present)
	if err != nil || len(missing) == 0 {
		return err
	}

	cache, _ := p.view.Cache(serviceNamespaces) // It has just been read from.
	label := func(content map[string]any) {
		for key, value := range missing {
			kube.Submap(content, "metadata", "labels")[key] = value
		}
	}
	if namespace == nil {
		content := kube.Dress(map[string]any{}, cache.Type().GroupVersionKind(), kube.Key{Name: name})
		label(content)
		_, err = cache.Create(ctx, kube.Key{}, content)
	} else if change, editErr := kube.EditMetadata(namespace, label); editErr != nil {
		err = editErr
	} else {
		_, err = cache.Patch(ctx, namespace, change)
	}
	if apierrors.IsAlreadyExists(err) {
		return copier.ErrStale
	}
	if err != nil {
		return fmt.Errorf("label the namespace %s: %w", name, err)
	}
	return nil
}
