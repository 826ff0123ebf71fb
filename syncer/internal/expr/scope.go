package expr

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/google/cel-go/common/ast"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Tenant is what rules know of a tenant, under the names that templates use. The path is empty if it is unknown.
type Tenant struct{ ClusterName, ClusterPath string }

// inCEL leaves an unknown path out, so that a rule fails and does not take all tenants for one.
func (t Tenant) inCEL() any {
	names := map[string]string{"name": t.ClusterName}
	if t.ClusterPath != "" {
		names["path"] = t.ClusterPath
	}
	return names
}

// Scope is what a mutation sees besides the object that it rewrites.
type Scope struct {
	Tenant Tenant
	// Other is the JSON of that object's counterpart, and Related that of a related object, by its entry.
	Other   string
	Related map[string]json.RawMessage
}

// objects decodes what a step reads, if it does. What a template does to them reaches no other step.
type objects struct {
	tenant               Tenant
	self, other, related func() (map[string]any, error)
}

type variables struct {
	tenant               Tenant
	self, other, related map[string]any
}

func (s Scope) around(document string) objects {
	later := func(text func() string) func() (map[string]any, error) {
		return sync.OnceValues(func() (map[string]any, error) { return object.Decode(text()) })
	}
	return objects{
		tenant:  s.Tenant,
		self:    later(func() string { return document }),
		other:   later(func() string { return cmp.Or(s.Other, "{}") }),
		related: later(func() string { return string(object.Encode(s.Related)) }),
	}
}

// evaluating takes nil for an expression that has not compiled, and so will not run.
func evaluating(e *expression) computation {
	if e == nil {
		return nil
	}
	return withObjects(e.evaluate, e.reads.Has)
}

func withObjects(
	compute func(context.Context, gjson.Result, variables) (any, error), reads func(variable string) bool,
) computation {
	return func(ctx context.Context, value gjson.Result, from objects) (_ any, err error) {
		v := variables{tenant: from.tenant}
		if reads("self") {
			v.self, err = from.self()
		}
		if reads("other") && err == nil {
			v.other, err = from.other()
		}
		if reads("related") && err == nil {
			v.related, err = from.related()
		}
		if err != nil {
			return nil, err
		}
		return compute(ctx, value, v)
	}
}

// A Reading is what a rule's text shows it to need of a [Scope].
type Reading struct {
	At *field.Path
	// Related are the entries that it names. AnyRelated is set if it reads some without naming one.
	Related    []string
	AnyRelated bool
	// TenantPath is set if it cannot do without the tenant's path.
	TenantPath bool
}

var (
	relatedEntry = regexp.MustCompile(
		`(?:(?:^|[^\w."'])related|(?:^|[^\w)])\.Related)(?:\.\??(\w+)|(?:\[\??| +)["']([^"']+)["'])`)
	relatedField      = regexp.MustCompile(`(^|[^\w)])\.Related\b`)
	tenantPath        = regexp.MustCompile(`(?:^|[^\w.])(?:tenant\.path|\.ClusterPath)\b`)
	tenantPathIfKnown = regexp.MustCompile(`has\(tenant\.path\)`)
)

// note takes the text of a rule, and whether that has the variable related.
func (r *Reading) note(text string, readsRelated bool) {
	r.TenantPath = r.TenantPath || tenantPath.MatchString(text) && !tenantPathIfKnown.MatchString(text)
	if !readsRelated {
		return
	}
	named := relatedEntry.FindAllStringSubmatch(text, -1)
	for _, match := range named {
		r.Related = append(r.Related, match[1]+match[2])
	}
	r.AnyRelated = r.AnyRelated || len(named) == 0
}

// Readings returns that of each step.
func (m Mutation) Readings() (readings []Reading) {
	for _, s := range m {
		readings = append(readings, s.reading)
	}
	return readings
}

// hasLoopOver reports whether a loop's variable has a name, which then need not mean ours.
func hasLoopOver(checked *ast.AST, variable string) bool {
	loops := ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.ComprehensionKind))
	return slices.ContainsFunc(loops, func(loop ast.NavigableExpr) bool {
		return loop.AsComprehension().IterVar() == variable
	})
}

func checkTenantFields(checked *ast.AST) error {
	for _, node := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.SelectKind)) {
		selected := node.AsSelect()
		typ := checked.GetType(selected.Operand().ID()) // A loop's variable can have the same name.
		isTenant := selected.Operand().AsIdent() == "tenant" && typ.IsExactType(tenantType)
		if name := selected.FieldName(); isTenant && name != "name" && name != "path" {
			return fmt.Errorf("tenant has only name and path, not %s", name)
		}
	}
	return nil
}
