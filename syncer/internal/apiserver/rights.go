package apiserver

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

var accessReviews = authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews")

// MissingVerbs returns those of some verbs that the agent lacks on a resource in a namespace, or with "" in all.
func (s *Server) MissingVerbs(
	ctx context.Context, resource schema.GroupResource, namespace string, verbs []string,
) ([]string, error) {
	missing := make([]string, len(verbs))
	group, ctx := errgroup.WithContext(ctx)
	for i, verb := range verbs {
		group.Go(func() error {
			var review authorizationv1.SelfSubjectAccessReview
			review.SetGroupVersionKind(accessReviews.GroupVersion().WithKind("SelfSubjectAccessReview"))
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace,
			}
			answer, err := s.Create(ctx, accessReviews, object.Key{}, review)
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
