package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

const listTimeout = 5 * time.Minute

// Query selects the objects of a list or a watch.
type Query struct {
	Resource schema.GroupVersionResource
	// Namespace, Name and Labels narrow the selection. Labels is a label selector.
	Namespace, Name, Labels string
	// MetadataOnly leaves out the objects' bodies.
	MetadataOnly bool
	// Epoch separates the caches of a resource whose definition has been replaced.
	Epoch string
}

func (s *Server) query(query Query, partialKind string) *rest.Request {
	request := s.collection(http.MethodGet, query.Resource, Key{Namespace: query.Namespace})
	if query.Name != "" {
		request = request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", query.Name).String())
	}
	if query.Labels != "" {
		request = request.Param("labelSelector", query.Labels)
	}
	if query.MetadataOnly {
		request = request.SetHeader("Accept", "application/json;as="+partialKind+";g=meta.k8s.io;v=v1,application/json")
	}
	return request
}

// List reads the current objects of a type in one request, and decodes them one
// at a time so that a large answer is never held whole. It returns the list's version.
func (s *Server) List(ctx context.Context, query Query, kind string) (objects []*Object, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	stream, err := s.query(query, "PartialObjectMetadataList").Stream(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("list %s: %w", query.Resource.GroupResource(), err)
	}
	defer func() { _ = stream.Close() }()

	version, err = decodeList(json.NewDecoder(stream), func(item string) error {
		// The items of a built-in kind come without their type.
		if !gjson.Get(item, "kind").Exists() {
			item = fmt.Sprintf(`{"apiVersion":%q,"kind":%q,%s`, query.Resource.GroupVersion(), kind, item[1:])
		}
		object, err := s.parse(query, item)
		objects = append(objects, object)
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("read the list of %s: %w", query.Resource.GroupResource(), err)
	}
	return objects, version, nil
}

func (s *Server) parse(query Query, text string) (*Object, error) {
	object, err := Parse(text, s.workspaces)
	if err == nil && query.MetadataOnly {
		object = object.withoutBody()
	}
	return object, err
}

// decodeList fails on a truncated list, which must never pass for a short one.
func decodeList(decoder *json.Decoder, visit func(item string) error) (version string, err error) {
	if _, err := decoder.Token(); err != nil {
		return "", err
	}
	for decoder.More() {
		field, err := decoder.Token()
		if err != nil {
			return "", err
		}
		var value json.RawMessage
		if field == "items" {
			err = decodeItems(decoder, visit)
		} else {
			err = decoder.Decode(&value)
		}
		if err != nil {
			return "", err
		}
		if field == "metadata" {
			version = gjson.GetBytes(value, "resourceVersion").Str
		}
	}
	_, err = decoder.Token()
	return version, err
}

func decodeItems(decoder *json.Decoder, visit func(item string) error) error {
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	}
	var item json.RawMessage
	for decoder.More() {
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := visit(string(item)); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// latestVersion returns a version that no finished write to the resource is newer than.
func (s *Server) latestVersion(ctx context.Context, query Query) (string, error) {
	query.MetadataOnly = true
	body, err := send(ctx, s.query(query, "PartialObjectMetadataList").Param("limit", "1"))
	if err != nil {
		return "", fmt.Errorf("list %s: %w", query.Resource.GroupResource(), err)
	}
	return gjson.GetBytes(body, "metadata.resourceVersion").Str, nil
}
