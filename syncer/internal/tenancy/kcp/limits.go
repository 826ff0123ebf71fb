package kcp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apisv1alpha2 "github.com/kcp-dev/sdk/apis/apis/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// Limits reads the tenant's APIBinding. As v1alpha1, that has verbs and selectors only in an annotation.
func (w workspace) Limits(resource schema.GroupResource) tenancy.Limits {
	found, _ := w.reader.Select(bindings, "", labels.Everything()) // Granted reports the error.
	for _, binding := range found {
		var claims []apisv1alpha2.AcceptablePermissionClaim
		_ = json.Unmarshal([]byte(binding.Annotation(apisv1alpha2.AcceptablePermissionClaimsAnnotation)), &claims)
		for _, claim := range claims {
			if claim.Group == resource.Group && claim.Resource == resource.Resource &&
				claim.State == apisv1alpha2.ClaimAccepted {
				return limitsOf(claim.ScopedPermissionClaim, resource)
			}
		}
	}
	return tenancy.Limits{}
}

func limitsOf(claim apisv1alpha2.ScopedPermissionClaim, resource schema.GroupResource) (limits tenancy.Limits) {
	const accepts = "the workspace's APIBinding accepts the permission claim on %s only for "
	if !slices.Contains(claim.Verbs, "*") {
		limits.ReadOnly = !slices.Contains(claim.Verbs, "patch")
		limits.Verbs = failure.Public(fmt.Sprintf(accepts+`the verbs %s; accept the verb "*"`,
			resource, strings.Join(claim.Verbs, ", ")))
	}
	if selector := claim.Selector.LabelSelector; !claim.Selector.MatchAll && selector.Size() > 0 {
		limits.Selector = failure.Public(fmt.Sprintf(accepts+"objects that match the selector %s; "+
			"give the object such labels, or accept the claim with matchAll", resource, metav1.FormatLabelSelector(&selector)))
	}
	return limits
}
