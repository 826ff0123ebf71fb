package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// TenantNames is what every template knows of the tenant.
type TenantNames = expr.Tenant

// Naming places new copies.
type Naming struct {
	name, namespace namingRule
	labels          map[string]namingRule
}

// LabelsNamespaces reports whether there are namespace labels.
func (n Naming) LabelsNamespaces() bool { return len(n.labels) > 0 }

// FixedNamespace returns the namespace of all new copies, or "" if it depends on their source.
func (n Naming) FixedNamespace() string {
	if strings.ContainsAny(n.namespace.pattern, "{$") {
		return ""
	}
	return n.namespace.pattern
}

type namingRule struct {
	rule     string
	pattern  string
	template *expr.Template
	check    func(result string) error
}

func compileNaming(naming v1alpha1.Naming, at *field.Path, faults *expr.Faults) Naming {
	labels := map[string]namingRule{}
	for _, key := range slices.Sorted(maps.Keys(naming.NamespaceLabels)) {
		at := at.Child("namespaceLabels").Key(key)
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			faults.Add(at, "this cannot be a label's key: %s", problems[0])
		}
		labels[key] = compileNamingRule(naming.NamespaceLabels[key], checkLabelValue, at, faults)
	}
	return Naming{
		labels:    labels,
		name:      compileNamingRule(naming.Name, checkName, at.Child("name"), faults),
		namespace: compileNamingRule(naming.Namespace, checkNamespace, at.Child("namespace"), faults),
	}
}

func compileNamingRule(pattern string, check func(string) error, at *field.Path, faults *expr.Faults) namingRule {
	rule := namingRule{rule: at.String(), pattern: pattern, check: check}
	if strings.Contains(pattern, "{{") {
		var err error
		rule.template, err = expr.CompileTemplate(pattern, expr.MissingFails, "Object", "ClusterName", "ClusterPath")
		faults.Check(at, err)
		return rule
	}
	switch sample := substitute(pattern, object.Key{Tenant: "c", Namespace: "n", Name: "n"}); {
	case strings.Contains(sample, "$"):
		faults.Add(at,
			"the variables are $remoteClusterName, $remoteNamespace, $remoteName, $remoteNamespaceHash and $remoteNameHash")
	case pattern != "":
		faults.Check(at, check(sample))
	}
	return rule
}

func substitute(pattern string, source object.Key) string {
	return strings.NewReplacer( // Longest first, as some are prefixes of others.
		"$remoteNamespaceHash", expr.ShortSHA1(source.Namespace),
		"$remoteClusterName", source.Tenant,
		"$remoteNamespace", source.Namespace,
		"$remoteNameHash", expr.ShortSHA1(source.Name),
		"$remoteName", source.Name,
	).Replace(pattern)
}

// Place returns where the copy of a source goes. Templates see the source after
// the spec mutations, for which the copy still has the source's own name.
func (p *Plan) Place(ctx context.Context, source *object.Object, tenant TenantNames) (key object.Key, err error) {
	render := p.renderer(ctx, source, tenant)
	// For a cluster-scoped source the tenant stands in for the namespace, which keeps tenants apart.
	defaultName := expr.ShortSHA3(cmp.Or(source.Namespace, source.Tenant)) + "-" + expr.ShortSHA3(source.Name)
	key.Name, err = render(p.Naming.name, defaultName)
	if err == nil && p.Service.Namespaced {
		key.Namespace, err = render(p.Naming.namespace, source.Tenant)
	}
	return key, p.Rules.Withhold(err)
}

// PlaceByName is [Plan.Place] for a source of which only the key is known.
func (p *Plan) PlaceByName(ctx context.Context, key object.Key, tenant TenantNames) (object.Key, error) {
	source, err := object.Parse(string(object.Encode(object.Named(map[string]any{}, p.Tenant.GroupVersionKind(), key))))
	if err != nil {
		return object.Key{}, err
	}
	unmutated := *p
	unmutated.Rules.spec, source.Tenant = nil, key.Tenant
	return unmutated.Place(ctx, source, tenant)
}

// NamespaceLabels returns those of the labels for a source's namespace that are not present.
func (p *Plan) NamespaceLabels(
	ctx context.Context, source *object.Object, tenant TenantNames, present labels.Set,
) (labels.Set, error) {
	missing, render := labels.Set{}, p.renderer(ctx, source, tenant)
	for _, key := range slices.Sorted(maps.Keys(p.Naming.labels)) {
		if present.Has(key) {
			continue
		}
		value, err := render(p.Naming.labels[key], "")
		if err != nil {
			return nil, p.Rules.Withhold(err)
		}
		missing[key] = value
	}
	return missing, nil
}

// renderer returns a function that runs naming rules on a source, and mutates it at most once.
func (p *Plan) renderer(
	ctx context.Context, source *object.Object, tenant TenantNames,
) func(r namingRule, fallback string) (string, error) {
	mutate := sync.OnceValues(func() (string, error) {
		return p.Rules.mutate(ctx, source, Target{Tenant: tenant, Type: p.Service, Key: source.Key})
	})
	return func(r namingRule, fallback string) (name string, err error) {
		switch {
		case r.pattern == "":
			name = fallback
		case r.template == nil:
			name = substitute(r.pattern, source.Key)
		default:
			mutated, mutateErr := mutate()
			content, decodeErr := object.Decode(mutated)
			if err := cmp.Or(mutateErr, decodeErr); err != nil {
				return "", err
			}
			name, err = r.template.Render(ctx, struct {
				TenantNames
				Object map[string]any
			}{tenant, content})
		}
		if err := cmp.Or(err, r.check(name)); err != nil {
			return "", &failure.Rule{Rule: r.rule, Err: err}
		}
		return name, nil
	}
}

// checkName refuses what no kind accepts. The API server applies the kind's own rules.
func checkName(name string) error {
	switch problems := content.IsPathSegmentName(name); {
	case name == "":
		return errors.New("it yields an empty name")
	case len(name) > validation.DNS1123SubdomainMaxLength:
		return fmt.Errorf("it yields a name of more than %d characters", validation.DNS1123SubdomainMaxLength)
	case strings.Contains(name, "<no value>"), strings.Contains(name, "<nil>"):
		return failure.ErrMissingKey
	case len(problems) > 0:
		return fmt.Errorf("it yields %q, and a name %s", name, problems[0])
	}
	return nil
}

func checkLabelValue(value string) error {
	if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
		return fmt.Errorf("it yields %q, which cannot be a label's value: %s", value, problems[0])
	}
	return nil
}

func checkNamespace(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("it yields %q, which cannot name a namespace: %s", name, problems[0])
	}
	return nil
}
