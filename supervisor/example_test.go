package supervisor_test

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/supervisor"
)

// consumer reads a topic. Two for one ConfigMap would handle messages twice.
type consumer struct {
	topic string
	says  chan<- string
}

func (c consumer) Fingerprint() string         { return c.topic }
func (consumer) Warm(context.Context) error    { return nil }
func (consumer) Prepare(context.Context) error { return nil }
func (consumer) Close()                        {}

func (c consumer) Run(_ context.Context, drain <-chan struct{}) error {
	c.says <- "consuming " + c.topic
	<-drain
	c.says <- "finished with " + c.topic
	return nil
}

// This example runs one consumer for each ConfigMap. In a controller, take the
// informer from mgr.GetCache(), set Elected to mgr.Elected(), and call mgr.Add.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	cluster := cachetesting.NewFakeControllerSource()
	defer cluster.Shutdown()
	informer := cache.NewSharedInformer(cluster, &corev1.ConfigMap{}, 0)
	go informer.RunWithContext(ctx)

	says := make(chan string)
	consumers, err := supervisor.New(supervisor.Options[*corev1.ConfigMap, consumer]{
		Definitions: informer,
		Validate: func(_ context.Context, config *corev1.ConfigMap) (consumer, error) {
			if config.Data["topic"] == "" {
				return consumer{}, supervisor.Permanent(errors.New("data.topic is empty"))
			}
			return consumer{config.Data["topic"], says}, nil
		},
		Observe: func(_ client.ObjectKey, event supervisor.Event) {
			if event.Type == supervisor.Rejected {
				go func() { says <- "rejected: " + event.Err.Error() }()
			}
		},
	})
	if err != nil {
		panic(err)
	}
	go func() { _ = consumers.Start(ctx) }()

	withTopic := func(topic string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "billing"}, Data: map[string]string{"topic": topic}}
	}
	cluster.Add(withTopic("orders"))
	fmt.Println(<-says)

	cluster.Modify(withTopic("")) // The old consumer carries on.
	fmt.Println(<-says)

	cluster.Modify(withTopic("invoices"))
	fmt.Println(<-says)
	fmt.Println(<-says)

	stop()
	fmt.Println(<-says)

	// Output:
	// consuming orders
	// rejected: data.topic is empty
	// finished with orders
	// consuming invoices
	// finished with invoices
}
