package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func schemaOf(w *testbed.World, definition testbed.Object) testbed.Object {
	return w.Object("apis.kcp.io/v1alpha1", "APIResourceSchema", "", definition.Get("status.resourceSchemaName"))
}

func TestProjectionAndVersions(t *testing.T) {
	w := newWorld(t)
	w.Grant(w.Group, "widgets")
	const anything = "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	w.Service.InstallCRD(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%s},
		spec: {group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets, shortNames: [wd], categories: [all]}, versions: [
		{name: v1alpha1, served: true, storage: false, schema: %[2]s}, {name: v1beta1, served: true, storage: false, schema: %[2]s},
		{name: v1, served: true, storage: true, schema: %[2]s}]}}`, w.Group, anything))
	definition := w.DefineAs("widget", fmt.Sprintf("resource: {apiGroup: %s, kind: Widget, versions: [v1alpha1, v1beta1, v9]}", w.Group),
		"projection: {group: shop.example.com, kind: Gizmo, plural: gizmoes, scope: Cluster, versions: {v1beta1: v2}, shortNames: [], categories: [toys]}",
		"filter: {namespace: {matchLabels: {unused: here}}}", "enableWorkspacePaths: true", `naming: {name: '{{ .ClusterPath | replace ":" "." }}.{{ .Object.metadata.name }}'}`)
	agent := w.Agent()
	definition.AwaitReady()

	schema := schemaOf(w, definition)
	schema.Expect("spec.names", `{"categories":["toys"],"kind":"Gizmo","listKind":"GizmoList","plural":"gizmoes","singular":"gizmo"}`)
	schema.Expect("[spec.scope,spec.conversion.strategy,spec.versions.#.name,spec.versions.#.storage]", `["Cluster","None",["v1alpha1","v2"],[false,true]]`)
	schema.Expect("metadata.labels", fmt.Sprintf(`{"syncagent.kcp.io/agent-name":%q}`, w.Name))
	schema.Expect(testbed.Annotation("syncagent.kcp.io/source-generation"), "1")
	w.Export().Expect(testbed.Annotation("syncagent.kcp.io/agent-name"), w.Name)
	w.Export().Expect("spec.permissionClaims.#.resource", `["events","namespaces","logicalclusters"]`)
	w.Export().AwaitEvent("AddingResourceSchemas")
	expectEqual(t, "the writes for schema and claims together", len(agent.KCP.Requests("WRITE", "apiexports")), 1)

	tenant := w.NewTenant()
	source := tenant.Object("shop.example.com/v1alpha1", "Gizmoe", "", "toy")
	testbed.Eventually(t, func() error {
		return source.TryCreate("{apiVersion: shop.example.com/v1alpha1, kind: Gizmo, metadata: {name: toy}, size: 3}")
	})
	copied := testbed.AwaitCopy(w.Copies("Widget"), tenant, source)
	expectEqual(t, "the name", copied.Name, "root."+tenant.Name+".toy")
	copied.Expect(testbed.Annotation("syncagent.kcp.io/remote-object-workspace-path"), "root:"+tenant.Name)
	copied.Expect("[size,metadata.generation]", "[3,1]")
	if len(agent.Service.Requests(http.MethodPost, "/v1beta1/", "widgets")) == 0 {
		t.Error("the copy was not written in the published version")
	}
}

func TestClusterScopedKindWithDefaultNaming(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Cluster: true}})
	names := map[string]bool{}
	for _, tenant := range []*testbed.Tenant{s.tenant, s.NewTenant()} {
		source := tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s}}", s.Group, strings.Repeat("n", 250))
		names[s.CopyOf(tenant, source).Name] = true
	}
	expectEqual(t, "the number of copies", len(names), 2)
}

func TestChangedCRDGetsOneNewSchema(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: "{type: object, properties: {size: {type: integer}}}"}})
	source, copied := s.order("db", "{size: 1}")
	before := schemaOf(s.World, s.definition)

	s.crd.JSONPatch("[{op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color, value: {type: string}}]")
	testbed.Eventually(t, func() error {
		return testbed.Unless(s.definition.Get("status.resourceSchemaName") != before.Name, "the schema is still %s", before.Name)
	})
	s.Export().Expect("spec.latestResourceSchemas", fmt.Sprintf("[%q]", schemaOf(s.World, s.definition).Name))
	expectEqual(t, "the number of schemas", len(before.Named("", "").List("")), 2)
	testbed.Eventually(t, func() error { // kcp takes a moment to serve the new field.
		source.Patch("spec: {color: red}")
		return source.Has("spec.color", "red")
	})
	copied.Await("spec", `{"color":"red","size":1}`)

	s.edit("{projection: {scope: Cluster}}")
	schemaOf(s.World, s.definition).Expect("spec.scope", "Cluster")
	s.Export().Expect("spec.latestResourceSchemas.#", "1")
	copied.Expect("metadata.deletionTimestamp", "")
}

func TestBuiltInKinds(t *testing.T) {
	w := newWorld(t)
	w.Service.Create(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.%s},
		spec: {group: down.%[1]s, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: %s, name: nothing}}}`, w.Group, w.Name)
	t.Cleanup(func() {
		_ = w.Service.Object("apiregistration.k8s.io/v1", "APIService", "", "v1.down."+w.Group).TryDelete()
	})
	w.Grant("apps", "deployments")
	w.Grant("", "configmaps", "secrets")
	w.Grant("rbac.authorization.k8s.io", "roles")
	w.Agent()
	for kind, group := range map[string]string{"Deployment": "apps", "ConfigMap": "", "Secret": "", "Role": "rbac.authorization.k8s.io"} {
		w.DefineAs(strings.ToLower(kind), fmt.Sprintf("resource: {apiGroup: %q, kind: %s}, projection: {group: %s}", group, kind, w.Group)).AwaitReady()
	}
	unprojected := w.DefineAs("unprojected", `resource: {apiGroup: "", kind: Service}`)
	unprojected.AwaitText(message("Valid"), "spec.projection.group")
	tenant := w.NewTenant()
	copyOf := func(apiVersion, kind string, source testbed.Object) testbed.Object {
		return testbed.AwaitCopy(w.Service.Object(apiVersion, kind, "", ""), tenant, source)
	}

	copyOf("v1", "ConfigMap", w.Order(tenant, "ConfigMap", "c", "data: {a.b: c}")).Expect("data", `{"a.b":"c"}`)
	copyOf("rbac.authorization.k8s.io/v1", "Role", w.Order(tenant, "Role", "r", `rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]`)).Expect("rules.0.verbs.0", "get")
	secret := w.Order(tenant, "Secret", "s", "data: {key: b25l}")
	secretCopy := copyOf("v1", "Secret", secret)
	secret.Patch("data: {key: dHdv}")
	secretCopy.Await("data.key", "dHdv")

	// Server-side apply refuses an object with these repeated ports and variables.
	source := w.Order(tenant, "Deployment", "d", `spec: {replicas: 1, selector: {matchLabels: {app: d}}, strategy: {rollingUpdate: {maxSurge: 50%}},
		template: {metadata: {labels: {app: d}}, spec: {containers: [{name: c, image: i, resources: {limits: {cpu: 1, memory: 1Gi}},
		ports: [{containerPort: 53, name: a}, {containerPort: 53, name: b}], env: [{name: X, value: "1"}, {name: X, value: "2"}]}]}}}`)
	copied := copyOf("apps/v1", "Deployment", source)
	copied.Expect("spec.template.spec.containers.0.[env.#,ports.#,resources.limits.memory]", `[2,2,"1Gi"]`)
	source.Patch("{metadata: {labels: {tier: web}}, spec: {replicas: 3}}")
	copied.Await("[spec.replicas,metadata.labels.tier]", `[3,"web"]`)
	source.Patch("metadata: {labels: null}")
	copied.Await("metadata.labels.tier", "")
	copied.SetStatus("{replicas: 3}")
	source.Await("status.replicas", "3")
}

func TestBuiltInKindKeepsScaleListKeysAndQuantities(t *testing.T) {
	w := newWorld(t)
	w.Grant("apps", "deployments")
	w.Grant("", "services")
	agent := w.Agent()
	for kind, group := range map[string]string{"Deployment": "apps", "Service": ""} {
		w.DefineAs(strings.ToLower(kind), fmt.Sprintf(`resource: {apiGroup: %q, kind: %s}, projection: {group: %s},
			synchronization: {enabled: true, drift: Correct}, %s`, group, kind, w.Group, plainNames)).AwaitReady()
	}
	tenant := w.NewTenant()
	source := w.Order(tenant, "Deployment", "d", `spec: {replicas: 1, selector: {matchLabels: {app: d}},
		template: {metadata: {labels: {app: d}}, spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 0.5, memory: 1Gi}}}]}}}`)
	copied := testbed.AwaitCopy(w.Service.Object("apps/v1", "Deployment", "", ""), tenant, source)
	copied.Expect("spec.template.spec.containers.0.resources.requests", `{"cpu":"500m","memory":"1Gi"}`)

	testbed.Must(t, source.TryPatch("spec: {replicas: 2}", "scale"))
	copied.Await("spec.replicas", "2")

	sidecar := testbed.Documents(t, fmt.Sprintf(`{apiVersion: %s/v1, kind: Deployment, metadata: {name: d},
		spec: {template: {spec: {containers: [{name: sidecar, image: s}]}}}}`, w.Group))[0]
	_, err := tenant.Dynamic.Resource(source.Resource).Namespace("default").Apply(t.Context(), "d", sidecar, metav1.ApplyOptions{FieldManager: "mesh"})
	testbed.Must(t, err)
	copied.Await("spec.template.spec.containers.#.name", `["c","sidecar"]`)

	service := w.Order(tenant, "Service", "s", "spec: {ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]}")
	testbed.AwaitCopy(w.Service.Object("v1", "Service", "", ""), tenant, service).Expect("spec.ports.#.protocol", `["TCP","UDP"]`)

	agent.AwaitSynced(2)
	agent.Stop()
	agent.Restart()
	agent.AwaitSynced(2)
	expectEqual(t, "the writes after a restart", agent.Metric("syncvisor_writes_total"), 0)
}

func TestProtectedGroupKeepsItsApproval(t *testing.T) {
	w := newWorld(t)
	const approval = "https://github.com/kubernetes/enhancements/pull/1"
	w.Group = w.Name + ".k8s.io"
	w.Grant(w.Group, "widgets")
	w.Service.InstallCRD(strings.Replace(w.CRD(testbed.Kind{Name: "Widget"}), "metadata: {", `metadata: {annotations: {api-approved.kubernetes.io: "`+approval+`"}, `, 1))
	w.Agent()
	definition := w.Define("Widget")
	definition.AwaitReady()
	schemaOf(w, definition).Expect(testbed.Annotation("api-approved.kubernetes.io"), approval)
}

func TestSharedExportLosesNothing(t *testing.T) {
	w := newWorld(t)
	export := w.Export()
	newer := w.Object("apis.kcp.io/v1alpha2", "APIExport", "", testbed.ExportName)
	hasV1alpha2 := newer.Gone() != nil
	const narrowClaim = `{"defaultSelector":{"matchLabels":{"a":"b"}},"resource":"serviceaccounts","verbs":["*"]}`
	if hasV1alpha2 {
		newer.Patch(`spec: {permissionClaims: [%s, {group: "", resource: resourcequotas, verbs: [get]}]}`, narrowClaim)
		export = newer
	} else {
		export.Patch(`spec: {permissionClaims: [{resource: serviceaccounts, all: true}, {resource: resourcequotas, all: true}]}`)
	}
	var agents []*testbed.Agent
	for half := range 2 {
		agent := w.Agent("--published-resource-selector", fmt.Sprintf("half=%s-%d", w.Name, half), "--agent-name", fmt.Sprint("agent-", half))
		agent.KCP.Delay(100 * time.Millisecond)
		agents = append(agents, agent)
	}
	definitions := make([]testbed.Object, 20)
	for i := range definitions {
		w.Service.Create("%s", w.CRD(testbed.Kind{Name: fmt.Sprintf("Kind%dx", i)}))
	}

	var work sync.WaitGroup
	for i := range definitions {
		work.Go(func() {
			definitions[i] = w.Service.Create(`{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: %s-%d, labels: {half: %[1]s-%[3]d}},
				spec: {resource: {apiGroup: %[4]s, kind: Kind%[2]dx}, synchronization: {enabled: false},
				related: [{identifier: r, origin: kcp, kind: %[5]s, object: {template: {template: r}}}]}}`, w.Name, i, i%2, w.Group, []string{"Secret", "ConfigMap"}[i%2])
		})
	}
	for i := range 20 {
		export.Patch("metadata: {labels: {admin-%d: edit}}", i)
	}
	work.Wait()
	for _, definition := range definitions {
		definition.AwaitReady()
	}

	for _, definition := range definitions {
		w.Export().AwaitText("spec.latestResourceSchemas", definition.Get("status.resourceSchemaName"))
	}
	export.Expect("spec.permissionClaims.#.resource", `["configmaps","events","namespaces","resourcequotas","secrets","serviceaccounts"]`)
	export.Expect("metadata.labels|@keys|#", "20")
	if hasV1alpha2 {
		export.Expect(`spec.permissionClaims.[#(resource=="serviceaccounts").defaultSelector,#(resource=="resourcequotas").verbs]`, `[{"matchLabels":{"a":"b"}},["get"]]`)
	}
	for _, agent := range agents {
		// An event marks each addition, so a schema that was lost and put back would show here.
		if events := len(agent.KCP.Requests("WRITE", "events")); events > 11 {
			t.Errorf("%d additions for ten schemas and their claims", events)
		}
	}

	// A restart has each agent check everything, and an agent that disagreed with the other would write now.
	for _, agent := range agents {
		agent.Stop()
		agent.KCP.Forget()
		agent.Restart()
		agent.AwaitMetric(10, "syncvisor_children", "running")
	}
	for _, definition := range definitions {
		definition.AwaitReady()
	}
	expectNone(t, "writes to a settled export", append(agents[0].KCP.Requests("WRITE"), agents[1].KCP.Requests("WRITE")...))
}

func TestPublishingTroubleIsReportedAndMended(t *testing.T) {
	s := newShop(t, setup{})
	schema := schemaOf(s.World, s.definition)

	s.Export().Patch("spec: {latestResourceSchemas: [v1.ghosts.example.com]}")
	s.definition.AwaitCondition("Published", "SchemaMissing")
	s.definition.AwaitText(message("Published"), "v1.ghosts.example.com")
	s.Export().Await("spec.latestResourceSchemas", fmt.Sprintf(`["v1.ghosts.example.com",%q]`, schema.Name))
	s.Export().Patch("spec: {latestResourceSchemas: [%s]}", schema.Name)
	s.definition.AwaitReady()

	uid := schema.UID()
	schema.Delete()
	testbed.Eventually(t, func() error {
		return testbed.Unless(schema.Gone() != nil && schema.UID() != uid, "the schema has not returned")
	})

	s.definition.Patch("spec: {projection: {shortNames: [Not_A_Name]}}")
	s.definition.AwaitCondition("Published", "SchemaRejected")
	s.definition.AwaitText(message("Published"), "shortNames")
	s.definition.Expect("status.runningGeneration", "1")
	s.barrier()
}

func TestSliceInAnotherWorkspace(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	elsewhere, _ := bed.KCP.NewWorkspace(t, w.Name+"-slice")
	elsewhere.Create(`{apiVersion: apis.kcp.io/v1alpha1, kind: APIExportEndpointSlice, metadata: {name: services}, spec: {export: {path: %q, name: services}}}`, w.Path)
	elsewhere.Create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agent}, rules: [{nonResourceURLs: ["/"], verbs: [access]},
		{apiGroups: [apis.kcp.io], resources: [apiexportendpointslices], resourceNames: [services], verbs: [get, list, watch]}]}`)
	elsewhere.Create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: agent},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: agent}, subjects: [{kind: User, name: %s}]}`, testbed.KCPUser)
	config := w.AgentConfig()
	config.Host = elsewhere.Config.Host

	w.Launch(testbed.AgentSetup{KCP: config})
	definition := w.Define("Widget")
	definition.AwaitReady()
	schemaOf(w, definition).Expect("spec.names.kind", "Widget")
	tenant := w.NewTenant()
	w.CopyOf(tenant, w.Order(tenant, "Widget", "db"))
}

func TestDisabledControllers(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	definition := w.Define("Widget")

	agent := w.Agent("--disabled-controllers=apiexport,sync")
	definition.AwaitText("status.resourceSchemaName", "widgets")
	definition.AwaitReady()
	agent.Stop()
	w.Export().Expect("spec.latestResourceSchemas", "")

	// Unlike the CRD, this schema has no status subresource.
	w.Create(`{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: by-hand.widgets.%s}, spec: {group: %[1]s, scope: Namespaced,
		names: {kind: Widget, listKind: WidgetList, plural: widgets, singular: widget},
		versions: [{name: v1, served: true, storage: true, schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}]}}`, w.Group)
	w.Export().Patch("spec: {latestResourceSchemas: [by-hand.widgets.%s]}", w.Group)
	agent = w.Agent("--disabled-controllers=apiexport", "--disabled-controllers=apiresourceschema", "--enable-server-side-apply", "--log-format=console")
	tenant := w.NewTenant()
	source := w.Order(tenant, "Widget", "db")
	w.CopyOf(tenant, source).SetStatus("{phase: Ready}")
	source.Await("status.phase", "Ready")
	definition.AwaitReady()
	expectNone(t, "publishing", agent.KCP.Requests("WRITE", "apis.kcp.io"))
	agent.AwaitLog("has no effect")
}
