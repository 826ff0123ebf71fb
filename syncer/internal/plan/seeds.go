package plan

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Namespaces says what is done with those that the agent has made.
type Namespaces struct {
	Seeds []Seed
	// Digest changes when a seed is added or renamed, and not when its content changes.
	Digest      string
	RemoveEmpty bool
}

// Tended reports whether there is anything to do.
func (n Namespaces) Tended() bool { return len(n.Seeds) > 0 || n.RemoveEmpty }

// A Seed is an object that each namespace starts with.
type Seed struct {
	At   *field.Path
	Kind schema.GroupVersionKind

	content map[string]any
	// templates is by their texts.
	templates map[string]*expr.Template
}

func compileNamespaces(given *v1alpha1.Namespaces, at *field.Path, faults *expr.Faults) Namespaces {
	spec := ptr.Deref(given, v1alpha1.Namespaces{})
	compiled, names := Namespaces{RemoveEmpty: spec.RemoveEmpty}, []string{}
	for i, raw := range spec.Seed {
		content, err := object.Decode(string(raw.Raw))
		manifest := unstructured.Unstructured{Object: content}
		seed := Seed{at.Child("seed").Index(i), manifest.GroupVersionKind(), content, map[string]*expr.Template{}}
		switch {
		case err != nil || seed.Kind.Version == "" || seed.Kind.Kind == "" || manifest.GetName() == "":
			faults.Add(seed.At, "a seed is an object with apiVersion, kind and metadata.name")
		case manifest.GetNamespace() != "":
			faults.Add(seed.At.Child("metadata", "namespace"), "leave it out, since a seed goes into each namespace")
		case seed.Kind.GroupKind() == schema.GroupKind{Kind: "Secret"}:
			faults.Add(seed.At.Child("kind"), "a Secret would stand in the definition and its status for all to read")
		}
		_, _ = mapStrings(content, func(text string) (string, error) {
			if strings.Contains(text, "{{") {
				seed.templates[text], err = expr.CompileTemplate(text, expr.MissingFails, "ClusterName", "ClusterPath", "Namespace")
				faults.Check(seed.At, err)
			}
			return text, nil
		})
		compiled.Seeds, names = append(compiled.Seeds, seed), append(names, seed.Kind.Kind, manifest.GetName())
	}
	compiled.Digest = object.Digest(names)
	return compiled
}

// Render returns the seed for one of a tenant's namespaces.
func (s Seed) Render(ctx context.Context, tenant TenantNames, namespace string) (map[string]any, error) {
	content := runtime.DeepCopyJSON(s.content)
	_, err := mapStrings(content, func(text string) (string, error) {
		if s.templates[text] == nil {
			return text, nil
		}
		return s.templates[text].Render(ctx, struct {
			TenantNames
			Namespace string
		}{tenant, namespace})
	})
	if err != nil {
		return nil, &failure.Rule{Rule: s.At.String(), Err: err}
	}
	object.Path{"metadata", "namespace"}.Set(content, namespace)
	return content, nil
}

// mapStrings replaces each string within a value, in place.
func mapStrings(value any, replace func(string) (string, error)) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return replace(value)
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = mapStrings(value[i], replace)
		}
	case map[string]any:
		for key, child := range value {
			if value[key], err = mapStrings(child, replace); err != nil {
				break
			}
		}
	}
	return value, err
}
