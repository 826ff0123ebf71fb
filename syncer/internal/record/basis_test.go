package record_test

import (
	"slices"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func TestBasisStandsForWhatTenantsWrite(t *testing.T) {
	reserved := record.Reserved(func(key string) bool { return key == "kcp" })
	of := func(mode record.Mode, metadata, rest string) record.Basis {
		source, err := object.Parse(`{"metadata":{` + metadata + `},` + rest + `}`)
		if err != nil {
			t.Fatal(err)
		}
		return reserved.Basis(source, "rules", mode)
	}
	base := of(record.Keep, "", `"spec":1`)
	for name, test := range map[string]struct {
		other record.Basis
		same  bool
	}{
		"a status":  {of(record.Keep, `"resourceVersion":"2"`, `"spec":1,"status":2`), true},
		"our marks": {of(record.Keep, `"annotations":{"syncagent.kcp.io/a":"x"},"labels":{"kcp":"x"}`, `"spec":1`), true},
		"content":   {of(record.Keep, "", `"spec":2`), false},
		"a label":   {of(record.Keep, `"labels":{"a":"b"}`, `"spec":1`), false},
		"the mode":  {of(record.Correct, "", `"spec":1`), false},
	} {
		if (test.other == base) != test.same {
			t.Errorf("%s: got %v beside %v", name, test.other, base)
		}
	}
	secret := of(record.Follow, `"resourceVersion":"1"`, `"data":1`)
	if secret != of(record.Follow, `"resourceVersion":"1"`, `"data":2`) || secret == of(record.Follow, "", `"data":1`) {
		t.Error("a Secret's basis must rest on its version, and not on its values")
	}
}

func TestSuspended(t *testing.T) {
	annotations := map[string]string{record.SuspensionPrefix + "b": "", record.SuspensionPrefix + "a": "why", "c": ""}
	if got := record.Suspended(annotations); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %v", got)
	}
}
