package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
)

// defaultRenewDeadline is controller-runtime's.
const defaultRenewDeadline = 10 * time.Second

var errDeposed = errors.New("leader election lost: the lease was taken from this replica")

// Manager is a controller-runtime manager whose clients write only while it leads.
type Manager struct {
	manager.Manager

	fence   *Fence // nil without leader election
	deposed chan struct{}
}

// NewManager is [manager.New] with a [Fence] around the lock and around every
// client made from the manager's config. It leaves config itself as it is.
// Without options.LeaderElection, nothing is fenced.
func NewManager(config *rest.Config, options manager.Options) (*Manager, error) {
	m := &Manager{deposed: make(chan struct{})}
	if options.LeaderElection {
		if err := m.fenceLock(config, &options); err != nil {
			return nil, fmt.Errorf("set up leader election: %w", err)
		}
	}
	var err error
	if m.Manager, err = manager.New(m.Fenced(config), options); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Manager) fenceLock(config *rest.Config, options *manager.Options) (err error) {
	options.RenewDeadline = cmp.Or(options.RenewDeadline, new(defaultRenewDeadline))
	lock := options.LeaderElectionResourceLockInterface
	if lock == nil {
		config = rest.CopyConfig(cmp.Or(options.LeaderElectionConfig, config))
		lock, err = leaderelection.NewResourceLock(config, noEvents{}, leaderelection.Options{
			LeaderElection:             true,
			LeaderElectionResourceLock: options.LeaderElectionResourceLock,
			LeaderElectionNamespace:    options.LeaderElectionNamespace,
			LeaderElectionID:           options.LeaderElectionID,
			LeaderLabels:               options.LeaderElectionLabels,
			RenewDeadline:              *options.RenewDeadline,
		})
		if err != nil {
			return err
		}
	}
	m.fence = NewFence(lock, *options.RenewDeadline)
	m.fence.onDeposed = sync.OnceFunc(func() { close(m.deposed) })
	options.LeaderElectionResourceLockInterface = m.fence
	return nil
}

// Fenced returns a copy of a config whose clients write only while the manager leads.
// Use it for other clusters.
func (m *Manager) Fenced(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	if m.fence != nil {
		config.Wrap(m.fence.Wrap)
	}
	return config
}

// Start runs the manager. It returns an error as soon as the lease turns out to
// be another's. As after any lost lease, the process must then exit.
func (m *Manager) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- m.Manager.Start(ctx) }()
	select {
	case err := <-stopped:
		return err
	case <-m.deposed:
		return errDeposed
	}
}

// noEvents stands in for the manager's recorders, which do not exist before the lock does.
type noEvents struct{ recorder.Provider }

func (noEvents) GetEventRecorderFor(string) record.EventRecorder { return nil }
