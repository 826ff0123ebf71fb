package impact_test

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/impact"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft/drafttest"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func editOf(before, after, fields string) impact.Edit {
	next := drafttest.CRD(cmp.Or(fields, drafttest.Fields))
	e := impact.Edit{
		Before: drafttest.Rules(before, drafttest.CRD(drafttest.Fields)), After: drafttest.Rules(after, next),
		NewCRD: fields != "",
	}
	e.Reshapes = e.Before.Plan.Publication.Revision != e.After.Plan.Publication.Revision
	e.Service, _ = admission.Enforce(next, "v1")
	return e
}

func TestEffects(t *testing.T) {
	const (
		broken = "mutation: {spec: [{cel: {path: spec.class, expression: self.spec.key}}]}"
		class  = "mutation: {spec: [{regex: {path: spec.class, replacement: b}}]}"
		gold   = "filter: {resource: {matchLabels: {tier: gold}}}"
		rest   = ", class: {type: string}"
	)
	noCopy := func(s *impact.Subject) { s.Copy = nil }
	orphan := func(s *impact.Subject) { s.Source = nil }
	edited := func(s *impact.Subject) {
		s.Source = drafttest.Object(drafttest.SourceKey, "metadata: {generation: 2}, spec: {size: 9, class: a}")
	}
	dying := func(s *impact.Subject) {
		s.Copy = drafttest.Object(drafttest.CopyKey, "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}")
	}
	for name, test := range map[string]struct {
		edit      impact.Edit
		situation func(*impact.Subject)
		want      string
	}{
		"nothing":               {editOf("", "naming: {name: x}", ""), nil, "^$"},
		"a mutation":            {editOf("", class, ""), nil, `^changed \[spec.class: "a" -> "b"\]`},
		"a dying copy":          {editOf("", class, ""), dying, "^$"},
		"a rule fails":          {editOf("", broken, ""), nil, "^refused .*mutation"},
		"it fails already":      {editOf(broken, broken, ""), nil, "^$"},
		"the tenant's own edit": {editOf("", "naming: {name: x}", ""), edited, "^$"},
		"that, and a mutation":  {editOf("", class, ""), edited, `^changed \[spec.class: "a" -> "b"\]`},
		"a hidden field":        {editOf("", "projection: {fields: {exclude: [spec.size]}}", ""), nil, `size: 3 -> \(none`},
		"a tighter schema":      {editOf("", "projection: {schema: {spec.size: {maximum: 2}}}", ""), nil, "^misfit .*size"},
		"leaves the filter":     {editOf("", gold, ""), nil, "^deselected"},
		"enters the filter":     {editOf(gold, "", ""), noCopy, "^created"},
		"is mended":             {editOf(broken, "", ""), noCopy, "^created"},
		"waits all the same":    {editOf("", class, ""), noCopy, "^$"},
		"the CRD refuses":       {editOf("", "", "size: {type: integer, minimum: 5}"+rest), orphan, "^refused .*size"},
		"the CRD defaults":      {editOf("", "", "size: {type: integer}, z: {type: string, default: z}"+rest), nil, `-> "z"`},
		"the CRD drops":         {editOf("", "", "z: {type: string}"+rest), orphan, `^changed \[spec.size: 3 -> \(none`},
		"the CRD gains":         {editOf("", "", drafttest.Fields+", z: {type: string}"), nil, "^$"},
	} {
		s := impact.Subject{Source: drafttest.Object(drafttest.SourceKey, "spec: {size: 3, class: a}")}
		s.Copy = drafttest.CopyOf(drafttest.Rules("", drafttest.CRD(drafttest.Fields)), s.Source, drafttest.CopyKey)
		s.Edition = record.EditionOf(s.Source)
		if test.situation != nil {
			test.situation(&s)
		}
		got := ""
		effects, _ := test.edit.On(t.Context(), s)
		for _, effect := range effects {
			got += fmt.Sprintln(effect.Kind, effect.Fields, effect.Cause)
		}
		if !regexp.MustCompile(test.want).MatchString(got) {
			t.Errorf("%s: got %q, want %s", name, got, test.want)
		}
	}
}

func TestGroups(t *testing.T) {
	var groups impact.Groups
	secret := drafttest.Object(drafttest.CopyKey, "data: {a: old, b: old}")
	for i, path := range []string{"/data/a", "/data/b", "/data/b"} {
		changed := impact.FieldOf(secret, object.Operation{Op: "add", Path: path, Value: i}, true)
		groups.Add(impact.Effect{Kind: impact.Changed, Fields: []impact.Field{changed}}, fmt.Sprint(i))
	}
	groups.Add(impact.Effect{Kind: impact.Refused, Cause: `"x" is bad`}, "x")
	groups.Add(impact.Effect{Kind: impact.Refused, Cause: `"y" is bad`}, "y")
	got := ""
	for _, group := range groups.Sorted() {
		got += fmt.Sprint(group.Fields, group.Objects)
	}
	if want := "[] [x y][data.b: (withheld) -> (withheld)] [1 2][data.a: (withheld) -> (withheld)] [0]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestNotes(t *testing.T) {
	entry := func(origin, path, more string) string {
		return fmt.Sprintf("related: [{identifier: key, origin: %s, kind: Secret, object: {reference: {path: spec.%s}}, %s}]",
			origin, path, more)
	}
	supplied, delivered := entry("tenant", "key", ""), entry("service", "key", "")
	const retain, off = "synchronization: {enabled: true, deletion: Retain}", "synchronization: {enabled: false}"
	for _, test := range []struct{ before, after, want string }{
		{supplied, supplied, "[] []"},
		{supplied, "", `[spec.related] [The related entry "key", which 1 use, goes: its copies are deleted`},
		{delivered, "", "goes: its copies stay"},
		{supplied, entry("tenant", "peer", ""), "no longer finds are deleted"},
		{supplied, entry("tenant", "key", "mutation: {spec: [{delete: {path: type}}]}"), "has other rules"},
		{delivered, entry("service", "key", "cleanup: true"), "gets the cleanup policy OnPrimaryDeletion"},
		{"", supplied, "is new"},
		{retain, "", "no longer retained"},
		{"", off, "Sync stops"},
	} {
		before, after := drafttest.Spec(test.before), drafttest.Spec(test.after)
		records := []record.Record{{Uses: []record.Use{{Entry: "key"}}}}
		notes := editOf(test.before, test.after, "").Notes(before, after, records)
		if got := fmt.Sprint(impact.EditedFields(before, after), notes); !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}
