// Command demo shows the whole job on a real kcp and a real kube-apiserver, and checks what it narrates.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func main() {
	keep := flag.Bool("keep", false, "stay up until interrupted, and print kubeconfigs")
	flag.Parse()
	os.Exit(testbed.RunScript(func(t testbed.T) {
		d := &demo{t: t}
		d.publish()
		d.order()
		d.rotate()
		d.replace()
		d.breakDefinition()
		if *keep {
			d.stay()
		} else {
			d.cancel()
		}
		step("Cleaning up.")
	}))
}

func step(format string, arguments ...any) { fmt.Printf("\n▶ "+format+"\n", arguments...) }
func show(format string, arguments ...any) { fmt.Printf("  ✓ "+format+"\n", arguments...) }

type demo struct {
	t          testbed.T
	world      *testbed.World
	agent      *testbed.Agent
	definition testbed.Object
	customers  []*customer
}

type customer struct {
	*testbed.Tenant

	database, copy testbed.Object
}

func (c *customer) credentials() testbed.Object {
	return c.Secret("default", c.database.Name+"-credentials")
}

func (d *demo) publish() {
	step("Building syncvisor, and starting kcp, etcd and kube-apiserver on loopback.")
	d.world = testbed.Start(d.t).NewWorld(d.t)
	service := d.world.Service
	service.InstallCRD(testbed.ReadFile(d.t, "examples/database/crd.yaml"))
	d.world.Grant("db.example.com", "databases")
	d.world.GrantRules(`[{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}, {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, patch]}]`)
	d.world.ServeClusters()
	testbed.RunDatabaseOperator(d.t, service)
	d.agent = d.world.Launch(testbed.AgentSetup{Direct: true}, "--published-resource-selector=", "--enable-leader-election")
	d.agent.AwaitReady()
	show("The service cluster has a Database CRD, its operator, and the agent.")

	step("The provider publishes Database (examples/database/publishedresource.yaml).")
	d.definition = service.Create("%s", testbed.ReadFile(d.t, "examples/database/publishedresource.yaml"))
	d.definition.AwaitReady()
	schema := d.definition.Get("status.resourceSchemaName")
	d.world.Export().Expect("spec.latestResourceSchemas.0", schema)
	show("The definition is Ready, and the APIExport offers %s.", schema)
}

func (d *demo) order() {
	step("One tenant is a plain cluster, and the other a kcp workspace.")
	cluster := d.world.Join(d.world.Bed.Cluster(0), "--namespaces=default", "--published-resource-selector=")
	cluster.Name = "plain-cluster"
	show("plain-cluster has applied the output of syncvisor join, and its TenantCluster is Ready.")
	workspace := d.world.NewTenant()
	workspace.Name = "workspace"
	show("workspace has bound the export.")

	step("Each orders a database named \"orders\".")
	for _, tenant := range []*testbed.Tenant{cluster.Tenant, workspace} {
		c := &customer{Tenant: tenant}
		c.database = c.Create("%s", testbed.ReadFile(d.t, "examples/database/order.yaml"))
		c.copy = d.world.CopyOf(c.Tenant, c.database)
		d.customers = append(d.customers, c)
		show("%s's copy is %s/%s.", c.Name, c.copy.Namespace, c.copy.Name)
	}

	step("The operator sets each one up. Status and credentials travel back.")
	for _, c := range d.customers {
		c.database.Await("status.phase", "Ready")
		c.database.Expect("[status.host,status.node]", fmt.Sprintf("[%q]", c.copy.Get("status.host")))
		c.credentials().Await("data.password", d.original(c).Get("data.password"))
		show("%s sees Ready at %s, and has the Secret %s.", c.Name, c.database.Get("status.host"), c.credentials().Name)
	}
	first, second := d.customers[0].credentials(), d.customers[1].credentials()
	testbed.Must(d.t, testbed.Unless(first.Get("data.password") != second.Get("data.password"), "the tenants share a password"))
	show("Each has a password of their own.")
}

func (d *demo) original(c *customer) testbed.Object {
	return d.world.Service.Secret(c.copy.Namespace, c.copy.Name+"-credentials")
}

func (d *demo) rotate() {
	step("The provider rotates both passwords.")
	for _, c := range d.customers {
		d.original(c).Patch("stringData: {password: rotated-for-%s}", c.Name)
		c.credentials().Await("data.password", d.original(c).Get("data.password"))
		show("%s has the new one.", c.Name)
	}
}

func (d *demo) replace() {
	step("The provider edits the definition, so that every database gets fast storage.")
	d.definition.Patch("spec: {mutation: {spec: [{regex: {path: spec.storageClass, replacement: fast}}]}}")
	d.definition.AwaitReady()
	d.agent.AwaitMetric(1, "syncvisor_replacements_total", "replaced")
	d.agent.AwaitMetric(1, "syncvisor_children", "running")
	show("The old child was drained and replaced. One child runs, at generation %s.", d.definition.Get("status.runningGeneration"))
	for _, c := range d.customers {
		c.copy.Await("spec.storageClass", "fast")
	}
	show("The new rule has reached both existing copies.")
}

func (d *demo) breakDefinition() {
	step("The provider makes a broken edit.")
	d.definition.Patch(`spec: {naming: {name: "{{ .Object.metadata.name | shortHahs }}"}}`)
	d.definition.AwaitCondition("Valid", "InvalidSpec")
	show("Valid=False: %s", d.definition.Get(testbed.Condition("Valid", "message")))

	c := d.customers[0]
	c.database.Patch("spec: {sizeGB: 50}")
	c.copy.Await("spec.sizeGB", "50")
	d.definition.Expect("status.runningGeneration", "2")
	show("Generation 2 keeps running: %s has just grown their database to 50 GB.", c.Name)
}

func (d *demo) cancel() {
	gone, other := d.customers[0], d.customers[1]
	step("%s deletes their database by mistake.", gone.Name)
	gone.database.Delete()
	gone.database.AwaitGone()
	testbed.Must(d.t, gone.credentials().Gone())
	gone.copy.AwaitText("metadata.annotations", "retained-at")
	other.credentials().UID()
	show("Their credentials are gone, and %s's are untouched. The definition says Retain, so the copy stays.", other.Name)

	gone.Create("%s", testbed.ReadFile(d.t, "examples/database/order.yaml"))
	gone.credentials().Await("data.password", d.original(gone).Get("data.password"))
	show("They order it again, and get the same database back.")
	d.agent.Stop()
}

func (d *demo) stay() {
	step("Everything stays up until you press Ctrl-C. Try:")
	hint := func(name string, client *testbed.Client, command string) {
		path := testbed.WriteKubeconfig(d.t, filepath.Join(d.world.Bed.Dir, name+".kubeconfig"), client.Config)
		fmt.Printf("  kubectl --kubeconfig %s %s\n", path, command)
	}
	hint("service", d.world.Service, "get publishedresources,tenantclusters,databases -A")
	hint("provider", d.world.Client, "get apiexports,apiresourceschemas")
	for _, c := range d.customers {
		hint(c.Name, c.Client, "get databases,secrets")
	}
	<-d.t.Context().Done()
}
