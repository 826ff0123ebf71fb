package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ObjectReference is a field in which a tenant names another of their objects.
type ObjectReference struct {
	// Path is dotted, and passes through lists without an index. Under status, names are turned back.
	Path string `json:"path"`
	// Definition is the PublishedResource that offers the kind which is named.
	Definition string `json:"definition"`
}

// Quota limits what each tenant has of the definition's kind, across their namespaces.
type Quota struct {
	// Name is what tenants are told.
	Name string `json:"name"`
	// Max is a number, a quantity, or a CEL expression on tenant that yields one.
	Max intstr.IntOrString `json:"max"`
	// Amount is a CEL expression on self and tenant that yields what one object takes. The default is 1.
	Amount string `json:"amount,omitempty"`
}

// Feedback tells tenants more of what becomes of their objects.
type Feedback struct {
	// Condition is the type of a condition that is true while an object's latest generation is on its copy.
	Condition string `json:"condition,omitempty"`
	// Events relays the events of each copy to its source.
	Events *EventFeedback `json:"events,omitempty"`
	// AdmissionMessages passes on the words with which the service cluster refuses a copy.
	AdmissionMessages bool `json:"admissionMessages,omitempty"`
}

// EventFeedback selects events.
type EventFeedback struct {
	// Types are the types to relay. The default is Warning.
	// +kubebuilder:validation:items:Enum=Normal;Warning
	Types []string `json:"types,omitempty"`
}

// Namespaces applies to the namespaces that the agent has made for copies.
type Namespaces struct {
	// Seed lists objects that are created in each before its first copy. Their strings are templates.
	Seed []apiextensionsv1.JSON `json:"seed,omitempty"`
	// RemoveEmpty deletes each once it holds no copy, volume claim, pod or custom resource.
	RemoveEmpty bool `json:"removeEmpty,omitempty"`
}
