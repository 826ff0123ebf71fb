package kcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/sdk/apis/core"
	corev1alpha1 "github.com/kcp-dev/sdk/apis/core/v1alpha1"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

var (
	logicalClusters = object.TenantSide.Resource(corev1alpha1.SchemeGroupVersion.WithResource("logicalclusters"))
	bindings        = object.TenantSide.Resource(apisv1alpha1.SchemeGroupVersion.WithResource("apibindings"))
)

// TenantAnnotation is where kcp names the workspace of each object.
const TenantAnnotation = logicalcluster.AnnotationKey

// OwnsKey tells the labels and annotations that kcp keeps on objects.
func OwnsKey(key string) bool {
	return key == TenantAnnotation || strings.HasPrefix(key, "claimed.internal.apis.kcp.io/")
}

// Workspaces routes requests to the workspaces behind an endpoint.
type Workspaces struct{}

// Prefix implements [apiserver.Router].
func (Workspaces) Prefix(tenant string) string { return "clusters/" + cmp.Or(tenant, "*") }

// TenantOf implements [apiserver.Router]. kcp sets the annotation on every read, so no tenant can forge it.
func (Workspaces) TenantOf(obj *object.Object) string {
	return obj.Annotation(TenantAnnotation)
}

// A workspace is a tenant.
type workspace struct{ reader tenancy.Reader }

func notGranted(resource schema.GroupResource) error {
	return failure.Public("the workspace's APIBinding must accept the permission claim on " + resource.String())
}

func (w workspace) Path() (string, error) {
	cluster, err := w.reader.Get(logicalClusters, "", corev1alpha1.LogicalClusterName)
	if cluster == nil {
		return "", cmp.Or(err, notGranted(logicalClusters.GroupResource()))
	}
	return cluster.Annotation(core.LogicalClusterPathAnnotationKey), nil
}

// InSight goes by the tenant's APIBinding.
func (w workspace) InSight() (bool, error) {
	found, err := w.reader.Select(bindings, "", labels.Everything())
	if errors.Is(err, failure.ErrFilling) {
		return false, err
	}
	return slices.ContainsFunc(found, func(binding *object.Object) bool {
		return binding.Field("status.phase").Str == "Bound" && !binding.Terminating()
	}), nil
}

// Granted reads the tenant's APIBinding, since an endpoint hides what is not
// granted just as if it did not exist. Where bindings are not served, it passes.
func (w workspace) Granted(resource schema.GroupResource) error {
	found, err := w.reader.Select(bindings, "", labels.Everything())
	if errors.Is(err, failure.ErrFilling) {
		return err
	}
	if len(found) == 0 {
		return nil
	}
	lists := func(binding *object.Object, path string) bool {
		return slices.ContainsFunc(binding.Field(path).Array(), func(item gjson.Result) bool {
			return resourceIn(item) == resource
		})
	}
	err = notGranted(resource)
	for _, binding := range found {
		accepted := lists(binding, acceptedClaims)
		if lists(binding, boundResources) || accepted && lists(binding, "status.appliedPermissionClaims") {
			return nil
		}
		if accepted { // kcp is about to apply it, so this is worth no warning yet.
			err = fmt.Errorf("%w: %w", failure.ErrStale, notGranted(resource))
		}
	}
	return err
}

// A Workspace is a tenant as a command sees it.
type Workspace struct {
	Endpoint *apiserver.Server
	// Path is empty unless it has granted its logical cluster. The path on a binding can be a tenant's own invention.
	Path string
}

// Workspaces lists those that any endpoint shows, by their logical clusters.
func (p *Provider) Workspaces(ctx context.Context) (map[string]Workspace, error) {
	workspaces := map[string]Workspace{}
	for _, e := range p.Endpoints("") {
		query := apiserver.Query{Resource: bindings.GroupVersionResource, MetadataOnly: true}
		found, _, err := e.Server().List(ctx, query, "")
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("%s: %w", e.Server().URL, err)
		}
		query.Resource = logicalClusters.GroupVersionResource
		granted, _, _ := e.Server().List(ctx, query, "") // Most exports do not claim them.
		for _, binding := range found {
			workspaces[binding.Tenant] = Workspace{Endpoint: e.Server()}
		}
		for _, cluster := range granted {
			workspaces[cluster.Tenant] = Workspace{e.Server(), cluster.Annotation(core.LogicalClusterPathAnnotationKey)}
		}
	}
	return workspaces, nil
}

// Resolve asks kcp for the logical cluster at a path, which takes the right to read that in its workspace.
func (p *Provider) Resolve(ctx context.Context, path string) (string, error) {
	server, err := p.server(workspaceInURL.ReplaceAllLiteralString(p.home.URL, "/clusters/"+url.PathEscape(path)),
		apiserver.Settings{})
	if err != nil {
		return "", err
	}
	key := object.Key{Name: corev1alpha1.LogicalClusterName}
	cluster, err := server.GetMetadata(ctx, logicalClusters.GroupVersionResource, key)
	if err != nil {
		return "", err
	}
	return cluster.Annotation(TenantAnnotation), nil
}

// logicalName matches what kcp calls a logical cluster.
var logicalName = regexp.MustCompile(`^(root|[0-9a-z]{16})$`)

// MayNameWorkspace reports whether a text can be a workspace's path or its logical cluster.
func MayNameWorkspace(text string) bool {
	return strings.Contains(text, ":") || logicalName.MatchString(text)
}

// HasNoTenants reports whether a shard says so. One that is broken answers 404 to this too.
func HasNoTenants(ctx context.Context, shard *apiserver.Server) bool {
	found, _, err := shard.List(ctx, apiserver.Query{Resource: bindings.GroupVersionResource}, "APIBinding")
	return err == nil && len(found) == 0
}
