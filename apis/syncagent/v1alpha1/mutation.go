package v1alpha1

// Mutation lists steps that run in order, each on the result of the last.
type Mutation struct {
	// Spec steps rewrite an object before it is copied.
	Spec []MutationStep `json:"spec,omitempty"`
	// Status steps rewrite a status before it is carried over. Their paths start with "status".
	Status []MutationStep `json:"status,omitempty"`
}

// MutationStep is one change. Of delete, regex, template and cel, the first that is set applies.
type MutationStep struct {
	// When is a CEL condition on what an expression sees. The step is skipped unless it is true.
	When string `json:"when,omitempty"`

	Delete   *DeleteMutation   `json:"delete,omitempty"`
	Regex    *RegexMutation    `json:"regex,omitempty"`
	Template *TemplateMutation `json:"template,omitempty"`
	CEL      *CELMutation      `json:"cel,omitempty"`
}

// DeleteMutation removes a field.
type DeleteMutation struct {
	// Path is dotted, as in spec.items.0.name.
	Path string `json:"path"`
}

// RegexMutation replaces every match in a field, read as a string.
type RegexMutation struct {
	// Path is dotted, as in spec.items.0.name.
	Path string `json:"path"`
	// Pattern is a Go regular expression. If it is empty, the replacement is taken literally.
	Pattern string `json:"pattern,omitempty"`
	// Replacement may name groups, as in ${1}.
	Replacement string `json:"replacement,omitempty"`
}

// TemplateMutation sets a field to the output of a Go template.
type TemplateMutation struct {
	// Path is dotted, as in spec.items.0.name.
	Path string `json:"path"`
	// Template sees .Value, .LocalObject (the object being mutated), .RemoteObject (its counterpart),
	// .ClusterName and .ClusterPath. In a status step it also sees .Related.
	Template string `json:"template"`
}

// CELMutation sets a field to the value of a CEL expression.
type CELMutation struct {
	// Path is dotted, as in spec.items.0.name.
	Path string `json:"path"`
	// Expression sees value, self (the object being mutated), other (its counterpart) and tenant.
	// In a status step it also sees related.
	Expression string `json:"expression"`
}
