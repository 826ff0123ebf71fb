package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const slowList, pageTimeout = 30 * time.Second, 5 * time.Minute

// A server gives up on a list after a minute, so pages are sized by their bytes. The first shows how large objects are.
const (
	pageBytes                         = 16 << 20
	firstPage, leastPage, largestPage = 100, 10, 2000
)

// Query selects the objects of a list or a watch.
type Query struct {
	Resource schema.GroupVersionResource
	// Tenant, Namespace, Name and Labels narrow the selection. Labels is a label selector.
	Tenant, Namespace, Name, Labels string
	// Fields is a field selector, which cannot go with Name.
	Fields string
	// MetadataOnly leaves out the objects' bodies.
	MetadataOnly bool
	// Sparse lets a cache drop the bodies that no handler wants, and those past a tenant's budget. See [Cache.Whole].
	Sparse bool
	// Epoch separates the caches of a resource whose definition has been replaced.
	Epoch string

	// Eager skips the small first page, which doubles the work of a kcp that could have answered with one.
	Eager bool

	largestPage int
}

func (s *Server) query(query Query, partialKind string) *rest.Request {
	request := s.collection(http.MethodGet, query.Resource, object.Key{Tenant: query.Tenant, Namespace: query.Namespace})
	if query.Name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", query.Name).String())
	}
	if query.Fields != "" {
		request.Param("fieldSelector", query.Fields)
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

// List reads the current objects of a type, and returns the list's version.
func (s *Server) List(ctx context.Context, query Query, kind string) (all []*object.Object, version string, _ error) {
	parts, err := s.split(ctx, query)
	for text := 0; err == nil && len(parts) > 0; parts = parts[1:] {
		version, err = s.each(ctx, parts[0], kind, func(obj *object.Object) error {
			all, text = append(all, obj), text+len(obj.JSON)
			if s.settings.Untrusted && text > textLimit {
				return ErrTooMuch
			}
			return nil
		})
	}
	if err != nil {
		return nil, "", err
	}
	return all, version, nil
}

// ListAnyVersion reads the metadata of a resource's objects, in the first version that serves it.
func (s *Server) ListAnyVersion(
	ctx context.Context, resource schema.GroupResource,
) (served schema.GroupVersionResource, found []*object.Object, err error) {
	versions, err := s.Versions(ctx, resource.Group)
	for _, version := range versions {
		served = resource.WithVersion(version)
		found, _, err = s.List(ctx, Query{Resource: served, MetadataOnly: true}, "")
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return served, found, err
}

// each lists page by page, and decodes one object at a time, so that no large answer is ever held whole.
func (s *Server) each(ctx context.Context, query Query, kind string, visit func(*object.Object) error) (string, error) {
	var last metav1.ListMeta
	most, listed := cmp.Or(query.largestPage, largestPage), 0
	limit := min(firstPage, most)
	if query.Eager {
		limit = most
	}
	for {
		request := s.query(query, "PartialObjectMetadataList").Param("limit", strconv.Itoa(limit))
		if last.Continue != "" {
			request = request.Param("continue", last.Continue)
		}
		items, bytes := 1, 1
		page, err := readPage(ctx, request, func(item []byte) error {
			items, bytes = items+1, bytes+len(item)
			if s.settings.Untrusted && listed+items > objectLimit+1 {
				return ErrTooMuch
			}
			if !gjson.GetBytes(item, "kind").Exists() { // The items of a built-in kind come without their type.
				item = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,%s`, query.Resource.GroupVersion(), kind, item[1:])
			}
			obj, err := s.parseItem(query, item)
			if err != nil {
				return err
			}
			return visit(obj)
		})
		listed += max(items-1, leastPage) // Empty pages must not go on for ever either.
		if err == nil && s.settings.Untrusted && page.Continue != "" && listed > objectLimit {
			err = ErrTooMuch
		}
		if err != nil {
			return "", fmt.Errorf("list %s: %w", query.Resource.GroupResource(), err)
		}
		page.ResourceVersion = cmp.Or(last.ResourceVersion, page.ResourceVersion)
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		last, limit = page, min(max(pageBytes/(bytes/items), leastPage), most)
	}
}

func readPage(ctx context.Context, request *rest.Request, visit func(item []byte) error) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	stream, err := request.Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer func() { _ = stream.Close() }()
	return decodeList(json.NewDecoder(stream), func(item []byte) error {
		nextItem(stream)
		return visit(item)
	})
}

func (s *Server) parseItem(query Query, text []byte) (*object.Object, error) {
	obj, err := s.parse(text, nil)
	if err == nil && query.MetadataOnly {
		obj = obj.WithoutBody()
	}
	return obj, err
}

var errNoList = errors.New("the answer is not a list")

// decodeList fails on a truncated list, or any other answer, which must never pass for a short one.
func decodeList(decoder *json.Decoder, visit func(item []byte) error) (page metav1.ListMeta, err error) {
	if opening, err := decoder.Token(); opening != json.Delim('{') {
		return page, cmp.Or(err, errNoList)
	}
	lists := 0
	for decoder.More() {
		field, err := decoder.Token()
		switch {
		case err != nil:
		case field == "items":
			lists++
			err = decodeItems(decoder, visit)
		case field == "metadata":
			err = decoder.Decode(&page)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return page, err
		}
	}
	if _, err = decoder.Token(); err == nil && lists != 1 {
		err = errNoList
	}
	return page, err
}

func decodeItems(decoder *json.Decoder, visit func(item []byte) error) error {
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	} else if opening != json.Delim('[') {
		return errNoList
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
