//go:build crds

package e2e_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

var crdDirectory = flag.String("crds", "", "a directory with operators' CRDs, one to a file")

// An operatorOrder takes one kind through its life. Each of edit and status sets one field, given as path and value.
type operatorOrder struct {
	definition, spec string
	edit, status     [2]string
}

const condition = `[{"lastTransitionTime":"2030-01-01T00:00:00Z","message":"m","observedGeneration":2,"reason":"Up","status":"True","type":"Ready"}]`

var operatorOrders = map[string]operatorOrder{
	"clusters.postgresql.cnpg.io": {
		spec: "{instances: 2, storage: {size: 1Gi}}", edit: [2]string{"instances", "3"}, status: [2]string{"conditions", condition},
	},
	"backups.postgresql.cnpg.io": { // Its spec is immutable.
		spec: "{cluster: {name: main}}", status: [2]string{"phase", "completed"},
	},
	"scheduledbackups.postgresql.cnpg.io": {
		spec: "{cluster: {name: main}, schedule: '0 0 0 * * *'}", edit: [2]string{"suspend", "true"}, status: [2]string{"error", "none"},
	},
	"machinedeployments.cluster.x-k8s.io": {
		spec: `{clusterName: c, selector: {matchLabels: {a: b}}, template: {spec: {clusterName: c, bootstrap: {dataSecretName: s},
			infrastructureRef: {apiGroup: i.example.com, kind: M, name: m}}}}`,
		edit: [2]string{"replicas", "3"}, status: [2]string{"conditions", condition},
	},
	"bucketclaims.objectstorage.k8s.io": { // Its spec is immutable.
		spec: "{bucketClassName: standard, protocols: [S3]}", status: [2]string{"readyToUse", "true"},
	},
	"objects.kubernetes.crossplane.io": {
		spec: "{managementPolicies: [Observe], forProvider: {manifest: {apiVersion: v1, kind: Namespace, metadata: {name: ns}}}}",
		edit: [2]string{"watch", "true"}, status: [2]string{"observedGeneration", "2"},
	},
	"gateways.gateway.networking.k8s.io": {
		spec:   "{gatewayClassName: a, listeners: [{name: web, port: 80, protocol: HTTP}]}",
		edit:   [2]string{"gatewayClassName", "b"},
		status: [2]string{"listeners", `[{"attachedRoutes":0,"conditions":` + condition + `,"name":"web"}]`},
	},
	"rayjobs.ray.io": {
		definition: "synchronization: {enabled: true, listKeys: {spec.rayClusterSpec.workerGroupSpecs: [groupName]}}",
		spec:       "{entrypoint: a, rayClusterSpec: {headGroupSpec: {template: {}}, workerGroupSpecs: [{groupName: g, template: {}}]}}",
		edit:       [2]string{"entrypoint", "b"}, status: [2]string{"jobStatus", "RUNNING"},
	},
	"alertmanagerconfigs.monitoring.coreos.com": {
		spec: "{receivers: [{name: team}]}", edit: [2]string{"route", `{"receiver":"team"}`},
		status: [2]string{"bindings", `[{"group":"monitoring.coreos.com","name":"a","namespace":"b","resource":"alertmanagers"}]`},
	},
}

// TestOperatorsCRDs publishes every CRD in a directory. Files with one name are releases, and are installed in turn.
func TestOperatorsCRDs(t *testing.T) {
	releases := map[string][]*unstructured.Unstructured{}
	testbed.Must(t, filepath.WalkDir(*crdDirectory, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		for _, crd := range testbed.Documents(t, string(text)) {
			releases[crd.GetName()] = append(releases[crd.GetName()], crd)
		}
		return err
	}))
	testbed.Must(t, testbed.Unless(len(releases) > 0, "%s holds no CRD", *crdDirectory))
	for name, crds := range releases {
		t.Run(name, func(t *testing.T) {
			order, found := operatorOrders[name]
			testbed.Must(t, testbed.Unless(found, "add an order for it to operatorOrders"))
			takeThroughReleases(t, crds, order)
		})
	}
}

// conversionWebhook stands in for an operator's. It changes only the apiVersion.
func conversionWebhook(t *testing.T) (clientConfig map[string]any) {
	url, authority := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, object := range review.Request.Objects {
			object.Raw, _ = sjson.SetBytes(object.Raw, "apiVersion", review.Request.DesiredAPIVersion)
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, object)
		}
		_ = json.NewEncoder(w).Encode(review)
	})
	return map[string]any{"url": url, "caBundle": authority}
}

func takeThroughReleases(t *testing.T, releases []*unstructured.Unstructured, order operatorOrder) {
	s := &shop{World: newWorld(t), t: t}
	s.Agent()
	s.tenant = s.NewTenant()
	for i, release := range releases {
		if strategy, _, _ := unstructured.NestedString(release.Object, "spec", "conversion", "strategy"); strategy == "Webhook" {
			testbed.Must(t, unstructured.SetNestedMap(release.Object, conversionWebhook(t), "spec", "conversion", "webhook", "clientConfig"))
		}
		text, err := release.MarshalJSON()
		testbed.Must(t, err)
		spec := gjson.GetBytes(text, "spec")
		group, kind := spec.Get("group").Str, spec.Get("names.kind").Str
		if i == 0 {
			s.crd = s.Service.InstallCRD(string(text))
			s.Grant(group, spec.Get("names.plural").Str)
			s.definition = s.DefineAs("it", fmt.Sprintf("resource: {apiGroup: %s, kind: %s}", group, kind), order.definition)
		} else {
			s.upgrade("{op: replace, path: /spec/versions, value: " + spec.Get("versions").Raw + "}")
			s.definition.AwaitText("status.warnings", "has new fields")
		}
		s.definition.AwaitReady()

		resource := schema.GroupVersionResource{Group: group, Version: spec.Get("versions.#(storage==true).name").Str, Resource: spec.Get("names.plural").Str}
		source := s.tenant.Object("v1", kind, map[string]string{"Namespaced": "default"}[spec.Get("scope").Str], "order")
		source.Resource = resource
		testbed.Eventually(t, func() error {
			return source.TryCreate(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: order}, spec: %s}", resource.GroupVersion(), kind, order.spec))
		})
		s.takeThroughLife(source, order)
	}
}

func (s *shop) takeThroughLife(source testbed.Object, order operatorOrder) {
	copied := s.CopyOf(s.tenant, source)
	copied.Expect("spec", source.Get("spec"))
	if source.Patch("metadata: {labels: {edited: it}}"); order.edit[0] != "" {
		source.Patch("spec: {%s: %s}", order.edit[0], order.edit[1])
		copied.Await("spec."+order.edit[0], order.edit[1])
	}
	copied.Await("metadata.labels.edited", "it")
	copied.Expect("spec", source.Get("spec"))

	copied.SetStatus("{%s: %s}", order.status[0], order.status[1])
	source.Await("status", copied.Get("status"))
	s.definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":1}`)
	source.Delete()
	source.AwaitGone()
	testbed.Must(s.t, copied.Gone())
}
