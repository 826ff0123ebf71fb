package apiserver

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// resumeSlack is how far from its timeout a watch may have ended, and still have ended by it.
const resumeSlack = 2 * time.Second

// Unbroken makes a reflector list again after a watch has broken off, instead of resuming it.
//
// The server's etcd may have been restored in the gap. It then accepts a watch from the version
// that we had reached, and says nothing of what has been lost, or of what happens until it gets there again.
func Unbroken(source toolscache.ListerWatcher) *toolscache.ListWatch {
	requests := toolscache.ToListerWatcherWithContext(source)
	var timeout atomic.Pointer[time.Time] // that of the last watch; nil after a list
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			timeout.Store(nil)
			options.ResourceVersion = ""
			return requests.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			last := timeout.Swap(new(time.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second)))
			switch {
			case ptr.Deref(options.SendInitialEvents, false): // This is a list, in the form of a watch.
				options.ResourceVersion = ""
			case last != nil && time.Since(*last).Abs() > resumeSlack:
				return nil, apierrors.NewResourceExpired("the watch has broken off")
			}
			return requests.WatchWithContext(ctx, options)
		},
	}
}
