package feedback

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// InTenantsNames rewrites a text about a copy, and the copies that it names, as one about their sources.
// Names that are made from those, as main-1 is from main, follow.
func InTenantsNames(text string, source, copied object.Key, references []record.Renaming) string {
	names := map[string]string{}
	for _, r := range references {
		names[r.Copy.Namespace], names[r.Copy.Name] = r.Source.Namespace, r.Source.Name
	}
	names[copied.Namespace], names[copied.Name] = source.Namespace, source.Name
	delete(names, "")

	longestFirst := slices.SortedFunc(maps.Keys(names), func(a, b string) int { return len(b) - len(a) })
	for i, name := range longestFirst {
		longestFirst[i] = regexp.QuoteMeta(name)
	}
	pattern, err := regexp.Compile(`\b(?:` + strings.Join(longestFirst, "|") + `)\b`)
	if err != nil { // A name is not valid UTF-8, so no message can have it.
		return text
	}
	return pattern.ReplaceAllStringFunc(text, func(name string) string { return cmp.Or(names[name], name) })
}
