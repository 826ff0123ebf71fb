// +groupName=mirror.example.com
// +versionName=v1
// +kubebuilder:object:generate=true

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Mirror keeps copies of labelled objects in other namespaces.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Kind,type=string,JSONPath=.spec.kind
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type Mirror struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   MirrorSpec   `json:"spec"`
	Status MirrorStatus `json:"status,omitempty"`
}

// MirrorSpec says what is copied, and where to.
// +kubebuilder:validation:XValidation:rule="self.apiVersion == oldSelf.apiVersion && self.kind == oldSelf.kind",message="apiVersion and kind cannot change, since the copies would be left behind"
// +kubebuilder:validation:XValidation:rule="!(self.from in self.to)",message="to must not contain from"
type MirrorSpec struct {
	// APIVersion is that of the objects, such as v1.
	// +kubebuilder:validation:Pattern=`^([a-z0-9.-]+/)?[a-z0-9]+$`
	APIVersion string `json:"apiVersion"`
	// Kind is any namespaced kind, such as ConfigMap.
	// +kubebuilder:validation:Pattern=`^[A-Z][A-Za-z0-9]*$`
	Kind string `json:"kind"`
	// Label picks the originals. It is a label selector, such as shared=true.
	// +kubebuilder:validation:Pattern=`\S`
	Label string `json:"label"`
	// From is the namespace of the originals.
	// +kubebuilder:validation:Pattern=`^[a-z0-9-]{1,63}$`
	From string `json:"from"`
	// To lists the namespaces that get copies.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9-]{1,63}$`
	To []string `json:"to"`
	// Suspend leaves the copies as they are until it is unset.
	Suspend bool `json:"suspend,omitempty"`
}

// MirrorStatus says whether the mirror's controller runs.
type MirrorStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MirrorList is a list of mirrors.
// +kubebuilder:object:root=true
type MirrorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Mirror `json:"items"`
}

func newScheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "mirror.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Mirror{}, &MirrorList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}

// object returns an empty object of the mirrored kind.
func (m *Mirror) object() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": m.Spec.APIVersion, "kind": m.Spec.Kind}}
}

// list returns an empty list of the mirrored kind.
func (m *Mirror) list() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(m.Spec.APIVersion)
	list.SetKind(m.Spec.Kind + "List")
	return list
}
