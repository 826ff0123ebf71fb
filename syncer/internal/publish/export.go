package publish

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	apisv1alpha2 "github.com/kcp-dev/sdk/apis/apis/v1alpha2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// document is the content of an APIExport in v1alpha1 or v1alpha2. It is edited
// unstructured, so that fields which this release does not know survive.
type document map[string]any

func (d document) isV1alpha1() bool { return d["apiVersion"] == "apis.kcp.io/v1alpha1" }

func (d document) entriesField() string {
	if d.isV1alpha1() {
		return "latestResourceSchemas"
	}
	return "resources"
}

func (d document) list(field string) []any {
	list, _ := kube.LookupMap(d, "spec")[field].([]any)
	return list
}

func text(item any, field string) string {
	fields, _ := item.(map[string]any)
	value, _ := fields[field].(string)
	return value
}

// schemaOf returns the schema that an entry names, in either version.
func schemaOf(entry any) string {
	name, _ := entry.(string)
	return cmp.Or(name, text(entry, "schema"))
}

// ResourceOf returns the resource of a schema named prefix.plural.group.
func ResourceOf(schemaName string) schema.GroupResource {
	_, resource, _ := strings.Cut(schemaName, ".")
	return schema.ParseGroupResource(resource)
}

// schemaFor returns the name of the schema that the export offers for a resource, or "".
func (d document) schemaFor(resource schema.GroupResource) string {
	for _, entry := range d.list(d.entriesField()) {
		if ResourceOf(schemaOf(entry)) == resource {
			return schemaOf(entry)
		}
	}
	return ""
}

// offer makes a schema the export's only one for its resource. Other entries stay.
func (d document) offer(schemaName string) {
	resource := ResourceOf(schemaName)
	if d.schemaFor(resource) == schemaName {
		return
	}
	entries := slices.DeleteFunc(d.list(d.entriesField()), func(entry any) bool { return ResourceOf(schemaOf(entry)) == resource })
	if d.isV1alpha1() {
		entries = append(entries, schemaName)
	} else {
		entries = append(entries, map[string]any{
			"group": resource.Group, "name": resource.Resource, "schema": schemaName,
			"storage": map[string]any{"crd": map[string]any{}},
		})
	}
	slices.SortStableFunc(entries, func(a, b any) int {
		return strings.Compare(ResourceOf(schemaOf(a)).String(), ResourceOf(schemaOf(b)).String())
	})
	kube.Submap(d, "spec")[d.entriesField()] = entries
}

// claim adds the claims that the export lacks, and returns their resources. An
// existing claim stays as it is, even if an administrator has narrowed it.
func (d document) claim(wanted []plan.Claim) (added []string) {
	claims := d.list("permissionClaims")
	for _, claim := range wanted {
		exists := slices.ContainsFunc(claims, func(item any) bool {
			return text(item, "group") == claim.Group && text(item, "resource") == claim.Resource && text(item, "identityHash") == claim.IdentityHash
		})
		if exists || d.schemaFor(claim.GroupResource) != "" {
			continue
		}
		item := map[string]any{"group": claim.Group, "resource": claim.Resource}
		if claim.IdentityHash != "" {
			item["identityHash"] = claim.IdentityHash
		}
		if item["all"] = true; !d.isV1alpha1() {
			d.noteForV1alpha1(item)
			delete(item, "all")
			item["verbs"] = []any{"*"}
		}
		claims, added = append(claims, item), append(added, claim.String())
	}
	if len(added) > 0 {
		slices.SortStableFunc(claims, func(a, b any) int {
			return cmp.Or(strings.Compare(text(a, "group"), text(b, "group")), strings.Compare(text(a, "resource"), text(b, "resource")))
		})
		kube.Submap(d, "spec")["permissionClaims"] = claims
	}
	return added
}

// noteForV1alpha1 adds a claim to the annotation from which kcp fills in "all"
// for clients of v1alpha1. Without it, kcp refuses every write that they make.
func (d document) noteForV1alpha1(claim map[string]any) {
	annotations := kube.Submap(d, "metadata", "annotations")
	var noted []any
	_ = json.Unmarshal([]byte(text(annotations, apisv1alpha2.PermissionClaimsV1Alpha1Annotation)), &noted) // It may be absent.
	encoded, _ := json.Marshal(append(noted, claim))                                                       // Decoded JSON always encodes.
	annotations[apisv1alpha2.PermissionClaimsV1Alpha1Annotation] = string(encoded)
}

// sign names the agent on an export that has no name yet, or that it is
// changing anyway. Two agents that each insisted would never leave it still.
func (d document) sign(agent string, changing bool) {
	if _, signed := kube.Lookup(d, "metadata", "annotations", link.AgentKey); changing || !signed {
		kube.Submap(d, "metadata", "annotations")[link.AgentKey] = agent
	}
}
