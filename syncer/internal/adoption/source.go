package adoption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A Proposal is a source that is yet to be created.
type Proposal struct {
	Content map[string]any
	// Expected is the same as its server is expected to store it.
	Expected *object.Object
	// Guessed are the fields of tenants' own that were given the value which best explains the object.
	Guessed []object.Path
}

// Propose makes a source of what tenants can see of the object. patch is a JSON merge patch, or nil.
func (a Adoption) Propose(ctx context.Context, patch []byte) (p Proposal, err error) {
	compiled := a.Rules.Plan
	content, err := a.ordered()
	if err != nil {
		return p, err
	}
	if patch != nil {
		if content, err = a.patched(content, patch); err != nil {
			return p, err
		}
	}
	p.Guessed = a.guess(ctx, content)
	p.Expected = a.expect(content)
	if err := a.Rules.Published.Check(ctx, p.Expected, nil); err != nil {
		if compiled.Rules.Mode == record.Follow {
			err = failure.Redact(err)
		}
		return p, fmt.Errorf("tenants' schema would refuse its source, so give a patch for that: %w", err)
	}
	p.Content = object.Named(a.copiedOf(p.Expected), compiled.Tenant.GroupVersionKind(), a.To)
	object.Path{"metadata", "finalizers"}.Set(p.Content, []any{record.Finalizer})
	return p, nil
}

func (a Adoption) copiedOf(obj *object.Object) map[string]any {
	return a.Rules.Plan.Rules.Reserved.Payload(obj.Content())
}

// ordered keeps, of a former copy, only what its source had sent. Of any other object it keeps no metadata.
func (a Adoption) ordered() (map[string]any, error) {
	compiled, in := a.Rules.Plan, a.Rules.For(a.expect(nil), a.Object, a.Tenant)
	content := a.copiedOf(a.Object)
	if len(in.Record.Fields) > 0 {
		content = merge.Rewind(content, nil, in.Record.Fields)
	} else {
		delete(content, "metadata")
	}
	if err := in.Resolver().Back(content); err != nil {
		return nil, err
	}
	compiled.KeepOrderable(content)

	present, wanted := a.Object.Labels(), object.Labels.MakeMap(content)
	requirements, _ := compiled.ResourceFilter.Requirements()
	for _, r := range requirements {
		switch values := r.ValuesUnsorted(); {
		case r.Matches(labels.Set{}), wanted[r.Key()] != nil:
		case r.Matches(present):
			wanted[r.Key()] = present[r.Key()]
		case len(values) == 1:
			wanted[r.Key()] = values[0]
		}
	}
	return content, nil
}

func (a Adoption) patched(content map[string]any, patch []byte) (map[string]any, error) {
	given, err := object.Decode(string(patch))
	if err != nil {
		return nil, errors.New("the patch must be a map, such as {spec: {tier: large}}")
	}
	for _, operation := range object.Diff(given, a.copiedOf(a.expect(given))).Operations {
		path := object.ParsePointer(operation.Path)
		if value, _ := path.Get(given); operation.Op == "remove" && value != nil {
			return nil, fmt.Errorf("the patch sets %s, which is no field of tenants' objects that it can set", path)
		}
	}
	merged, err := jsonpatch.MergePatch(object.Encode(content), patch)
	if err != nil {
		return nil, err
	}
	return object.Decode(string(merged))
}

// expect prunes and defaults some content as the tenant's server would.
func (a Adoption) expect(content map[string]any) *object.Object {
	content = object.Named(content, a.Rules.Plan.Tenant.GroupVersionKind(), a.To)
	maps.Copy(object.Path{"metadata"}.Map(content), map[string]any{ // Rules may read them.
		"uid": "00000000-0000-0000-0000-000000000000", "generation": 1,
		"creationTimestamp": a.Object.Field("metadata.creationTimestamp").Str,
	})
	source, err := object.Parse(string(object.Encode(content)))
	if err != nil {
		panic(err) // It has metadata.
	}
	source.Tenant = a.To.Tenant
	return a.Rules.Published.Conform(source, nil)
}

// guess fills in the choices that the content leaves open, since no copy has them.
// A value is taken if the rules make more of the object from it than from any other.
func (a Adoption) guess(ctx context.Context, content map[string]any) (guessed []object.Path) {
	choices := slices.DeleteFunc(a.Rules.Plan.Choices(), func(c plan.Choice) bool {
		_, given := c.Path.Get(content)
		return given
	})
	for _, c := range choices {
		if c.Required { // The rules may not run without it.
			c.Path.Set(content, c.Values[0])
		}
	}
	var undecided []object.Path
	for _, c := range choices {
		scores := make([]int, len(c.Values))
		for i, value := range c.Values {
			trial := object.CopyMaps(content)
			c.Path.Set(trial, value)
			scores[i] = a.agreement(ctx, trial)
		}
		best := slices.Index(scores, slices.Max(scores))
		switch unique := !slices.Contains(scores[best+1:], scores[best]); {
		case unique && (c.Required || scores[best] > a.agreement(ctx, content)):
			c.Path.Set(content, c.Values[best])
			guessed = append(guessed, c.Path)
		case c.Required:
			undecided = append(undecided, c.Path)
		}
	}
	for _, path := range undecided {
		path.Remove(content)
	}
	return guessed
}

// agreement counts the fields that the rules would send as the object has them, less those that they would not.
func (a Adoption) agreement(ctx context.Context, content map[string]any) int {
	link, err := a.link(ctx, a.expect(content), nil)
	if err != nil {
		return math.MinInt
	}
	return len(link.Record.Fields) - 2*len(link.Record.Adopted)
}
