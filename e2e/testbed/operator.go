package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// RunDatabaseOperator plays the provider's operator for examples/database until
// the test ends. It gives each database credentials and a status.
func RunDatabaseOperator(t T, service *Client) {
	databases := service.Object("db.example.com/v1", "Database", "", "")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	running.Go(func() {
		for ctx.Err() == nil {
			all, _ := databases.TryList("") // Whatever fails is tried again in the next round.
			for _, database := range all {
				if generation := database.Get("metadata.generation").Int(); database.Get("status.observedGeneration").Int() != generation {
					provision(t, service, databases.Named(database.Get("metadata.namespace").Str, database.Get("metadata.name").Str), generation)
				}
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
}

func provision(t T, service *Client, database Object, generation int64) {
	_, err := service.TryCreate(Documents(t, fmt.Sprintf(
		"{apiVersion: v1, kind: Secret, metadata: {name: %s-credentials, namespace: %s}, stringData: {password: p%s}}", database.Name, database.Namespace, rand.Text()))[0])
	if err == nil || apierrors.IsAlreadyExists(err) {
		_ = database.TryPatch(fmt.Sprintf("status: {observedGeneration: %d, phase: Ready, host: %s.%s.db.example.com, node: node-7}",
			generation, database.Name, database.Namespace), "status")
	}
}
