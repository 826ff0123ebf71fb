package kcp

import (
	"errors"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/sdk/apis/core"
	corev1alpha1 "github.com/kcp-dev/sdk/apis/core/v1alpha1"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

var (
	logicalClusters = view.Resource{Side: v1alpha1.SideKCP, GroupVersionResource: corev1alpha1.SchemeGroupVersion.WithResource("logicalclusters")}
	bindings        = view.Resource{Side: v1alpha1.SideKCP, GroupVersionResource: apisv1alpha1.SchemeGroupVersion.WithResource("apibindings")}
)

// Path returns the path of the workspace that a view is of.
func (*Provider) Path(v *view.View) (string, error) {
	cluster, err := v.Get(logicalClusters, "", corev1alpha1.LogicalClusterName)
	if err != nil {
		return "", err
	}
	if cluster == nil {
		return "", copier.NotGranted(logicalClusters.GroupResource())
	}
	return cluster.Annotation(core.LogicalClusterPathAnnotationKey), nil
}

// Granted fails unless the workspace that a view is of lets the agent see a
// resource. An endpoint hides what is not granted just as if it did not exist,
// so only the tenant's APIBinding can tell. Where that is not served, it passes.
func (*Provider) Granted(v *view.View, resource schema.GroupResource) error {
	found, err := v.Select(bindings, "", labels.Everything())
	if errors.Is(err, kube.ErrFilling) {
		return err
	}
	if len(found) == 0 {
		return nil
	}
	lists := func(binding *kube.Object, path string) bool {
		return slices.ContainsFunc(binding.Field(path).Array(), func(item gjson.Result) bool {
			return item.Get("group").Str == resource.Group && item.Get("resource").Str == resource.Resource
		})
	}
	err = copier.NotGranted(resource)
	for _, binding := range found {
		accepted := lists(binding, `spec.permissionClaims.#(state=="Accepted")#`)
		if lists(binding, "status.boundResources") || accepted && lists(binding, "status.appliedPermissionClaims") {
			return nil
		}
		if accepted { // kcp is about to apply it, so this is worth no warning yet.
			err = fmt.Errorf("%w: %w", copier.ErrStale, copier.NotGranted(resource))
		}
	}
	return err
}
