package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// An agreement says what becomes of an object that is written by one schema, and read by another.
type agreement struct {
	level level
	// field is the first one in which the schemas are that far apart.
	field string
}

type level int

const (
	same level = iota
	// fits means that the second schema only says more.
	fits
	// differs means that a field or a listed value is lost, or that a type or a default is another.
	differs
)

// agreementOf leaves out the status, which is not the tenant's to write.
func agreementOf(from, to object.CRDVersion) agreement {
	content := func(v object.CRDVersion) *props {
		root := *schemaOf(v)
		root.Properties = maps.Clone(root.Properties)
		for _, name := range append([]string{"status"}, envelope...) {
			delete(root.Properties, name)
		}
		return &root
	}
	found := agree("", content(from), content(to))
	found.field = cmp.Or(strings.TrimPrefix(found.field, "."), "the fields that it allows")
	return found
}

func agree(path string, from, to *props) (worst agreement) {
	switch {
	case from == nil && to == nil:
		return agreement{level: same}
	case from == nil:
		return agreement{fits, path}
	case to == nil, from.Type != to.Type, isOpen(*from) && !isOpen(*to), !object.Equal(defaultOf(from), defaultOf(to)):
		return agreement{differs, path}
	case from.Nullable && !to.Nullable, len(lostValues(*from, *to)) > 0:
		return agreement{differs, path}
	case isOpen(*to) && !isOpen(*from), len(to.Enum) > 0 && len(to.Enum) != len(from.Enum):
		worst = agreement{fits, path}
	}
	consider := func(found agreement) {
		if found.level > worst.level {
			worst = found
		}
	}
	names := slices.Concat(slices.Sorted(maps.Keys(from.Properties)), slices.Sorted(maps.Keys(to.Properties)))
	for i, name := range names {
		if _, seen := from.Properties[name]; i < len(from.Properties) || !seen {
			consider(agree(path+"."+name, propertyOf(from, name), propertyOf(to, name)))
		}
	}
	consider(agree(path+"[]", itemOf(from), itemOf(to)))
	consider(agree(path+".*", valuesOf(from), valuesOf(to)))
	return worst
}

// The parts of a schema. Each function takes nil, and returns nil for a part that is not there.

func propertyOf(schema *props, name string) *props {
	if schema == nil {
		return nil
	}
	if property, found := schema.Properties[name]; found {
		return &property
	}
	return nil
}

func itemOf(schema *props) *props {
	if schema == nil || schema.Items == nil {
		return nil
	}
	return schema.Items.Schema
}

func valuesOf(schema *props) *props {
	if schema == nil || schema.AdditionalProperties == nil {
		return nil
	}
	return cmp.Or(schema.AdditionalProperties.Schema, &props{})
}

func defaultOf(schema *props) (value any) {
	if schema != nil && schema.Default != nil {
		_ = utiljson.Unmarshal(schema.Default.Raw, &value) // A server has accepted it.
	}
	return value
}
