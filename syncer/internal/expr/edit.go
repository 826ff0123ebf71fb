package expr

import (
	"cmp"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// An editor returns an object with one of its fields changed.
type editor func(holder string, field Query) (string, error)

// editEach replaces each object that holds the query's field by what edit makes of it, given the path within it.
// Unless the query passes through a list, that is only the document.
func (q Query) editEach(document string, afterLists []Query, edit editor) (string, error) {
	list, rest, through := q.firstList(document, afterLists)
	if !through {
		return q.editMatches(document, edit)
	}
	items, size := list.in(document).Array(), 0
	if len(items) == 0 {
		return document, nil
	}
	edited := make([]string, len(items))
	for i, item := range items {
		var err error
		edited[i] = item.Raw
		if item.IsObject() || item.IsArray() {
			edited[i], err = rest.editEach(item.Raw, afterLists, edit)
		}
		size += len(edited[i])
		if err := cmp.Or(err, checkGrowth(size)); err != nil {
			return "", err
		}
	}
	joined := "[" + strings.Join(edited, ",") + "]"
	if list == "" {
		return joined, nil
	}
	return list.set(document, joined)
}

// editMatches edits one by one the values that a search for all finds, each in a holder of its own.
// sjson would put one result in the place of each, and copy the whole document every time.
func (q Query) editMatches(document string, edit editor) (string, error) {
	if !strings.Contains(string(q), "#") {
		return edit(document, q)
	}
	found := q.Get(document)
	// An empty list of matches differs from one in the document by its lack of an offset.
	if q.Searches() && found.Index == 0 && len(found.Array()) == 0 {
		return document, nil
	}
	// After a second step to all items, each match is a list that gjson has made up.
	matches := q.matches(document, found)
	if len(matches) == 0 || q.stepsToAll() > 1 {
		return edit(document, q)
	}
	var edited strings.Builder
	done := 0
	for _, match := range matches {
		holder, err := edit(`{"match":`+match.Raw+"}", "match")
		if err := cmp.Or(err, checkGrowth(edited.Len())); err != nil {
			return "", err
		}
		edited.WriteString(document[done:match.Index])
		edited.WriteString(gjson.Get(holder, "match").Raw)
		done = match.Index + len(match.Raw)
	}
	return validated(edited.String()+document[done:], nil)
}

// matches returns the values that a search for all has found, if each is known to stand at its Index.
func (q Query) matches(document string, found gjson.Result) (matches []gjson.Result) {
	// After a search for one item gjson counts from that item. A leading space moves only the true offsets.
	moved := q.Get(" " + document).Indexes
	if len(moved) == 0 || len(moved) != len(found.Indexes) || len(moved) != len(found.Array()) {
		return nil
	}
	end := 0
	for i, match := range found.Array() {
		match.Index = found.Indexes[i]
		if match.Index < end || match.Index+1 != moved[i] || !standsIn(document, match) {
			return nil
		}
		matches, end = append(matches, match), match.Index+len(match.Raw)
	}
	return matches
}

var errUnwritable = errors.New("the path finds something that cannot be written; use field names and indexes")

// set writes a JSON value where the query points. sjson trusts the offsets of what gjson finds, and those of a
// computed value, such as a count or a literal, are arbitrary.
func (q Query) set(document, value string) (string, error) {
	if found := q.Get(document); len(found.Indexes) > 0 || found.Index != 0 && !standsIn(document, found) {
		return "", errUnwritable
	}
	return validated(sjson.SetRaw(document, string(q), value))
}

func standsIn(document string, found gjson.Result) bool {
	return found.Index >= 0 && found.Index <= len(document) && strings.HasPrefix(document[found.Index:], found.Raw)
}

func validated(edited string, err error) (string, error) {
	if err == nil && !gjson.Valid(edited) {
		return "", errUnwritable
	}
	return edited, err
}
