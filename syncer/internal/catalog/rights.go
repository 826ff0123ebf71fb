package catalog

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// CopyVerbs are what the agent needs on a kind that it makes copies of.
var CopyVerbs = []string{"get", "list", "watch", "create", "patch", "delete"}

// MissingVerbs returns those of [CopyVerbs] that the agent lacks on a resource, cluster-wide.
func MissingVerbs(ctx context.Context, server *kube.Server, resource schema.GroupResource) ([]string, error) {
	reviews := authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews")
	missing := make([]string, len(CopyVerbs))
	group, ctx := errgroup.WithContext(ctx)
	for i, verb := range CopyVerbs {
		group.Go(func() error {
			answer, err := server.Create(ctx, reviews, kube.Key{}, authorizationv1.SelfSubjectAccessReview{
				TypeMeta: metav1.TypeMeta{APIVersion: reviews.GroupVersion().String(), Kind: "SelfSubjectAccessReview"},
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{
					ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource},
				},
			})
			if err == nil && !answer.Field("status.allowed").Bool() {
				missing[i] = verb
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("check the rights on %s: %w", resource, err)
	}
	return slices.DeleteFunc(missing, func(verb string) bool { return verb == "" }), nil
}
