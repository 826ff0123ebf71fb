package kcp

import (
	"cmp"
	"encoding/json"
	"slices"

	apisv1alpha2 "github.com/kcp-dev/sdk/apis/apis/v1alpha2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// claimedVerbs spells out what "*" stands for. kcp grants the verbs that are on both
// the export's list and the binding's, so "*" alone would match no tenant's list.
var claimedVerbs = []any{"*", "create", "delete", "get", "list", "patch", "update", "watch"}

func claimOf(item any) plan.Need {
	resource := schema.GroupResource{Group: text(item, "group"), Resource: text(item, "resource")}
	return plan.Need{GroupResource: resource, IdentityHash: text(item, "identityHash")}
}

func (d document) lacks(claims []any, need plan.Need) bool {
	claimed := slices.ContainsFunc(claims, func(item any) bool { return claimOf(item) == need })
	return !claimed && d.schemaFor(need.GroupResource) == ""
}

// claim adds the claims that the export lacks, and corrects the identity of those that it has. Otherwise
// they stay as they are, even if an administrator has narrowed them. It returns the claims that it has displaced.
func (d document) claim(needs []plan.Need) (added []string, displaced []plan.Need) {
	claims := d.list("permissionClaims")
	for _, need := range needs {
		if !d.lacks(claims, need) {
			continue
		}
		i := slices.IndexFunc(claims, func(item any) bool {
			return claimOf(item).GroupResource == need.GroupResource && !slices.Contains(needs, claimOf(item))
		})
		if i < 0 {
			i, claims = len(claims), append(claims, d.newClaim(need.GroupResource))
		} else {
			displaced = append(displaced, claimOf(claims[i]))
		}
		identify(claims[i], need)
		if !d.isV1alpha1() {
			d.noteForV1alpha1(need)
		}
		added = append(added, need.String())
	}
	if len(added) > 0 {
		slices.SortStableFunc(claims, func(a, b any) int {
			first, second := claimOf(a), claimOf(b)
			return cmp.Or(cmp.Compare(first.Group, second.Group), cmp.Compare(first.Resource, second.Resource))
		})
		spec.MakeMap(d)["permissionClaims"] = claims
	}
	return added, displaced
}

func (d document) newClaim(resource schema.GroupResource) map[string]any {
	if d.isV1alpha1() {
		return v1alpha1Claim(resource)
	}
	return map[string]any{"group": resource.Group, "resource": resource.Resource, "verbs": claimedVerbs}
}

func v1alpha1Claim(resource schema.GroupResource) map[string]any {
	return map[string]any{"group": resource.Group, "resource": resource.Resource, "all": true}
}

func identify(claim any, need plan.Need) any {
	fields, _ := claim.(map[string]any)
	fields["identityHash"] = need.IdentityHash
	if need.IdentityHash == "" {
		delete(fields, "identityHash")
	}
	return fields
}

// noteForV1alpha1 puts a claim into the annotation from which kcp fills in "all"
// for clients of v1alpha1. Without it, kcp refuses every write that they make.
func (d document) noteForV1alpha1(need plan.Need) {
	const key = apisv1alpha2.PermissionClaimsV1Alpha1Annotation
	annotations := object.Annotations.MakeMap(d)
	var noted []any
	_ = json.Unmarshal([]byte(text(annotations, key)), &noted) // It may be absent.
	noted = slices.DeleteFunc(noted, func(item any) bool { return claimOf(item).GroupResource == need.GroupResource })
	annotations[key] = string(object.Encode(append(noted, identify(v1alpha1Claim(need.GroupResource), need))))
}
