package command

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A catalogue holds the CRDs that have been read from files, in the order of reading.
type catalogue []knownCRD

type knownCRD struct {
	*object.CRD

	at string
	// folder is the one in which it was found, if the user has not named its file.
	folder string
}

// add takes the CRDs among some documents.
func (c *catalogue) add(documents []manifest.Document, folder string) (err error) {
	for _, document := range documents {
		if document.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
			continue
		}
		source := &object.CRD{}
		if fault := document.Into(source); fault != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", document.At(""), fault))
			continue
		}
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(source) // A schema's name depends on them.
		source.Generation = max(source.Generation, 1)
		*c = append(*c, knownCRD{source, document.At(""), folder})
	}
	return err
}

// read takes a value of --crd.
func (c *catalogue) read(command *cobra.Command, path string) (err error) {
	before := len(*c)
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		err = c.readFolder(command, path)
	} else {
		documents, readErr := manifest.Read(path, command.InOrStdin())
		err = cmp.Or(readErr, c.add(documents, ""))
	}
	if err == nil && len(*c) == before {
		return fmt.Errorf("--crd: %s holds no CustomResourceDefinition of apiextensions.k8s.io/v1", path)
	}
	return err
}

// readFolder passes over what is no manifest, since folders of CRDs also hold values files and kustomizations.
func (c *catalogue) readFolder(command *cobra.Command, folder string) error {
	return fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("--crd: %s: %w", folder, err)
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden, entry.IsDir(), !isManifest:
			return nil
		}
		documents, err := manifest.Read(filepath.Join(folder, name), nil)
		if err != nil {
			command.PrintErrln("Skipping", err)
		}
		return c.add(documents, folder)
	})
}

// find returns a kind's first CRD, or nil. Within a folder there is no first, so there they must agree.
func (c catalogue) find(kind schema.GroupKind) (*object.CRD, error) {
	found := slices.DeleteFunc(slices.Clone(c), func(known knownCRD) bool {
		return known.Spec.Group != kind.Group || known.Spec.Names.Kind != kind.Kind
	})
	if len(found) == 0 {
		return nil, nil
	}
	first := found[0]
	for _, other := range found[1:] {
		if first.folder != "" && other.folder == first.folder && !object.Equal(first.Spec, other.Spec) {
			return nil, fmt.Errorf("--crd: %s and %s both define %s, and differ; name one", first.at, other.at, kind)
		}
	}
	return first.CRD, nil
}
