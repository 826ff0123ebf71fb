package apiserver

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

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const listTimeout = 5 * time.Minute

// Query selects the objects of a list or a watch.
type Query struct {
	Resource schema.GroupVersionResource
	// Tenant, Namespace, Name and Labels narrow the selection. Labels is a label selector.
	Tenant, Namespace, Name, Labels string
	// MetadataOnly leaves out the objects' bodies.
	MetadataOnly bool
	// Epoch separates the caches of a resource whose definition has been replaced.
	Epoch string
}

func (s *Server) query(query Query, partialKind string) *rest.Request {
	request := s.collection(http.MethodGet, query.Resource, object.Key{Tenant: query.Tenant, Namespace: query.Namespace})
	if query.Name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", query.Name).String())
	}
	if query.Labels != "" {
		request.Param("labelSelector", query.Labels)
	}
	if query.MetadataOnly {
		return withoutBodies(request, partialKind)
	}
	return request
}

func withoutBodies(request *rest.Request, partialKind string) *rest.Request {
	return request.SetHeader("Accept", "application/json;as="+partialKind+";g=meta.k8s.io;v=v1,application/json")
}

// List reads the current objects of a type in one request, and decodes them one
// at a time so that a large answer is never held whole. It returns the list's version.
func (s *Server) List(ctx context.Context, query Query, kind string) ([]*object.Object, string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	stream, err := s.query(query, "PartialObjectMetadataList").Stream(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("list %s: %w", query.Resource.GroupResource(), err)
	}
	defer func() { _ = stream.Close() }()

	var objects []*object.Object
	version, err := decodeList(json.NewDecoder(stream), func(item []byte) error {
		if !gjson.GetBytes(item, "kind").Exists() { // The items of a built-in kind come without their type.
			item = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,%s`, query.Resource.GroupVersion(), kind, item[1:])
		}
		obj, err := s.parseItem(query, item)
		objects = append(objects, obj)
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("read the list of %s: %w", query.Resource.GroupResource(), err)
	}
	return objects, version, nil
}

func (s *Server) parseItem(query Query, text []byte) (*object.Object, error) {
	obj, err := s.parse(text, nil)
	if err == nil && query.MetadataOnly {
		obj = obj.WithoutBody()
	}
	return obj, err
}

// decodeList fails on a truncated list, which must never pass for a short one.
func decodeList(decoder *json.Decoder, visit func(item []byte) error) (version string, err error) {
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

func decodeItems(decoder *json.Decoder, visit func(item []byte) error) error {
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	}
	var item json.RawMessage
	for decoder.More() {
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}
