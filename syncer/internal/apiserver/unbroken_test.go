package apiserver

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestOnlyAWatchThatHasTimedOutIsResumed(t *testing.T) {
	for lasted, resumes := range map[time.Duration]bool{time.Second: false, time.Minute: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			var versions []string
			requests := Unbroken(&toolscache.ListWatch{
				WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
					versions = append(versions, options.ResourceVersion)
					return nil, nil
				},
			})
			options := metav1.ListOptions{ResourceVersion: "7", TimeoutSeconds: new(int64(60))}
			_, _ = requests.WatchWithContext(t.Context(), options)
			time.Sleep(lasted)
			if _, err := requests.WatchWithContext(t.Context(), options); apierrors.IsResourceExpired(err) == resumes {
				t.Errorf("after %s: got %v", lasted, err)
			}
			options.SendInitialEvents = new(true)
			if _, err := requests.WatchWithContext(t.Context(), options); err != nil || versions[len(versions)-1] != "" {
				t.Errorf("a streamed list asks for %q, %v", versions, err)
			}
		})
	}
}
