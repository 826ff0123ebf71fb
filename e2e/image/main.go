// Command image packs a static binary into a container image, with no base image and no container engine.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"flag"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	binary := flag.String("binary", "", "the static Linux binary")
	arch := flag.String("arch", "amd64", "its architecture")
	tag := flag.String("tag", "", "the image's name and tag")
	out := flag.String("out", "", "the archive to write")
	flag.Parse()
	if err := pack(*binary, *arch, *tag, *out); err != nil {
		log.Fatal(err)
	}
}

func pack(binary, arch, tagText, out string) error {
	tag, err := name.NewTag(tagText)
	if err != nil {
		return err
	}
	layer, err := rootLayer(binary)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/syncvisor"},
			User:       "65534:65534",
			Labels: map[string]string{
				"org.opencontainers.image.title":    "syncvisor",
				"org.opencontainers.image.version":  tag.TagStr(),
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(out, tag, image)
}

// rootLayer has no timestamps, so equal binaries give equal images.
func rootLayer(binary string) (v1.Layer, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range []struct {
		path    string
		mode    int64
		content []byte
	}{
		{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, certificateAuthorities()},
		{"syncvisor", 0o755, program},
	} {
		if err := writer.WriteHeader(&tar.Header{Name: entry.path, Mode: entry.mode, Size: int64(len(entry.content))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(entry.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
}

// certificateAuthorities returns Mozilla's roots, but for those whose trust has limits that PEM cannot state.
func certificateAuthorities() (encoded []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return encoded
}
