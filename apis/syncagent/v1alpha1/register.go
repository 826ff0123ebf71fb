// Package v1alpha1 holds the PublishedResource and TenantCluster APIs. The group and the former's fields are those of
// kcp's api-syncagent, so existing definitions apply unchanged.
//
// +kubebuilder:object:generate=true
// +groupName=syncagent.kcp.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of this package's types.
var GroupVersion = schema.GroupVersion{Group: "syncagent.kcp.io", Version: "v1alpha1"}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &PublishedResource{}, &PublishedResourceList{},
		&TenantCluster{}, &TenantClusterList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
