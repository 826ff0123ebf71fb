package record

import (
	"maps"
	"slices"
	"strings"
)

// SuspensionPrefix and a tenant's name make up the annotation on a definition
// that suspends the tenant for the whole agent. Its value is the reason, which the tenant is told.
const SuspensionPrefix = "suspended." + Prefix

// Suspended returns, in order, the tenants that a definition's annotations suspend.
func Suspended(annotations map[string]string) (tenants []string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if tenant, found := strings.CutPrefix(key, SuspensionPrefix); found {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}
