// Package supervisor runs exactly one child for each object of a kind, and
// replaces the child safely when the object changes.
//
// The objects are called definitions. A child is any long-running piece of
// work, typically a controller. Children are tracked by the definition's
// object key, and each key advances on its own goroutine, so a broken or stuck
// definition delays no other. If your children are controller-runtime
// controllers, use package controller, which implements [Child] for them.
//
// # Replacement
//
// Whenever a definition may have changed, the supervisor takes these steps:
//
//  1. Validate. [Options.Validate] turns the definition into a [Child]. If its
//     fingerprint is that of the running child, there is nothing to do.
//  2. Prepare. [Child.Warm] and [Child.Prepare] run beside the old child.
//  3. Drain. The old child is told to take no new work, is cancelled at
//     [Options.DrainTimeout], and is waited for however long it takes.
//  4. Start. [Child.Run] begins, and only then is the old child closed.
//
// A failure before the drain leaves the old child running and is retried with
// backoff. Meanwhile the supervisor keeps the last valid definition in force;
// [Options.LastValid] extends that across restarts. Edits that arrive during a
// replacement collapse into the latest. A child that returns or panics is
// built anew and restarted with backoff.
//
// # Leadership
//
// A supervisor is started on every replica. Until [Options.Elected] closes, it
// only validates and warms children, so that a standby is ready to take over.
// Cancelling its context drains all children in parallel; a controller-runtime
// manager waits for that before it releases its lease. Package lease stops the
// writes of a replica that has lost the lease without noticing.
package supervisor
