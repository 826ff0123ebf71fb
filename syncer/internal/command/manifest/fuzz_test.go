package manifest

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// Any text is read or refused by the file's name, and reads the same as Windows saves it.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: v1\nkind: A\nspec:\n  list: [1, yes]\n  text: |\n    a\n---\n# none\n---\n{apiVersion: v1, kind: B}\n",
		"apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: A}\n- *a\n- <<: *a\n",
		`[{"apiVersion":"v1","kind":"A","text":"\ud83d\ude00\/\\"}]`,
		"a: &a [*a]", "? [a]\n: b", "!!binary a", "--- \n...",
	} {
		f.Add(seed, "spec.list[1]")
	}
	f.Fuzz(func(t *testing.T, text, path string) {
		read := func(text string) (contents []map[string]any, failed bool) {
			documents, err := ReadEntries("-", strings.NewReader(text))
			if err != nil && !strings.HasPrefix(err.Error(), "standard input:") {
				t.Fatalf("%q is refused with %v", text, err)
			}
			for _, document := range documents {
				if at := document.At(path); !strings.HasPrefix(at, "standard input:") || strings.HasSuffix(at, ":0") {
					t.Fatalf("%s of %q is at %s", path, text, at)
				}
				_ = document.Into(new(any))
				contents = append(contents, document.Object)
			}
			return contents, err != nil
		}
		plain, failed := read(text)
		if failed || !utf8.ValidString(text) || strings.ContainsAny(text, "\r\uFEFF") {
			return
		}
		if saved, _ := read("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")); !reflect.DeepEqual(saved, plain) {
			t.Fatalf("%q is %v, but from Windows %v", text, plain, saved)
		}
	})
}
