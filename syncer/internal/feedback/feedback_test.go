package feedback_test

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil || json.Unmarshal(encoded, &value) != nil {
		t.Fatal(text, err)
	}
	return value
}

func TestStamp(t *testing.T) {
	const (
		ready = "{type: Ready}"
		was   = `{type: Synced, status: "True", reason: CopyUpToDate, message: m,
			observedGeneration: 1, lastTransitionTime: T}`
	)
	list := func(items ...string) string { return "{conditions: [" + strings.Join(items, ",") + "]}" }
	next := strings.Replace(was, "Generation: 1", "Generation: 2", 1)
	turned := strings.NewReplacer("True", "False", "UpToDate", "Refused", ": T}", ": '2030-01-01T00:00:00Z'}").
		Replace(next)
	for name, test := range map[string]struct{ reason, status, previous, want string }{
		"first":                   {feedback.Refused, "null", "null", list(turned)},
		"the same status":         {feedback.Synced, list(ready), list(was), list(ready, next)},
		"another status":          {feedback.Refused, list(ready), list(ready, was), list(ready, turned)},
		"the operator's namesake": {feedback.Synced, list("{type: Synced}", ready), list(was), list(next, ready)},
		"no verdict":              {"", list(ready), list(was), list(ready, was)},
		"none, and none before":   {"", "null", "null", "null"},
		"none, and a namesake":    {"", list("{type: Synced}", ready), "null", list(ready)},
	} {
		status, previous := parse(t, test.status), parse(t, test.previous)
		got := feedback.Verdict{Reason: test.reason, Message: "m"}.
			Stamp(status, previous, "Synced", 2, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
		if !object.Equal(got, parse(t, test.want)) {
			t.Errorf("%s: got %s", name, object.Encode(got))
		}
		if !object.Equal(status, parse(t, test.status)) || !object.Equal(previous, parse(t, test.previous)) {
			t.Errorf("%s: an input has changed", name)
		}
	}
}

func TestWithoutComplaint(t *testing.T) {
	for status, want := range map[string]string{
		"{conditions: [{reason: QuotaExceeded}]}":              "{}",
		"{conditions: [{reason: CopyFailing}, {reason: Up}]}":  "{conditions: [{reason: Up}]}",
		"{conditions: [{reason: CopyUpToDate}], phase: Ready}": "{conditions: [{reason: CopyUpToDate}], phase: Ready}",
	} {
		if got := feedback.WithoutComplaint(parse(t, status).(map[string]any)); !object.Equal(got, parse(t, want)) {
			t.Errorf("%s: got %v", status, got)
		}
	}
}

func TestInTenantsNames(t *testing.T) {
	backup := record.Renaming{
		Source: record.Place{Namespace: "shop", Name: "old"}, Copy: record.Place{Namespace: "t", Name: "pg-1"},
	}
	got := feedback.InTenantsNames(`t/pg-12-rw: "pg-1", not pg-123 or test`,
		object.Key{Namespace: "shop", Name: "main"}, object.Key{Namespace: "t", Name: "pg-12"}, []record.Renaming{backup})
	if want := `shop/main-rw: "old", not pg-123 or test`; got != want {
		t.Errorf("got %s", got)
	}
}
