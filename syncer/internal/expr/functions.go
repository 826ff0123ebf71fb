package expr

import (
	"crypto/sha3"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// shortHashLength is how much of a digest goes into a name.
const shortHashLength = 20

// ShortSHA1 returns the part of a text's SHA-1 that goes into names.
func ShortSHA1(text string) string { return object.SHA1(text)[:shortHashLength] }

// ShortSHA3 returns the part of a text's SHA3-256 that goes into names.
func ShortSHA3(text string) string { return sha3sum(text)[:shortHashLength] }

func sha3sum(text string) string {
	sum := sha3.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func sha3short(text string, length ...int) (string, error) {
	if len(length) == 0 {
		return ShortSHA3(text), nil
	}
	if len(length) > 1 || length[0] <= 0 {
		return "", fmt.Errorf("the length must be one positive number, not %v", length)
	}
	sum := sha3sum(text)
	return sum[:min(length[0], len(sum))], nil
}

var functions = func() template.FuncMap {
	all := sprig.TxtFuncMap()
	maps.Copy(all, template.FuncMap{
		"sha3sum":   sha3sum,
		"sha3short": sha3short,
		"shortHash": ShortSHA1,
		// Sprig's versions of these two answer in random order.
		"keys":   sortedKeys,
		"values": sortedValues,
		// The built-in functions that can grow a value are repeated here, so that they are metered.
		"print":    fmt.Sprint,
		"printf":   fmt.Sprintf,
		"println":  fmt.Sprintln,
		"html":     template.HTMLEscaper,
		"js":       template.JSEscaper,
		"urlquery": template.URLQueryEscaper,
	})
	return all
}()

func sortedKeys(dictionaries ...map[string]any) []string {
	keys := []string{}
	for _, dictionary := range dictionaries {
		keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
	}
	return keys
}

func sortedValues(dictionary map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dictionary) {
		values = append(values, dictionary[key])
	}
	return values
}

// impurity says why a function would make a template's output depend on more than its data.
func impurity(function string) string {
	switch {
	case function == "env", function == "expandenv":
		return "reads the agent's environment"
	case function == "getHostByName":
		return "resolves host names"
	case function == "now", function == "ago":
		return "depends on the time"
	case strings.HasPrefix(function, "rand"), strings.HasPrefix(function, "gen"),
		slices.Contains([]string{"uuidv4", "shuffle", "bcrypt", "htpasswd", "encryptAES"}, function):
		return "depends on chance"
	}
	return ""
}
