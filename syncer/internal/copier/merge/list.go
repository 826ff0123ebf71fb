package merge

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// An item is a member of a list with keys.
type item struct {
	// id is a digest of the keys' values. It is empty for an item that lacks one, or repeats another's.
	id    string
	value any
}

func (i item) fields() map[string]any {
	fields, _ := i.value.(map[string]any)
	return fields
}

// itemsOf returns nothing for a value that is not a list.
func itemsOf(list any, keys []string) []item {
	members, _ := list.([]any)
	items, seen := make([]item, len(members)), make(map[string]bool, len(members))
	for i, member := range members {
		items[i].value = member
		values := make([]any, len(keys))
		for k, key := range keys {
			values[k] = items[i].fields()[key]
		}
		if id := object.Digest(values); !slices.Contains(values, nil) && !seen[id] {
			items[i].id, seen[id] = id, true
		}
	}
	return items
}

func byID(items []item) map[string]map[string]any {
	found := make(map[string]map[string]any, len(items))
	for _, i := range items {
		if i.id != "" {
			found[i.id] = i.fields()
		}
	}
	return found
}

// keyedItems returns the items of a desired list, if its keys tell all of them apart.
func (m Merger) keyedItems(path object.Path, value any) (items []item, keyed bool) {
	shape := m.Shape.At(path)
	if _, isList := value.([]any); !isList || shape == nil || shape.Keys == nil || m.Mode == record.Follow {
		return nil, false
	}
	items = itemsOf(value, shape.Keys)
	return items, !slices.ContainsFunc(items, func(i item) bool { return i.id == "" })
}

func note(sent *record.Sent, pointer string, list record.List) {
	if sent.Lists == nil {
		sent.Lists = map[string]record.List{}
	}
	sent.Lists[pointer] = list
}

// mergeItems merges each desired item into its namesake, and takes away those that have left the source.
func (f field) mergeItems(desired []item, next *record.Sent) error {
	list := record.List{Keys: f.Shape.At(f.path).Keys, Items: make(map[string]record.Sent, len(desired))}
	stored, _ := f.path.Get(f.content)
	present := itemsOf(runtime.DeepCopyJSONValue(stored), list.Keys) // The content may share its lists.
	sent, err := f.sentItems(desired, present)
	if err != nil {
		return err
	}
	merged := byID(present)
	for _, wanted := range desired {
		content, exists := merged[wanted.id]
		if !exists {
			content = map[string]any{}
		}
		list.Items[wanted.id], err = f.within(f.path).Apply(content, wanted.fields(), sent[wanted.id])
		if err != nil {
			return err
		}
		if !exists && len(content) > 0 { // It is new, or has to come back.
			merged[wanted.id] = runtime.DeepCopyJSON(wanted.fields())
		}
	}
	note(next, f.pointer, list)

	withdrawn := func(i item) bool {
		_, wasSent := sent[i.id]
		_, stays := list.Items[i.id]
		return wasSent && !stays
	}
	arranged := arrange(desired, slices.DeleteFunc(present, withdrawn), merged, !f.unchanged)
	if len(arranged) > 0 || !f.unchanged || f.Mode == record.Correct && len(desired) == 0 && !f.accepted() {
		f.path.Set(f.content, arranged)
	}
	return nil
}

// sentItems returns what was sent of each item, as far as the record can tell.
func (f field) sentItems(desired, present []item) (items map[string]record.Sent, err error) {
	list, keys := f.sent.Lists[f.pointer], f.Shape.At(f.path).Keys
	if _, wasSent := f.sent.Fields[f.pointer]; !wasSent || slices.Equal(list.Keys, keys) {
		return list.Items, nil
	}
	// There is only a digest of the whole list. If that has changed, all that tenants could have sent counts as sent.
	known := desired
	if !f.unchanged {
		known = present
	}
	list, within := record.List{Keys: keys, Items: map[string]record.Sent{}}, f.within(f.path)
	for _, i := range known {
		fields := i.fields()
		if !f.unchanged {
			fields = within.Shape.Visible(fields)
		}
		if list.Items[i.id], err = within.describe(fields); err != nil {
			return nil, err
		}
	}
	if adopted := slices.Contains(f.sent.Adopted, f.pointer); f.unchanged && (adopted || f.accepted()) {
		stored, _ := f.path.Get(f.content)
		list = compareItems(stored, f.value, list, adopted)
	}
	return list.Items, nil
}

// arrange returns the items of a merged list. The order is the copy's unless the source has a say in it,
// or an item is to be added. Another writer's item then stays behind the one that it followed.
func arrange(desired, present []item, merged map[string]map[string]any, reorder bool) []any {
	wanted, there := byID(desired), byID(present)
	added := func(i item) bool { return there[i.id] == nil && merged[i.id] != nil }
	reorder = reorder || slices.ContainsFunc(desired, added)
	followers, leader := map[string][]any{}, ""
	for _, i := range present {
		if reorder && wanted[i.id] != nil {
			leader = i.id
		} else {
			followers[leader] = append(followers[leader], i.value)
		}
	}
	arranged := append([]any{}, followers[""]...)
	for _, i := range desired {
		if reorder && merged[i.id] != nil {
			arranged = append(append(arranged, merged[i.id]), followers[i.id]...)
		}
	}
	return arranged
}

// withdrawItems takes our items out of a list that has left the source, if another writer's are to stay.
func withdrawItems(content map[string]any, path object.Path, sent record.List) (othersStay bool) {
	var others []any
	stored, _ := path.Get(content)
	for _, i := range itemsOf(stored, sent.Keys) {
		if _, ours := sent.Items[i.id]; !ours && sent.Keys != nil {
			others = append(others, i.value)
		}
	}
	if others != nil {
		path.Set(content, others)
	}
	return others != nil
}

// compareItems is [compare] for a list.
func compareItems(stored, desired any, list record.List, adopt bool) record.List {
	present := byID(itemsOf(stored, list.Keys))
	list.Items = maps.Clone(list.Items)
	for id, wanted := range byID(itemsOf(desired, list.Keys)) {
		list.Items[id] = compare(present[id], wanted, list.Items[id], adopt)
	}
	return list
}
