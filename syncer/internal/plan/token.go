package plan

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// refuseToken refuses the Secrets that a cluster fills with a credential of its own, or accepts as one.
func refuseToken(secret map[string]any) error {
	switch typ, _ := secret["type"].(string); corev1.SecretType(typ) {
	case corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken:
		return failure.Public("Secrets of the type " + typ + " are not taken from tenants")
	default:
		return nil
	}
}

// mayBeToken goes by what a token needs in its metadata, since a cache lacks its type.
func mayBeToken(secret *object.Object) bool {
	return secret.Annotation(corev1.ServiceAccountNameKey) != "" || strings.HasPrefix(secret.Name, "bootstrap-token-")
}
