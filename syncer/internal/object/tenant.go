package object

import "strings"

// ClusterPrefix starts the name of each tenant that is a plain cluster. kcp makes no such name for a workspace.
const ClusterPrefix = "cluster-"

// IsCluster reports whether a tenant is a plain cluster.
func IsCluster(tenant string) bool { return strings.HasPrefix(tenant, ClusterPrefix) }
