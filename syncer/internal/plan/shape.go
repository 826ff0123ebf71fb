package plan

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// shapeOf joins what the service cluster stores with what tenants see.
func (p *Plan) shapeOf(service, tenant *props) *object.Shape {
	root := p.describe(service, tenant)
	maps.Copy(root.Fields, envelopeShapes)
	if status := root.Fields["status"]; status != nil {
		root.Fields["status"] = &object.Shape{Default: status.Default}
	}
	for path, keys := range p.offer.listKeys {
		if list := throughLists(root, object.ParseDotted(path)); list.Item() != nil {
			list.Keys = keys
		}
	}
	return root
}

var envelopeShapes = map[string]*object.Shape{"apiVersion": nil, "kind": nil, "metadata": nil}

// describe takes nil for the tenants' schema of a field that they do not have.
func (p *Plan) describe(service, tenant *props) *object.Shape {
	if service == nil {
		return nil
	}
	shape := &object.Shape{
		Fields: map[string]*object.Shape{}, Open: isOpen(*service) || p.offer.source.Spec.PreserveUnknownFields,
		Items: p.describe(itemOf(service), itemOf(tenant)), Keys: service.XListMapKeys,
		Values: p.describe(valuesOf(service), valuesOf(tenant)), Default: defaultOf(tenant),
	}
	if shape.Open && shape.Items != nil {
		shape.Items.Open = true
	}
	for name, property := range service.Properties {
		theirs := propertyOf(tenant, name)
		shape.Fields[name] = p.describe(&property, theirs)
		shape.Fields[name].Hidden = tenant != nil && theirs == nil && !isOpen(*tenant)
	}
	if service.XEmbeddedResource {
		maps.Copy(shape.Fields, envelopeShapes)
	}
	account := shape.Fields["serviceAccountName"]
	if p.BuiltIn && account != nil && shape.Fields["serviceAccount"] != nil {
		account.Twin = "serviceAccount"
	}
	for _, child := range append(slices.Collect(maps.Values(shape.Fields)), shape.Items, shape.Values) {
		shape.Defaults = shape.Defaults || child != nil && (child.Defaults || child.Default != nil)
	}
	fillDefaults(shape, shape.Default)
	return shape
}

// fillDefaults applies the defaults within a value, as a server does.
func fillDefaults(shape *object.Shape, value any) {
	if shape == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			fillDefaults(shape.Items, item)
		}
	case map[string]any:
		for key, child := range value {
			fillDefaults(shape.Field(key), child)
		}
		for name, field := range shape.Fields {
			if _, set := value[name]; !set && field != nil && field.Default != nil {
				value[name] = field.Default
			}
		}
	}
}

// throughLists follows a path as definitions have it.
func throughLists(shape *object.Shape, path object.Path) *object.Shape {
	for _, key := range path {
		for shape.Item() != nil {
			shape = shape.Items
		}
		shape = shape.Field(key)
	}
	return shape
}

// checkShape holds the parts of a definition that name fields against the synced version.
func (p *Plan) checkShape(at *field.Path, faults checker) {
	for _, path := range slices.Sorted(maps.Keys(p.offer.listKeys)) {
		where, keys := at.Child("synchronization", "listKeys").Key(path), p.offer.listKeys[path]
		list := throughLists(p.Shape, object.ParseDotted(path))
		lacks := func(key string) bool { return !list.Items.Takes(object.Path{key}) }
		switch {
		case len(keys) == 0:
			faults.Add(where, "name at least one field of the items")
		case list.Item() == nil:
			faults.misfit(where, "the kind's schema has no list at this path, which passes through lists without an index")
		case slices.ContainsFunc(keys, lacks):
			faults.misfit(where, "the items have no field %s", keys[slices.IndexFunc(keys, lacks)])
		}
	}
	for _, list := range hidingLists(p.Shape, nil, nil) {
		faults.Warn(at.Child("projection", "fields"), "%s has no keys, so a tenant's edit of it erases "+
			"what its items hold in hidden fields; name a key in synchronization.listKeys", list)
	}
}

// written returns the fields that the spec mutations write, without the indexes of lists.
func (p *Plan) written() (paths []object.Path) {
	for _, path := range p.Rules.spec.Written() {
		if path = slices.DeleteFunc(path, expr.IsIndex); len(path) > 0 {
			paths = append(paths, path)
		}
	}
	return paths
}

// hidingLists finds the lists without keys that have a hidden field within. list is the outermost such above the shape.
func hidingLists(shape *object.Shape, path, list object.Path) (found []string) {
	switch {
	case shape == nil:
		return nil
	case shape.Hidden && list != nil:
		return []string{list.String()}
	case shape.Hidden:
		return nil
	case shape.Items != nil && shape.Keys == nil && list == nil:
		list = path
	}
	found = hidingLists(shape.Items, path, list)
	for name, child := range shape.Fields {
		found = append(found, hidingLists(child, path.Child(name), list)...)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// Fit takes out of a payload what the service cluster would not store, so that it is not recorded as sent.
// It returns those fields, except for the ones that only a mutation makes, of which the plan warns.
func (p *Plan) Fit(payload map[string]any, source *object.Object) (lost []string) {
	content := sync.OnceValue(source.Content)
	for _, path := range p.Shape.Prune(payload) {
		_, theirs := path.Get(content())
		if theirs || !slices.ContainsFunc(p.written(), func(written object.Path) bool { return written.Within(path) }) {
			lost = append(lost, path.String())
		}
	}
	slices.Sort(lost)
	return slices.Compact(lost)
}
