// Package controller runs one controller-runtime controller for each object of
// a kind, and replaces it safely when the object changes.
//
// [PerDefinition] takes a function that turns such an object, a definition, into
// a [Spec]: an ordinary reconciler and its watches. The package supplies the rest:
//
//   - Children share their informers. The last user of one stops it.
//   - A child's client reads from the informers that wake it.
//   - A child that is replaced finishes its reconciles before its successor
//     begins any, and leaves it every key that it has not got to.
//   - A child runs only while the kinds that it watches are served.
//   - Handlers, queues, goroutines and metric series go when their child does.
//
// Package supervisor describes the steps of a replacement, and the status.
package controller
