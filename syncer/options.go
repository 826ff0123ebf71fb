// Package syncer is the agent: it supervises a child for each PublishedResource,
// which publishes the kind and copies the tenants' objects.
package syncer

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
)

// The parts of the agent that [Options.Disabled] can name.
const (
	// PartSchemas creates APIResourceSchemas.
	PartSchemas = "apiresourceschema"
	// PartExport writes the APIExport.
	PartExport = "apiexport"
	// PartSync copies objects.
	PartSync = "sync"
)

// Options configure [Run]. They mirror the command line, where the defaults are.
type Options struct {
	// Service reaches the service cluster.
	Service *rest.Config
	// LoadService, if it is set, replaces Service. It is called every few seconds, so that credentials can rotate.
	LoadService func() (*rest.Config, error)
	// KCPKubeconfig is a file whose server is the workspace of the endpoint slice. It is read again when it changes.
	KCPKubeconfig string
	EndpointSlice string
	// EndpointRemaps maps prefixes of the URLs in the slice to those by which the agent reaches the shards.
	EndpointRemaps map[string]string
	// TenantClusters serves the plain clusters that are registered in Namespace. KCPKubeconfig is then optional.
	TenantClusters bool
	// TenantClusterSelector leaves the TenantClusters that it does not match to other agents.
	TenantClusterSelector labels.Selector

	// Namespace holds the lease. Together with Name it identifies the agent.
	Namespace, Name string
	// Selector picks the definitions to run.
	Selector labels.Selector
	Disabled []string

	// Election is nil for an agent that runs alone.
	Election *Election
	// The addresses to listen on. Empty or "0" means not to.
	MetricsAddress, HealthAddress, PprofAddress string

	DrainTimeout, ResyncPeriod time.Duration
	// Workers is the number of objects in flight for each definition.
	Workers int
	// QPS and Burst limit the requests to each side. A QPS of zero means no limit.
	QPS   float32
	Burst int

	// AdoptUnlinked takes over an object that has a copy's name and belongs to nobody.
	AdoptUnlinked bool
	// DryRun logs and counts writes instead of making them. Election is then ignored.
	DryRun bool
	// AllEvents adds Normal events to the warnings that tenants get.
	AllEvents bool
}

// Election holds the timings of the lease.
type Election struct {
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}
