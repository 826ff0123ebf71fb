package supervisor

import "context"

// A Child is one attempt at running one revision of a definition. Its methods
// are called in the order below, never concurrently, and at most once each,
// Fingerprint apart. A child that was never warmed is dropped without Close,
// so building one must acquire nothing.
type Child interface {
	// Fingerprint covers everything that the child's behaviour depends on.
	// Children with equal fingerprints are interchangeable.
	Fingerprint() string

	// Warm acquires what can be had without writing, such as watches. It also
	// runs on standbys. What it acquires must outlive ctx, and last until Close.
	Warm(ctx context.Context) error

	// Prepare makes the writes that are safe while the predecessor still runs.
	// Its success makes the definition the last valid one. As with Warm, ctx
	// ends early if the definition is edited again.
	Prepare(ctx context.Context) error

	// Run blocks while the child works. When drain closes, it must take no new
	// work, finish what is in flight, and return. ctx ends if that takes too
	// long. Nothing that Run started may be working once it has returned.
	Run(ctx context.Context, drain <-chan struct{}) error

	// Close releases what the child has acquired, also after a failed Warm.
	Close()
}
