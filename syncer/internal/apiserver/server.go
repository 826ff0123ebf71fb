// Package apiserver reads, watches and writes objects of any kind, on one cluster or across the tenants of an endpoint.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// requestTimeout bounds every request but lists and watches. It leaves room for slow admission webhooks.
const requestTimeout = 40 * time.Second

// Server is a connection to one API server. It also owns the watches on it.
type Server struct {
	URL string

	client   *rest.RESTClient
	settings Settings

	// lockedOut is when the server last refused our credentials. It is nil once it has taken them again.
	lockedOut atomic.Pointer[time.Time]

	mu     sync.Mutex // guards caches and their counts of users
	caches map[Query]*Cache
}

// Settings describe a server beyond its address and credentials. All are optional.
type Settings struct {
	// Tenants is set for a server on the tenants' side.
	Tenants Router
	// Index yields the terms under which [Cache.Find] finds an object, from its key, labels and annotations.
	Index func(*object.Object) []string
	// Owner returns the tenant for whom an object in the service cluster was made, or "".
	Owner func(*object.Object) string
	// DryRun holds back every write.
	DryRun *DryRun
	// Namespaces are the only ones in which objects are listed, watched and created.
	Namespaces []string
	// Untrusted is set for a server that a tenant runs. Its answers are bounded and checked.
	Untrusted bool
	// Vet is asked before a cache lists a resource, as it does after each broken watch. Its error fails the list.
	Vet func(ctx context.Context, resource schema.GroupResource) error
}

func (s *Server) vet(ctx context.Context, query Query) error {
	if s.settings.Vet == nil {
		return nil
	}
	return s.settings.Vet(ctx, query.Resource.GroupResource())
}

// Router knows how a server keeps its tenants apart.
type Router interface {
	// Prefix starts the URL path of a tenant's objects, or with "" of all tenants'.
	Prefix(tenant string) string
	TenantOf(obj *object.Object) string
}

// New does no I/O. Servers may share an HTTP client.
func New(config *rest.Config, httpClient *http.Client, settings Settings) (*Server, error) {
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, corev1.SchemeGroupVersion)

	config = rest.CopyConfig(config)
	config.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(statuses).WithoutConversion(),
	}
	config.WarningHandlerWithContext = rest.NoWarnings{} // Warnings can quote the objects that were sent.
	if settings.Untrusted {
		httpClient = distrust(httpClient)
	}
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return &Server{URL: config.Host, client: client, settings: settings, caches: map[Query]*Cache{}}, nil
}

func groupPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "api/" + version.Version
	}
	return "apis/" + version.Group + "/" + version.Version
}

// at starts a request on a group version.
func (s *Server) at(verb, tenant string, version schema.GroupVersion) *rest.Request {
	var prefix string
	if s.settings.Tenants != nil {
		prefix = s.settings.Tenants.Prefix(tenant)
	}
	return s.client.Verb(verb).AbsPath(prefix, groupPath(version))
}

// collection starts a request on the resource in a key's tenant and namespace.
func (s *Server) collection(verb string, resource schema.GroupVersionResource, key object.Key) *rest.Request {
	request := s.at(verb, key.Tenant, resource.GroupVersion()).
		NamespaceIfScoped(key.Namespace, key.Namespace != "").
		Resource(resource.Resource)
	if verb == http.MethodPost || verb == http.MethodPatch {
		request = request.Param("fieldManager", object.FieldManager)
	}
	return request
}

type (
	writeCounterKey struct{}
	secretKey       struct{}
	strictKey       struct{}
	trialKey        struct{}
)

// CountingWrites returns a context whose writes are reported to count.
func CountingWrites(ctx context.Context, count func(side object.Side, verb string)) context.Context {
	return context.WithValue(ctx, writeCounterKey{}, count)
}

// CarryingSecrets returns a context for requests that hold a Secret's values in an object of another kind.
func CarryingSecrets(ctx context.Context) context.Context {
	return context.WithValue(ctx, secretKey{}, true)
}

// Strictly returns a context whose writes are refused, rather than pruned, if they have a field that is unknown.
func Strictly(ctx context.Context) context.Context { return context.WithValue(ctx, strictKey{}, true) }

// Trying returns a context whose creations and patches are judged by their server, and not stored.
func Trying(ctx context.Context) context.Context { return context.WithValue(ctx, trialKey{}, true) }

// IsTrial reports whether a context comes from [Trying].
func IsTrial(ctx context.Context) bool { return ctx.Value(trialKey{}) != nil }

func validated(ctx context.Context, request *rest.Request) *rest.Request {
	if IsTrial(ctx) {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	if ctx.Value(strictKey{}) != nil {
		return request.Param("fieldValidation", metav1.FieldValidationStrict)
	}
	return request
}

func (s *Server) countWrite(ctx context.Context, verb string) {
	side := object.ServiceSide
	if s.settings.Tenants != nil {
		side = object.TenantSide
	}
	if count, counting := ctx.Value(writeCounterKey{}).(func(object.Side, string)); counting {
		count(side, verb)
	}
}

// send makes every request for a single object.
func (s *Server) send(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	switch err := result.Error(); {
	case err == nil:
		s.lockedOut.Store(nil)
		return result.Raw()
	case failure.IsLockedOut(err):
		s.lockedOut.Store(new(time.Now()))
		return nil, err
	default:
		return nil, err
	}
}

// write is the one place where a server's words are redacted. Only a write is judged by its object's content.
func (s *Server) write(
	ctx context.Context, verb string, resource schema.GroupVersionResource, request *rest.Request,
) ([]byte, error) {
	s.countWrite(ctx, verb)
	answer, err := s.send(ctx, request)
	if err != nil && !errors.As(err, new(*apierrors.StatusError)) && !failure.IsUnanswered(err) {
		err = &url.Error{Op: verb, URL: request.URL().Path, Err: err} // An answer that breaks off is as good as none.
	}
	if object.IsSecret(resource) || ctx.Value(secretKey{}) != nil && resource != object.Namespaces {
		err = failure.Redact(err)
	}
	return answer, err
}

func (s *Server) parse(text []byte, err error) (*object.Object, error) {
	if err != nil {
		return nil, err
	}
	if s.settings.Untrusted {
		if err := object.CheckStrict(text); err != nil {
			return nil, fmt.Errorf("the server has sent an object that is unfit: %w", err)
		}
	}
	obj, err := object.Parse(string(text))
	if err == nil && s.settings.Tenants != nil {
		obj.Tenant = strings.Clone(s.settings.Tenants.TenantOf(obj)) // It may be a part of the whole text.
	}
	return obj, err
}

// Get reads one object in full.
func (s *Server) Get(ctx context.Context, from schema.GroupVersionResource, key object.Key) (*object.Object, error) {
	return s.parse(s.send(ctx, s.collection(http.MethodGet, from, key).Name(key.Name)))
}

// GetMetadata reads one object without its body.
func (s *Server) GetMetadata(
	ctx context.Context, from schema.GroupVersionResource, key object.Key,
) (*object.Object, error) {
	request := withoutBodies(s.collection(http.MethodGet, from, key).Name(key.Name), "PartialObjectMetadata")
	obj, err := s.parse(s.send(ctx, request))
	if err != nil {
		return nil, err
	}
	return obj.WithoutBody(), nil
}

// Create posts an object, typed or not, to the tenant and namespace of a key.
func (s *Server) Create(
	ctx context.Context, resource schema.GroupVersionResource, key object.Key, content any,
) (*object.Object, error) {
	if !s.Reaches(key.Namespace) {
		return nil, failure.Public("the namespace " + key.Namespace + " is not among those that the provider serves")
	}
	if dry := s.settings.DryRun; dry != nil && resource != accessReviews { // A review stores nothing.
		return dry.create(ctx, resource, key, content)
	}
	request := s.collection(http.MethodPost, resource, key).Body(object.Encode(content))
	return s.parse(s.write(ctx, "create", resource, validated(ctx, request)))
}

// Patch changes exactly the version of the object that is given, and fails with a conflict against any other.
// A narrow change also takes a later version that has what it rests on.
// An empty change costs no request.
func (s *Server) Patch(
	ctx context.Context, resource schema.GroupVersionResource, obj *object.Object, change object.Change,
) (*object.Object, error) {
	if change.Empty() {
		return obj, nil
	}
	if dry := s.settings.DryRun; dry != nil {
		return dry.patch(ctx, resource, obj, change), nil
	}
	sameVersion := []object.Operation{{Op: "replace", Path: "/metadata/resourceVersion", Value: obj.Version}}
	patched, err := s.patch(ctx, resource, obj, change, sameVersion)
	if change.Narrow && apierrors.IsConflict(err) {
		return s.patch(ctx, resource, obj, change, change.Preconditions(obj))
	}
	return patched, err
}

func (s *Server) patch(
	ctx context.Context, resource schema.GroupVersionResource, obj *object.Object, change object.Change,
	condition []object.Operation,
) (*object.Object, error) {
	request := s.collection(http.MethodPatch, resource, obj.Key).Name(obj.Name).
		SetHeader("Content-Type", string(types.JSONPatchType)).
		Body(object.Encode(append(condition, change.Operations...)))
	if change.Status {
		request = request.SubResource("status")
	}
	if change.DryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	patched, err := s.parse(s.write(ctx, "patch", resource, validated(ctx, request)))
	// A refusal that names fields has got past the tests of a narrow change, whatever the version.
	if judged := change.Narrow && len(failure.RefusedPaths(err)) > 0; apierrors.IsInvalid(err) && !judged {
		// The server applies a patch before it compares versions, so a path that has gone hides the conflict.
		// It answers a failed test in the same way.
		if live, getErr := s.Get(ctx, resource, obj.Key); getErr == nil && live.Version != obj.Version {
			return nil, apierrors.NewConflict(resource.GroupResource(), obj.Name, errors.New("the object has changed"))
		}
	}
	return patched, err
}

// Delete deletes exactly the version of the object that is given, so it cannot
// hit a namesake, nor an object that has gained a user or a mark meanwhile.
func (s *Server) Delete(
	ctx context.Context, resource schema.GroupVersionResource, obj *object.Object, policy metav1.DeletionPropagation,
) error {
	if dry := s.settings.DryRun; dry != nil {
		dry.note(ctx, "delete", resource, obj.Key)
		return nil
	}
	body := object.Encode(metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:     &metav1.Preconditions{UID: &obj.UID, ResourceVersion: &obj.Version},
		PropagationPolicy: &policy,
	})
	request := s.collection(http.MethodDelete, resource, obj.Key).Name(obj.Name).Body(body)
	_, err := s.write(ctx, "delete", resource, request)
	return err
}

// read decodes an answer that is not an object, such as a discovery document.
func (s *Server) read(ctx context.Context, request *rest.Request, into any) error {
	body, err := s.send(ctx, request)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
