package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// ownershipKeys start the labels and annotations by which deployment and backup tools
// recognise their objects. Such a tool prunes or restores what it takes for its own.
var ownershipKeys = []string{
	"argocd.argoproj.io/", "app.kubernetes.io/instance",
	"kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "fluxcd.io/sync-",
	"fluxcd.controlplane.io/", "resourceset.fluxcd.controlplane.io/",
	"meta.helm.sh/", "helm.sh/", "app.kubernetes.io/managed-by",
	"velero.io/", "backup.velero.io/",
	"kapp.k14s.io/", "applyset.kubernetes.io/", "applyset.k8s.io/",
	"config.k8s.io/owning-inventory", "cli-utils.sigs.k8s.io/", "configmanagement.gke.io/", "configsync.gke.io/",
	"objectset.rio.cattle.io/", "fleet.cattle.io/", "pulumi.com/", "tanka.dev/", "instance.timoni.sh/", "kluctl.io/",
	"werf.io/", "project.werf.io/", "kubecfg.ksonnet.io/", "qbec.io/", "skaffold.dev/", "pipecd.dev/",
	"moniker.spinnaker.io/", "artifact.spinnaker.io/", "projectsveltos.io/", "apps.open-cluster-management.io/",
	"app.oam.dev/name", "app.oam.dev/component", "kro.run/", "aws.cdk.eks/prune-",
}

// keyFilter decides which labels, or which annotations, are copied.
type keyFilter struct {
	v1alpha1.KeyFilter

	Requests []string `json:"requests,omitempty"`
}

func compileKeyFilters(spec *v1alpha1.Propagation, at *field.Path, faults *expr.Faults) map[string]keyFilter {
	propagation := ptr.Deref(spec, v1alpha1.Propagation{})
	if propagation.Labels != nil && slices.Contains(propagation.Labels.Deny, record.PropagationAnnotation) {
		faults.Warn(at.Child("labels", "deny"), "%s is an annotation, so deny it there", record.PropagationAnnotation)
	}
	return map[string]keyFilter{
		"labels":      compileKeyFilter(propagation.Labels, at.Child("labels"), faults),
		"annotations": compileKeyFilter(propagation.Annotations, at.Child("annotations"), faults),
	}
}

func compileKeyFilter(spec *v1alpha1.KeyFilter, at *field.Path, faults *expr.Faults) keyFilter {
	filter := keyFilter{KeyFilter: ptr.Deref(spec, v1alpha1.KeyFilter{})}
	check := func(prefixes []string, at *field.Path) {
		for i, prefix := range prefixes {
			if strings.ContainsAny(prefix, "* ") {
				faults.Add(at.Index(i), "%q: this is a plain prefix such as example.com/, without wildcards or spaces", prefix)
			}
		}
	}
	check(filter.Allow, at.Child("allow"))
	check(filter.Deny, at.Child("deny"))
	return filter
}

func (f keyFilter) denies(key string) bool {
	return slices.ContainsFunc(f.Deny, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func (f keyFilter) passes(key string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	if f.denies(key) || slices.Contains(f.Requests, key) || len(f.Allow) > 0 && !slices.ContainsFunc(f.Allow, starts) {
		return false
	}
	// An ownership key needs an allowed prefix that is at least as long as its own.
	owned := slices.IndexFunc(ownershipKeys, starts)
	return owned < 0 || slices.ContainsFunc(f.Allow, func(prefix string) bool {
		return starts(prefix) && len(prefix) >= len(ownershipKeys[owned])
	})
}

// withRequests returns the primary's filters, by which requests are not copied like other annotations, and their keys.
func withRequests(
	shared map[string]keyFilter, spec *v1alpha1.Propagation, at *field.Path, faults *expr.Faults,
) (map[string]keyFilter, []string) {
	keys, annotations := ptr.Deref(spec, v1alpha1.Propagation{}).Requests, shared["annotations"]
	for i, key := range keys {
		switch {
		case len(validation.IsQualifiedName(strings.ToLower(key))) > 0:
			faults.Add(at.Index(i), "%q is not the whole key of an annotation, such as example.com/restart", key)
		case strings.Contains(key, record.Prefix):
			faults.Add(at.Index(i), "the keys under %s are the agent's own", record.Prefix)
		}
	}
	annotations.Requests = keys
	return map[string]keyFilter{"labels": shared["labels"], "annotations": annotations}, keys
}
