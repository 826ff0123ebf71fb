package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// longestName is far above what a server allows for most kinds. Names end up in a definition's status.
const longestName = 1024

// CheckStrict refuses text that no API server would send, and that [Parse] takes on trust. Its errors quote nothing.
func CheckStrict(text []byte) error {
	if !json.Valid(text) || !utf8.Valid(text) { // The first also bounds the depth.
		return errors.New("it is not JSON")
	}
	if err := checkTokens(text); err != nil {
		return err
	}
	var metadata metav1.ObjectMeta
	if utiljson.Unmarshal([]byte(gjson.GetBytes(text, "metadata").Raw), &metadata) != nil {
		return errors.New("its metadata is malformed")
	}
	if max(len(metadata.Name), len(metadata.Namespace), len(metadata.UID), len(metadata.ResourceVersion)) > longestName {
		return errors.New("its name, namespace, UID or version is too long")
	}
	if validation.ValidateAnnotationsSize(metadata.Annotations) != nil {
		return errors.New("its annotations are too long")
	}
	if at := metadata.DeletionTimestamp; at != nil && (at.Year() < 1970 || at.Year() > 9000) {
		return errors.New("its time of deletion is absurd")
	}
	return nil
}

// checkTokens finds a key that is there twice, with which a rule would change one value and the copy get the other.
func checkTokens(text []byte) error {
	var open []map[string]bool // the keys of each enclosing map, or nil for a list
	wantsKey := false
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errors.New("it has a number that is out of range")
		}
		if key, isText := token.(string); isText && wantsKey {
			if open[len(open)-1][key] {
				return errors.New("it has a key twice")
			}
			open[len(open)-1][key], wantsKey = true, false
			continue
		}
		switch token {
		case json.Delim('{'):
			open = append(open, map[string]bool{})
		case json.Delim('['):
			open = append(open, nil)
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
		}
		wantsKey = len(open) > 0 && open[len(open)-1] != nil
	}
}
