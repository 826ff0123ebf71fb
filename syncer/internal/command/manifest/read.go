// Package manifest reads Kubernetes objects from files as people save them, and
// can tell the line of any field.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	yamlnode "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// SizeLimit bounds a file, in bytes.
const SizeLimit = 16 << 20

// Document is one object of a file.
type Document struct {
	unstructured.Unstructured

	File string
	node *yamlnode.Node
}

// Read returns the objects in a file, or with "-" in stdin. Lists are unpacked.
func Read(path string, stdin io.Reader) ([]Document, error) {
	documents, err := ReadEntries(path, stdin)
	for _, document := range documents {
		if document.GetAPIVersion() == "" || document.GetKind() == "" {
			return nil, fmt.Errorf("%s: this is not a Kubernetes object, since it lacks apiVersion or kind", document.At(""))
		}
	}
	return documents, err
}

// ReadEntries is [Read] for documents of any form. One that is not a map has no fields.
func ReadEntries(path string, stdin io.Reader) ([]Document, error) {
	name, input := "standard input", stdin
	if path != "-" {
		file, err := os.Open(path) //nolint:gosec // The user names the file to read.
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		name, input = path, file
	}
	text, err := decode(input)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}

	var documents []Document
	for decoder := yamlnode.NewDecoder(bytes.NewReader(text)); ; {
		var root yamlnode.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: it is neither YAML nor JSON: %s", name, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		found, err := objectsOf(name, root.Content[0])
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s: it is empty", name)
	}
	return documents, nil
}

var jsonEscape = regexp.MustCompile(`\\\\|\\/|\\u[dD][89abAB]..\\u[dD]...`)

// decode returns UTF-8, from UTF-8 or from UTF-16 with a byte-order mark.
func decode(input io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(input, SizeLimit+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > SizeLimit {
		return nil, fmt.Errorf("it is larger than %d MiB", SizeLimit>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not text in UTF-8, nor in UTF-16 with a byte-order mark")
	}
	if gjson.ValidBytes(text) { // JSON has two escapes that the YAML parser lacks.
		text = jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
			if escape[1] == '\\' {
				return escape
			}
			return []byte(gjson.Parse(`"` + string(escape) + `"`).Str)
		})
	}
	// Files that were joined keep their marks in the middle.
	return bytes.ReplaceAll(text, []byte("\n\uFEFF"), []byte("\n")), nil
}

func objectsOf(file string, node *yamlnode.Node) ([]Document, error) {
	if node.Tag == "!!null" {
		return nil, nil
	}
	fail := func(format string, arguments ...any) error {
		return fmt.Errorf("%s:%d: %s", file, node.Line, fmt.Sprintf(format, arguments...))
	}
	// Decoding the node finds repeated keys, with their true lines.
	if err := node.Decode(new(any)); err != nil {
		return nil, fail("%s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	// The values are then read by kubectl's YAML, to which an unquoted yes is true.
	text, err := yamlnode.Marshal(node)
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	var content any
	if err == nil {
		err = json.Unmarshal(text, &content)
	}
	if err != nil {
		return nil, fail("%v", err)
	}

	items, isList := content.([]any)
	nodes := []*yamlnode.Node{node}
	fields, _ := content.(map[string]any)
	if _, list := entry(node, "items"); list != nil && strings.HasSuffix(fmt.Sprint(fields["kind"]), "List") {
		items, _ = fields["items"].([]any)
		nodes = slices.Concat(list.Content, nodes) // An alias has no items of its own.
	} else if isList {
		nodes = node.Content
	} else {
		items = []any{content}
	}

	documents := make([]Document, len(items))
	for i, item := range items {
		fields, _ := item.(map[string]any)
		documents[i] = Document{unstructured.Unstructured{Object: fields}, file, nodes[min(i, len(nodes)-1)]}
	}
	return documents, nil
}

// entry returns the nodes of a mapping's key and value, or of a list's item twice.
func entry(node *yamlnode.Node, step string) (key, value *yamlnode.Node) {
	if node.Alias != nil {
		node = node.Alias
	}
	index, err := strconv.Atoi(step)
	if node.Kind == yamlnode.SequenceNode && err == nil && index >= 0 && index < len(node.Content) {
		return node.Content[index], node.Content[index]
	}
	for i := 0; node.Kind == yamlnode.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

// At returns the file and line of a field such as spec.related[0].object, or of its nearest parent that is there.
func (d Document) At(path string) string {
	node, line := d.node, d.node.Line
	for _, step := range object.ParseField(path) {
		key, value := entry(node, step)
		if key == nil {
			break
		}
		node, line = value, key.Line
	}
	return fmt.Sprintf("%s:%d", d.File, line)
}

// Into decodes the object into a typed value.
func (d Document) Into(value any) error { return json.Unmarshal(object.Encode(d.Object), value) }
