package apiserver

import (
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestLoadCountsWhatAnObjectKeepsBesidesItsText(t *testing.T) {
	terms := func(obj *object.Object) []string { return strings.Fields(obj.Annotation("terms")) }
	server := &Server{settings: Settings{Untrusted: true, Index: terms}}
	for metadata, least := range map[string]int{
		`"annotations":{"terms":"` + strings.Repeat("a ", 1000) + `"}`:                                     1000 * termCost,
		fmt.Sprintf(`"managedFields":[{"manager":"syncvisor","fieldsV1":{"f:data":{"%0100000d":{}}}}]`, 0): 100_000,
	} {
		obj, err := object.Parse(`{"metadata":{"name":"a",` + metadata + "}}")
		if got := server.loadOf(obj); err != nil || got.objects != 1 || got.bytes < least {
			t.Errorf("%.40s: got %v and %v, want at least %d bytes", metadata, got, err, least)
		}
	}
}
