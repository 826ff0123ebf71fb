package cluster

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// AccountNamespace holds the agent's ServiceAccount in a tenant's cluster.
	AccountNamespace = "syncvisor-tenant"
	// AccountLabel holds the name of the TenantCluster that an account is for.
	AccountLabel = record.Prefix + "tenant-cluster"
	// AccountAnnotation holds the rest of that TenantCluster.
	AccountAnnotation = record.Prefix + "registration"
)

var (
	reading   = []string{"get", "list", "watch"}
	following = []string{"get", "list", "watch", "patch"}
	writing   = []string{"get", "list", "watch", "create", "patch"}
)

// An Invitation is what a cluster's administrator is asked to apply.
type Invitation struct {
	// Registration is the one that is to come of it.
	Registration *Registration
	// Agent is the agent's name, and ServiceID the ID of its cluster.
	Agent, ServiceID string
	// Account replaces the name that the ServiceAccount would get from those.
	Account string
	// Plans are those of the selected definitions, and CRDs what they publish.
	Plans []*plan.Plan
	CRDs  []*object.CRD
	// ClusterScoped tells the related resources that have no namespace on the tenant's side.
	ClusterScoped func(resource schema.GroupResource) bool
}

// rules returns what the agent needs across the cluster, and in each namespace that it serves.
func (i Invitation) rules() (wide, local plan.Grants) {
	confined := i.Registration.Spec.Namespaces
	in := func(namespaced bool) *plan.Grants {
		if namespaced && len(confined) > 0 {
			return &local
		}
		return &wide
	}
	var published, consulted []string
	readsNamespaces := false
	for _, p := range i.Plans {
		published = append(published, p.Tenant.GroupResource().String())
		if !p.Sync {
			continue
		}
		in(p.Tenant.Namespaced).Add(p.Tenant.GroupVersionResource, "", writing) // Only syncvisor adopt creates a source.
		if p.Tenant.HasStatus {
			in(p.Tenant.Namespaced).Add(p.Tenant.GroupVersionResource, "/status", []string{"patch"})
		}
		in(true).Add(apiserver.Events, "", writing)
		readsNamespaces = readsNamespaces || p.NamespaceFilter != nil || len(p.Related) > 0

		for _, entry := range p.Related {
			resource := entry.On(object.TenantSide)
			grants := in(!i.ClusterScoped(resource.GroupResource()))
			if entry.Origin == object.TenantSide {
				grants.Add(resource, "", following)
				if resource.Group != "" {
					consulted = append(consulted, resource.GroupResource().String())
				}
				continue
			}
			grants.Add(resource, "", plan.Verbs.Copies)
			if entry.SyncStatus {
				grants.Add(resource, "/status", plan.Verbs.StatusOfCopies)
			}
			if entry.Namespaces != nil && len(confined) == 0 {
				wide.Add(object.Namespaces, "", []string{"create"})
			}
		}
	}

	named := func(resource schema.GroupVersionResource, verbs, names []string) {
		if len(names) > 0 { // Without any, the rule would cover all.
			wide = append(wide, rbacv1.PolicyRule{
				APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: verbs,
				ResourceNames: slices.Compact(slices.Sorted(slices.Values(names))),
			})
		}
	}
	if readsNamespaces && len(confined) == 0 {
		wide.Add(object.Namespaces, "", reading)
	} else if readsNamespaces {
		named(object.Namespaces, reading, confined)
	}
	named(object.Namespaces, []string{"get"}, []string{metav1.NamespaceSystem})
	named(apiserver.CRDs, []string{"get", "patch"}, published)
	named(apiserver.CRDs, []string{"get"}, consulted)
	return wide, local
}

// account tells providers apart, since a cluster may have several whose agents have the default name.
func (i Invitation) account() string {
	if i.Account != "" {
		return i.Account
	}
	sum := sha256.Sum256([]byte(i.ServiceID + "/" + i.Registration.Namespace))
	return fmt.Sprintf("%s-%x", i.Agent, sum[:3])
}

// Manifests returns the objects, in the order in which they can be applied.
func (i Invitation) Manifests() (all []runtime.Object) {
	add := func(version schema.GroupVersion, kind string, obj runtime.Object) {
		obj.GetObjectKind().SetGroupVersionKind(version.WithKind(kind))
		all = append(all, obj)
	}
	for _, crd := range i.CRDs {
		add(apiserver.CRDs.GroupVersion(), "CustomResourceDefinition", crd)
	}

	core, rbac, name := corev1.SchemeGroupVersion, rbacv1.SchemeGroupVersion, i.account()
	add(core, "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: AccountNamespace}})
	metadata := metav1.ObjectMeta{
		Namespace: AccountNamespace, Name: name, Labels: map[string]string{AccountLabel: i.Registration.Name},
		Annotations: map[string]string{AccountAnnotation: string(object.Encode(i.Registration))},
	}
	add(core, "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: metadata, AutomountServiceAccountToken: new(false)})
	add(core, "Secret", &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken, ObjectMeta: metav1.ObjectMeta{
		Namespace: AccountNamespace, Name: name, Annotations: map[string]string{corev1.ServiceAccountNameKey: name},
	}})

	wide, local := i.rules()
	role := metav1.ObjectMeta{Name: AccountNamespace + ":" + name}
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: AccountNamespace, Name: name}}
	to := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbac.Group, Kind: kind, Name: role.Name}
	}
	add(rbac, "ClusterRole", &rbacv1.ClusterRole{ObjectMeta: role, Rules: wide})
	add(rbac, "ClusterRoleBinding",
		&rbacv1.ClusterRoleBinding{ObjectMeta: role, RoleRef: to("ClusterRole"), Subjects: account})
	for _, role.Namespace = range i.Registration.Spec.Namespaces {
		add(rbac, "Role", &rbacv1.Role{ObjectMeta: role, Rules: local})
		add(rbac, "RoleBinding", &rbacv1.RoleBinding{ObjectMeta: role, RoleRef: to("Role"), Subjects: account})
	}
	return all
}
