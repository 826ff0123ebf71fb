package record

import (
	"maps"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A Basis has digests of what a primary's copy was last written from. It tells a change of the rules from an edit.
type Basis struct {
	Rules string `json:"rules,omitempty"`
	// Corrects is set if the rules were to undo edits of the copy.
	Corrects bool `json:"corrects,omitempty"`
	// The rest stands for the source. Edition is empty for a kind without generations.
	Edition  string `json:"edition,omitempty"`
	Content  string `json:"content"`
	Metadata string `json:"metadata"`
}

// Basis returns that of a write from a source, under rules with a digest and a mode.
func (reserved Reserved) Basis(source *object.Object, rules string, mode Mode) Basis {
	content := map[string]string{}
	if mode == Follow { // A digest could give a Secret away.
		content[string(source.UID)] = source.Version
	} else {
		for key, value := range gjson.Parse(source.JSON).ForEach {
			if key.Str != "apiVersion" && key.Str != "metadata" && key.Str != "status" {
				content[key.Str] = value.Raw
			}
		}
	}
	metadata := []map[string]string{source.Labels(), source.Annotations()}
	for _, keys := range metadata {
		maps.DeleteFunc(keys, func(key, _ string) bool { return IsMark(key) || reserved != nil && reserved(key) })
	}
	basis := Basis{rules, mode == Correct, "", object.Digest(content), object.Digest(metadata)}
	if source.Generation() > 0 {
		basis.Edition = EditionOf(source)
	}
	return basis
}
