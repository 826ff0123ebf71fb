package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// tryOrder returns the words with which the tenant's server refuses a widget, or "<nil>".
func (s *shop) tryOrder(name, spec string) string {
	_, err := s.tenant.TryCreate(testbed.Documents(s.t, fmt.Sprintf("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s, namespace: %s}, spec: %s}",
		s.Group, name, cmp.Or(s.tenant.Home, "default"), spec))[0])
	return fmt.Sprint(err)
}

var withPlans = setup{
	kind: testbed.Kind{
		Name: "Widget", Status: fields("phase: {type: string}"),
		Spec: `{type: object, required: [owner, memory], properties: {instances: {type: integer}, owner: {type: string}, memory: {type: string}, secret: {type: string}}}`,
	},
	spec: []string{`projection: {fields: {exclude: [spec.memory]}, printerColumns: [{name: Plan, type: string, jsonPath: .spec.plan}], schema: {
		spec.plan: {type: string, enum: [small, large], default: small, x-kubernetes-validations: [{rule: self == oldSelf, message: order anew to change plans}]},
		spec.instances: {maximum: 3}, metadata.name: {maxLength: 9}, status.summary: {type: string}}}`,
		`mutation: {spec: [{cel: {path: spec.memory, expression: '{"small": "1Gi", "large": "4Gi"}[self.spec.plan]'}}, {cel: {path: spec.owner, expression: tenant.name}}],
		status: [{template: {path: status.summary, template: "{{ .RemoteObject.spec.plan }} for {{ .ClusterName }}"}}]}`},
}

func TestProvidersSchemaIsWhatTenantsHave(t *testing.T) {
	forEachTenancy(t, withPlans, func(t *testing.T, s *shop) {
		s.definition.Expect("status.warnings", "")
		source, copied := s.order("db", "{instances: 2}")
		copied.Expect("spec", fmt.Sprintf(`{"instances":2,"memory":"1Gi","owner":%q}`, s.tenant.Cluster))
		source.Await("status.summary", "small for "+s.tenant.Cluster)
		s.agent.AwaitSynced(1)

		expectMatch(t, s.tryOrder("a", "{instances: 4}"), "spec.instances.*less than or equal to 3")
		expectMatch(t, s.tryOrder("a", "{plan: huge}"), `spec.plan.*"small", "large"`)
		expectMatch(t, s.tryOrder("much-too-long", "{}"), "metadata.name.*9")
		expectMatch(t, fmt.Sprint(source.TryPatch("spec: {plan: large}")), "order anew to change plans")
	})
}

func TestProvidersFieldStaysTheirsWhenTheOperatorTakesItsName(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: fields("size: {type: integer}")}, spec: []string{
		"projection: {fields: {include: [spec.size]}, schema: {spec.plan: {type: string}}}",
	}})
	source, copied := s.order("db", "{size: 1, plan: gold}")
	s.crd.JSONPatch("[%s]", addField("plan", "{type: string}"))
	s.definition.AwaitText("status.warnings", "the kind has a field spec.plan")
	source.Patch("spec: {size: 2, plan: platinum}")
	copied.Await("spec", `{"size":2}`)
}

func TestClusterCannotEditItsWayRoundAnImmutableField(t *testing.T) {
	o := newOutlet(t, withPlans)
	source, copied := o.order("db", "{plan: small}")
	o.cluster.Proxy.Refuse(http.StatusForbidden, "PATCH", "customresourcedefinitions")
	o.tenantCRD().JSONPatch("[{op: remove, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/plan/x-kubernetes-validations}]")
	testbed.Eventually(t, func() error { return source.TryPatch("spec: {plan: large}") })
	source.AwaitEvent("order anew to change plans")
	copied.Expect("spec.memory", "1Gi")
}

func TestClusterCannotPassItselfOffAsAWorkspaceToARule(t *testing.T) {
	o := newOutlet(t, setup{spec: []string{`mutation: {spec: [{cel: {path: spec.owner, expression: 'self.metadata.?annotations[?"kcp.io/cluster"].orValue("none")'}}]}`}})
	source := o.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s, annotations: {kcp.io/cluster: victim}}, spec: {}}", o.Group, o.tenant.Home)
	o.CopyOf(o.tenant, source).Expect("spec.owner", "none")
}

func TestStatusReadsARelatedObjectThatIsNotCopied(t *testing.T) {
	forEachTenancy(t, setup{grants: []string{"services"}, spec: []string{
		`related: [{identifier: lb, origin: service, version: v1, resource: services, statusOnly: true, object: {template: {template: "{{ .Object.metadata.name }}-lb"}}}]`,
		`mutation: {status: [{cel: {path: status.host, expression: 'related.?lb.?status.?loadBalancer.?ingress[?0].?ip.orValue("pending")'}}]}`, plainNames,
	}}, func(_ *testing.T, s *shop) {
		source, copied := s.order("db", "{}")
		source.Await("status.host", "pending")
		balancer := s.Service.Create("{apiVersion: v1, kind: Service, metadata: {name: db-lb, namespace: %s}, spec: {type: LoadBalancer, ports: [{port: 1}]}}", copied.Namespace)
		for i := range 8 { // More changes than a loop gets away with.
			balancer.SetStatus("{loadBalancer: {ingress: [{ip: 192.0.2.%d}]}}", i)
			source.Await("status.host", fmt.Sprint("192.0.2.", i))
		}
		balancer.Patch("metadata: {labels: {syncagent.kcp.io/remote-object-cluster: another}}")
		source.Await("status.host", "pending")
		expectAbsent(s.t, "the log", s.agent.Log(), "does not sync")
		s.definition.Expect("status.warnings", "")
	})
}

func TestRenderKnowsTheTenant(t *testing.T) {
	t.Parallel()
	dir := folder(t, map[string]string{
		"service": (&testbed.World{Group: "example.com"}).CRD(testbed.Kind{Name: "Widget"}) + `
---
{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: widgets}, spec: {resource: {apiGroup: example.com, kind: Widget}, enableWorkspacePaths: true,
  mutation: {spec: [{cel: {path: spec.a, expression: 'self.metadata.annotations["kcp.io/cluster"]'}}, {cel: {path: spec.b, expression: 'tenant.name + tenant.path'}},
    {template: {path: spec.c, template: "{{ .ClusterName }}"}}]}}}`,
		"order": "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {}}",
	})
	output, _ := syncvisor(t, "", "render", dir+"/service", "--object", dir+"/order", "--cluster-name", "abc")
	expectMatch(t, output, "a: abc\n  b: abcroot:tenant\n  c: abc\n")
}
