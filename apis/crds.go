// Package apis holds the generated CRD. The Go types are in its subdirectories.
package apis

import _ "embed"

// PublishedResourceCRD is the YAML of the PublishedResource CRD.
//
//go:embed crds/syncagent.kcp.io_publishedresources.yaml
var PublishedResourceCRD string

// TenantClusterCRD is the YAML of the TenantCluster CRD.
//
//go:embed crds/syncagent.kcp.io_tenantclusters.yaml
var TenantClusterCRD string
