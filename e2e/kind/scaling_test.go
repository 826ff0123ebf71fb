//go:build kind

package kind_test

import "fmt"

// splitByLabel moves the tenant to a second release in the same namespace, while it orders.
func (i *installation) splitByLabel() {
	i.underLoad(func() { i.follow("docs/scaling.md", "By label") })
	i.awaitServedBy("syncvisor/west", 2)
}

func (i *installation) removeSecondAgent() {
	i.underLoad(func() {
		i.sh(`helm uninstall syncvisor-west --namespace syncvisor --wait
			kubectl --namespace syncvisor label tenantcluster acme agent-`)
	})
	i.sh(`kubectl --namespace syncvisor delete lease syncagent.west
		kubectl patch publishedresource databases --subresource=status --type=merge -p '{"status":{"agents":null}}'`)
	i.awaitServedBy("syncvisor/syncvisor", 1)
}

// awaitServedBy waits until one of some agents counts every source, and none counts anything else.
func (i *installation) awaitServedBy(agent string, agents int) {
	counts := fmt.Sprintf(`{"failing":0,"orphans":0,"synced":%d}`, len(i.source("").List("")))
	i.definition.Await(fmt.Sprintf(`status.[agents.#,agents.#(name==%q).objects,objects]`, agent), fmt.Sprintf("[%d,%s,%[2]s]", agents, counts))
	i.definition.AwaitReady()
}
