package testbed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// ExportName is the name of the export and of its slice in examples/kcp.
const ExportName = "services"

var serial atomic.Int32

func uniqueName(prefix string) string { return fmt.Sprint(prefix, serial.Add(1)) }

// Provider is a workspace that is set up from examples/kcp.
type Provider struct {
	*Client

	Path string

	kcp *KCP
	// placed counts its tenants.
	placed atomic.Int32
}

// NewProvider makes a workspace with an export, its slice, and the agent's roles.
func (k *KCP) NewProvider(t T, name string) *Provider {
	t.Helper()
	client, _ := k.NewWorkspace(t, name)
	client.Create("%s", strings.ReplaceAll(ReadFile(t, "examples/kcp/provider.yaml"), "root:provider", "root:"+name))
	return &Provider{Client: client, Path: "root:" + name, kcp: k}
}

// Export returns a handle on the APIExport.
func (p *Provider) Export() Object {
	return p.Object("apis.kcp.io/v1alpha1", "APIExport", "", ExportName)
}

// AgentConfig returns the agent's credentials for the workspace.
func (p *Provider) AgentConfig() *rest.Config {
	config := rest.CopyConfig(p.Config)
	config.BearerToken = p.kcp.AgentTokens[0]
	return config
}

// Tenant is a workspace that has bound the export, or the part that a [TenantCluster] has in common with one.
type Tenant struct {
	*Client

	Name, Cluster      string
	Workspace, Binding Object
	// Home is the namespace for orders. Empty means default.
	Home string
}

// NewTenant binds the export as in examples/kcp, but without the claims on some resources.
// Tenants take turns on the shards, and the first is not on the provider's.
func (p *Provider) NewTenant(withheld ...string) *Tenant {
	p.t.Helper()
	shards := p.kcp.Shards()
	return p.NewTenantOn(shards[int(p.placed.Add(1))%len(shards)], withheld...)
}

// NewTenantOn is [Provider.NewTenant] on a shard.
func (p *Provider) NewTenantOn(shard *KCP, withheld ...string) *Tenant {
	p.t.Helper()
	tenant := &Tenant{Name: uniqueName("tenant-")}
	tenant.Client, tenant.Cluster = p.kcp.newWorkspaceOn(p.t, shard, tenant.Name)
	tenant.Workspace = p.kcp.Workspace(p.t, "root").Object("tenancy.kcp.io/v1alpha1", "Workspace", "", tenant.Name)
	return p.Bind(tenant, withheld...)
}

// BindRoot makes the root workspace a tenant.
func (p *Provider) BindRoot() *Tenant {
	p.t.Helper()
	return p.Bind(&Tenant{Client: p.kcp.Workspace(p.t, "root"), Name: "root", Cluster: "root"})
}

// Bind creates a tenant's binding, which must not exist, and waits until it is in force.
func (p *Provider) Bind(tenant *Tenant, withheld ...string) *Tenant {
	p.t.Helper()
	binding := Documents(p.t, ReadFile(p.t, "examples/kcp/tenant.yaml"))[0]
	Must(p.t, unstructured.SetNestedField(binding.Object, p.Path, "spec", "reference", "export", "path"))
	Must(p.t, unstructured.SetNestedSlice(binding.Object, claims(p.t, withheld), "spec", "permissionClaims"))
	Eventually(p.t, func() (err error) {
		tenant.Binding, err = tenant.TryCreate(binding)
		return err
	})
	tenant.Binding.Await("status.phase", "Bound")
	tenant.Object("v1", "Namespace", "", "default").Await("status.phase", "Active")
	return tenant
}

func claims(t T, withheld []string) []any {
	all, _, _ := unstructured.NestedSlice(Documents(t, ReadFile(t, "examples/kcp/tenant.yaml"))[0].Object, "spec", "permissionClaims")
	return slices.DeleteFunc(all, func(claim any) bool { return slices.Contains(withheld, claim.(map[string]any)["resource"].(string)) })
}

// Withhold accepts every claim but those on some resources.
func (t *Tenant) Withhold(resources ...string) {
	t.t.Helper()
	encoded, err := json.Marshal(claims(t.t, resources))
	Must(t.t, err)
	t.Binding.Patch("spec: {permissionClaims: %s}", encoded)
}

// World is one provider's share of a [Bed]: a workspace, and in the service
// cluster an API group, a namespace and an account for its agents.
type World struct {
	// Provider is nil in a world without kcp.
	*Provider

	T       T
	Bed     *Bed
	Name    string
	Group   string
	Service *Client
	// Account is the agents' credentials for the service cluster.
	Account *rest.Config

	servesClusters bool
}

// NewWorld sets up a provider whose agents have only the rights that every agent needs.
func (b *Bed) NewWorld(t T) *World {
	t.Helper()
	w := b.newWorld(t, uniqueName("world-"))
	w.Provider = b.KCP.NewProvider(t, w.Name)
	return w
}

// NewRegion returns the same provider, with the same names, in a service cluster of its own.
func (w *World) NewRegion() *World {
	w.T.Helper()
	bed := *w.Bed
	bed.Service = StartService(w.T)
	region := bed.newWorld(w.T, w.Name)
	region.Provider = w.Provider
	if w.servesClusters {
		region.ServeClusters()
	}
	return region
}

func (b *Bed) newWorld(t T, name string) *World {
	t.Helper()
	w := &World{T: t, Bed: b, Name: name, Group: name + ".example.com", Service: NewClient(t, b.Service.Admin)}
	w.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
	w.Service.Create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: syncvisor, namespace: %s}}", name)
	w.GrantRules(`[
		{apiGroups: [syncagent.kcp.io], resources: [publishedresources], verbs: [get, list, watch]},
		{apiGroups: [syncagent.kcp.io], resources: [publishedresources/status], verbs: [patch]},
		{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]},
		{apiGroups: [""], resources: [namespaces], verbs: [create]},
		{apiGroups: [""], resources: [events], verbs: [create]},
		{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]`)

	w.Service.Create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: syncvisor, namespace: %s},
		rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}`, name)
	w.Service.Create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: syncvisor, namespace: %s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: syncvisor}, subjects: [{kind: ServiceAccount, namespace: %[1]s, name: syncvisor}]}`, name)

	w.Account = rest.CopyConfig(b.Service.Admin)
	w.Account.BearerToken = w.NewToken()
	return w
}

// NewToken returns another token of the agents' account in the service cluster.
func (w *World) NewToken() string {
	w.T.Helper()
	clients, err := kubernetes.NewForConfig(w.Bed.Service.Admin)
	Must(w.T, err)
	token, err := clients.CoreV1().ServiceAccounts(w.Name).CreateToken(w.T.Context(), "syncvisor",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}, metav1.CreateOptions{})
	Must(w.T, err)
	return token.Status.Token
}

// GrantRules gives the agents a list of RBAC rules, and returns the role.
func (w *World) GrantRules(rules string) Object {
	w.T.Helper()
	name := uniqueName(w.Name + "-")
	w.Service.Create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, namespace: %s, name: syncvisor}]}`, name, w.Name)
	return w.Service.Create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: %s}", name, rules)
}

// Grant gives the agents the documented rights on kinds that they make copies of.
func (w *World) Grant(group string, resources ...string) Object {
	w.T.Helper()
	return w.GrantRules(fmt.Sprintf("[{apiGroups: [%q], resources: [%s], verbs: [get, list, watch, create, patch, delete]}]", group, strings.Join(resources, ",")))
}

// Kind describes a CRD in the world's group. By default it is namespaced, has a
// status subresource, and takes any spec and status.
type Kind struct {
	Name          string
	Cluster       bool
	NoSubresource bool
	Spec, Status  string
}

// CRD returns the YAML of a kind's CRD.
func (w *World) CRD(kind Kind) string {
	const anything = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	scope, subresources := "Namespaced", "{status: {}}"
	if kind.Cluster {
		scope = "Cluster"
	}
	if kind.NoSubresource {
		subresources = "{}"
	}
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
		spec: {group: %[2]s, scope: %[3]s, names: {kind: %[4]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true, subresources: %[5]s,
		schema: {openAPIV3Schema: {type: object, properties: {spec: %[6]s, status: %[7]s}}}}]}}`,
		strings.ToLower(kind.Name), w.Group, scope, kind.Name, subresources, cmp.Or(kind.Spec, anything), cmp.Or(kind.Status, anything))
}

// Install creates a kind's CRD and grants the agents their rights on it.
func (w *World) Install(kind Kind) Object {
	w.T.Helper()
	w.Grant(w.Group, strings.ToLower(kind.Name)+"s")
	return w.Service.InstallCRD(w.CRD(kind))
}

// Define creates a definition for a kind of the world's group. more holds further fields of its spec, as flow YAML.
func (w *World) Define(kind string, more ...string) Object {
	w.T.Helper()
	return w.DefineAs(strings.ToLower(kind), append(more, fmt.Sprintf("resource: {apiGroup: %s, kind: %s}", w.Group, kind))...)
}

// DefineAs creates a definition from the fields of its spec.
func (w *World) DefineAs(name string, fields ...string) Object {
	w.T.Helper()
	return w.Service.Create("{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: %s-%s, labels: {world: %[1]s}}, spec: {%[3]s}}",
		w.Name, name, strings.Join(fields, ", "))
}

// Order creates an object of the world's group in a tenant's home. more holds further top-level fields.
func (w *World) Order(tenant *Tenant, kind, name string, more ...string) Object {
	w.T.Helper()
	return tenant.Create("{apiVersion: %s/v1, kind: %s, metadata: {name: %s, namespace: %s}, %s}", w.Group, kind, name, cmp.Or(tenant.Home, "default"), strings.Join(more, ", "))
}

// Copies returns a handle on all of a kind's objects in the service cluster.
func (w *World) Copies(kind string) Object { return w.Service.Object(w.Group+"/v1", kind, "", "") }

// CopiesOf returns the objects in a collection that are marked as copies of a tenant's object.
func CopiesOf(collection Object, tenant *Tenant, source Object) []Object {
	var copies []Object
	for _, candidate := range collection.List("syncagent.kcp.io/remote-object-cluster=" + tenant.Cluster) {
		if candidate.Get(Annotation("syncagent.kcp.io/remote-object-name")).Str == source.Name &&
			candidate.Get(Annotation("syncagent.kcp.io/remote-object-namespace")).Str == source.Namespace {
			copies = append(copies, collection.Named(candidate.Get("metadata.namespace").Str, candidate.Get("metadata.name").Str))
		}
	}
	return copies
}

// AwaitCopy waits for a tenant's object to have a copy in a collection, and fails if it has several.
func AwaitCopy(collection Object, tenant *Tenant, source Object) Object {
	tenant.t.Helper()
	var copies []Object
	Eventually(tenant.t, func() error {
		copies = CopiesOf(collection, tenant, source)
		return Unless(len(copies) > 0, "%s has no copy", source)
	})
	Must(tenant.t, Unless(len(copies) == 1, "%s has several copies: %v", source, copies))
	return copies[0]
}

// CopyOf is [AwaitCopy] for a kind that is published under its own name.
func (w *World) CopyOf(tenant *Tenant, source Object) Object {
	w.T.Helper()
	return AwaitCopy(Object{client: w.Service, Resource: source.Resource}, tenant, source)
}

// Annotation returns the gjson path of an annotation.
func Annotation(key string) string { return "metadata.annotations." + gjson.Escape(key) }

// Label returns the gjson path of a label.
func Label(key string) string { return "metadata.labels." + gjson.Escape(key) }
