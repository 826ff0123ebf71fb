package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// FieldManager names this program in managedFields.
const FieldManager = "syncvisor"

// requestTimeout bounds every request but lists and watches. It leaves room for slow admission webhooks.
const requestTimeout = 40 * time.Second

// Resources that get special treatment.
var (
	Secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	Namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
)

// Server is a connection to one API server. It also owns the watches on it.
type Server struct {
	// URL is the server's address.
	URL string

	client     *rest.RESTClient
	workspaces bool
	index      Indexer
	dryRun     *DryRun

	mu     sync.Mutex // guards caches and their counts of users
	caches map[Query]*Cache
}

// Settings describe a server beyond its address and credentials.
type Settings struct {
	// Workspaces is set for an endpoint that serves many tenants under /clusters/.
	Workspaces bool
	// Index yields the terms under which caches file an object.
	Index Indexer
	// DryRun is nil unless writes are to be held back.
	DryRun *DryRun
}

// NewServer does no I/O. Servers may share an HTTP client.
func NewServer(config *rest.Config, httpClient *http.Client, settings Settings) (*Server, error) {
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, corev1.SchemeGroupVersion)

	config = rest.CopyConfig(config)
	config.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(statuses).WithoutConversion(),
	}
	config.WarningHandlerWithContext = rest.NoWarnings{} // Warnings can quote the objects that were sent.
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return &Server{URL: config.Host, client: client, workspaces: settings.Workspaces, index: settings.Index, dryRun: settings.DryRun, caches: map[Query]*Cache{}}, nil
}

// at starts a request on a group version. On an endpoint, no cluster means all of them.
func (s *Server) at(verb, cluster string, version schema.GroupVersion) *rest.Request {
	path := []string{"apis", version.Group, version.Version}
	if version.Group == "" {
		path = []string{"api", version.Version}
	}
	if s.workspaces {
		path = slices.Insert(path, 0, "clusters", cmp.Or(cluster, "*"))
	}
	return s.client.Verb(verb).AbsPath(path...)
}

// collection starts a request on the resource in a key's cluster and namespace.
func (s *Server) collection(verb string, resource schema.GroupVersionResource, key Key) *rest.Request {
	request := s.at(verb, key.Cluster, resource.GroupVersion()).
		NamespaceIfScoped(key.Namespace, key.Namespace != "").
		Resource(resource.Resource)
	if verb == http.MethodPost || verb == http.MethodPatch {
		request = request.Param("fieldManager", FieldManager)
	}
	return request
}

type writeCounterKey struct{}

// CountingWrites returns a context whose writes are reported to count.
func CountingWrites(ctx context.Context, count func(toTenant bool, verb string)) context.Context {
	return context.WithValue(ctx, writeCounterKey{}, count)
}

func (s *Server) countWrite(ctx context.Context, verb string) {
	if count, counting := ctx.Value(writeCounterKey{}).(func(bool, string)); counting {
		count(s.workspaces, verb)
	}
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func (s *Server) exchange(ctx context.Context, request *rest.Request) (*Object, error) {
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	return Parse(string(body), s.workspaces)
}

// Get reads one object in full.
func (s *Server) Get(ctx context.Context, resource schema.GroupVersionResource, key Key) (*Object, error) {
	return s.exchange(ctx, s.collection(http.MethodGet, resource, key).Name(key.Name))
}

// Create posts an object, typed or not, to the cluster and namespace of a key.
func (s *Server) Create(ctx context.Context, resource schema.GroupVersionResource, key Key, object any) (*Object, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", key, err)
	}
	if s.dryRun != nil && resource.Group != authorizationv1.GroupName { // An access review stores nothing.
		return s.dryRun.create(ctx, resource, key, body)
	}
	s.countWrite(ctx, "create")
	return s.exchange(ctx, s.collection(http.MethodPost, resource, key).Body(body))
}

// Patch applies a change to exactly the version of the object that is given.
// Against any other it fails with a conflict.
func (s *Server) Patch(ctx context.Context, resource schema.GroupVersionResource, object *Object, change Change) (*Object, error) {
	if s.dryRun != nil {
		return s.dryRun.patch(ctx, resource, object, change)
	}
	body, err := json.Marshal(append([]Operation{{Op: "replace", Path: "/metadata/resourceVersion", Value: &object.Version}}, change.Operations...))
	if err != nil {
		return nil, fmt.Errorf("encode a patch for %s: %w", object.Key, err)
	}
	request := s.collection(http.MethodPatch, resource, object.Key).Name(object.Name).
		SetHeader("Content-Type", string(types.JSONPatchType)).Body(body)
	if change.Status {
		request = request.SubResource("status")
	}
	if change.DryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	s.countWrite(ctx, "patch")
	patched, err := s.exchange(ctx, request)
	if apierrors.IsInvalid(err) {
		// The server applies a patch before it compares versions, so a path that has gone hides the conflict.
		if live, getErr := s.Get(ctx, resource, object.Key); getErr == nil && live.Version != object.Version {
			return nil, apierrors.NewConflict(resource.GroupResource(), object.Name, errors.New("the object has changed"))
		}
	}
	return patched, err
}

// Delete deletes exactly the version of the object that is given, so it cannot
// hit a namesake, nor an object that has gained a user or a mark meanwhile.
func (s *Server) Delete(ctx context.Context, resource schema.GroupVersionResource, object *Object, policy metav1.DeletionPropagation) error {
	if s.dryRun != nil {
		s.dryRun.note(ctx, "delete", resource, object.Key)
		return nil
	}
	body, err := json.Marshal(metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:     &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.Version},
		PropagationPolicy: &policy,
	})
	if err != nil {
		return fmt.Errorf("encode a deletion of %s: %w", object.Key, err)
	}
	s.countWrite(ctx, "delete")
	_, err = send(ctx, s.collection(http.MethodDelete, resource, object.Key).Name(object.Name).Body(body))
	return err
}

// IsGone reports whether an error says that the named object does not exist, as
// opposed to its resource or its namespace. On an endpoint even this proves
// nothing, since an unclaimed object gets the same answer.
func IsGone(err error, name string) bool {
	details := notFoundDetails(err)
	return details != nil && details.Name == name && !apierrors.IsUnexpectedServerError(err)
}

// IsNamespaceMissing reports whether a creation failed for lack of its namespace.
func IsNamespaceMissing(err error) bool {
	details := notFoundDetails(err)
	return details != nil && details.Kind == Namespaces.Resource
}

func notFoundDetails(err error) *metav1.StatusDetails {
	if status := new(apierrors.StatusError); apierrors.IsNotFound(err) && errors.As(err, &status) {
		return status.ErrStatus.Details
	}
	return nil
}
