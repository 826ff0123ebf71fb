package object_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestCheckStrict(t *testing.T) {
	with := func(rest string) string { return `{"metadata":{"name":"a"},` + rest + "}" }
	for text, want := range map[string]string{
		with(`"spec":{"a":"a","b":[{"a":1},{"a":{"a":[]}},"a","a"],"c":{}}`):       "<nil>",
		with(`"spec":{"a":{},"\u0061":2}`):                                         "a key twice",
		with(`"spec":[{"a":[1],"a":2}]`):                                           "a key twice",
		with(`"spec":1e999`):                                                       "out of range",
		with(`"spec":`):                                                            "not JSON",
		`{"metadata":{"labels":{"a":1}}}`:                                          "malformed",
		`{"metadata":{"name":"` + strings.Repeat("x", 2000) + `"}}`:                "too long",
		`{"metadata":{"annotations":{"a":"` + strings.Repeat(",x", 1<<17) + `"}}}`: "annotations are too long",
		`{"metadata":{"deletionTimestamp":"0001-01-02T00:00:00Z"}}`:                "absurd",
	} {
		if got := fmt.Sprint(object.CheckStrict([]byte(text))); !strings.Contains(got, want) {
			t.Errorf("%.80s: got %s, want %s", text, got, want)
		}
	}
}
