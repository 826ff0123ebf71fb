package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// lastArrival is how long after a cluster has been given up a creation may still land.
	lastArrival = 10 * time.Second
	// A tenant's copies can stay for months, so one is looked at often, and all of them seldom.
	glanceInterval, recountInterval = 2 * time.Second, time.Minute
	retryInterval                   = 15 * time.Second
)

// Remains follows what a cluster that is leaving still has in the service cluster. Its zero value knows nothing.
type Remains struct {
	since, glanced, counted time.Time
	count                   int
	example                 *object.Object
	resource                schema.GroupVersionResource
	err                     error
}

// Check fails while anything may remain in some resources, which are named as plural.group.
func (r *Remains) Check(ctx context.Context, service *apiserver.Server, of *Registration, resources []string) error {
	now := time.Now()
	r.since = cmp.Or(r.since, now)
	if len(resources) == 0 {
		return nil
	}
	if now.Sub(r.glanced) >= glanceInterval && (r.err == nil || now.Sub(r.counted) > retryInterval) {
		ctx, cancel := context.WithTimeout(ctx, recountInterval) // Other clusters' status waits for this.
		defer cancel()
		r.glanced = now
		if r.count == 0 || r.err != nil || now.Sub(r.counted) > recountInterval || r.exampleGone(ctx, service) {
			r.counted, r.err = now, r.recount(ctx, service, of, resources)
		}
	}

	switch {
	case apierrors.IsForbidden(r.err):
		return fmt.Errorf("the name stays reserved until the agent may list what it once copied; grant that, or see "+
			"for yourself that no copy remains and remove the finalizer %s: %w", Finalizer, r.err)
	case r.err != nil:
		return fmt.Errorf("the name stays reserved, since it is unknown whether copies remain: %w", r.err)
	case r.count > 0:
		return fmt.Errorf("sync has stopped, and the name stays reserved while copies remain (%d), such as %s %s; "+
			"see: syncvisor orphans --namespace %s --tenant %s",
			r.count, r.resource.GroupResource(), r.example.Key, of.Namespace, of.Name)
	case r.counted.Sub(r.since) < lastArrival:
		return errors.New("sync has stopped, and the name stays reserved in case a copy is still on its way")
	}
	return nil
}

func (r *Remains) exampleGone(ctx context.Context, service *apiserver.Server) bool {
	_, err := service.GetMetadata(ctx, r.resource, r.example.Key)
	return apierrors.IsNotFound(err)
}

// recount asks the server, since the definitions of some copies may have gone.
func (r *Remains) recount(ctx context.Context, service *apiserver.Server, of *Registration, resources []string) error {
	keeper := record.NewKeeper(of.Namespace, "", record.RegistryID(of.Namespace), schema.GroupResource{})
	r.count = 0
	for _, name := range resources {
		resource, found, err := service.ListAnyVersion(ctx, schema.ParseGroupResource(name))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		for _, candidate := range found {
			if !keeper.CopiesFor(candidate, of.Tenant()) {
				continue
			}
			r.count++
			if r.count == 1 {
				r.example, r.resource = candidate, resource
			}
		}
	}
	return nil
}
