package kcp

import (
	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/sdk/apis/core"
	corev1alpha1 "github.com/kcp-dev/sdk/apis/core/v1alpha1"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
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

// Grants reports whether the workspace that a view is of lets the agent see a
// resource. An endpoint hides what is not granted just as if it did not exist,
// so only the tenant's APIBinding can tell. If that is not visible, it says yes.
func (*Provider) Grants(v *view.View, resource schema.GroupResource) bool {
	found, _ := v.Select(bindings, "", labels.Everything())
	names := func(item gjson.Result) bool {
		return item.Get("group").Str == resource.Group && item.Get("resource").Str == resource.Resource
	}
	for _, binding := range found {
		for _, claim := range binding.Field("spec.permissionClaims").Array() {
			if names(claim) && claim.Get("state").Str == string(apisv1alpha1.ClaimAccepted) {
				return true
			}
		}
		for _, bound := range binding.Field("status.boundResources").Array() {
			if names(bound) {
				return true
			}
		}
	}
	return len(found) == 0
}
