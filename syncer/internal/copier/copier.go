// Package copier makes one object follow another. It serves primaries and
// related objects alike, in both directions.
package copier

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// memoSize bounds what is remembered about unusual copies. Forgetting one costs a request.
const memoSize = 1 << 14

// Outcome says what became of a copy.
type Outcome int

// The outcomes.
const (
	Unchanged Outcome = iota
	Created
	Updated
)

// Copier is safe for concurrent use, on different copies.
type Copier struct {
	fights   *fights
	verified *lru.Cache // UID → the version at which a Secret's values were last seen to be right
	futile   *lru.Cache // UID → a status write that the server did not store as sent
}

// New returns a copier with no memory.
func New() *Copier {
	return &Copier{fights: newFights(), verified: lru.New(memoSize), futile: lru.New(memoSize)}
}

// Order describes one copy as it should be.
type Order struct {
	Into *kube.Cache
	// Copy is the existing copy. If it is nil, one is created at Key.
	Copy *kube.Object
	Key  kube.Key

	// Record is what to record. Its Fields and Seen are those of the last write.
	Record link.Record
	Marks  link.Marks
	Mode   merge.Mode
	// Version names the input of Payload, for the mode [merge.Follow].
	Version string
	// Payload yields the content to send, given the copy with its body, or nil.
	Payload func(ctx context.Context, current *kube.Object) (map[string]any, error)
	// Again is set if a missing copy has probably existed before, and been deleted by someone.
	Again bool
	// Adopt records the payload as sent without sending it.
	Adopt bool
	// Confirm is asked before anything is written, and can refuse on grounds that take a request.
	Confirm func(ctx context.Context) error
}

// Sync creates or updates a copy, and returns it as it is now. A settled copy
// costs no request. With a [FightError] the copy has the source's latest edits.
func (c *Copier) Sync(ctx context.Context, order Order) (*kube.Object, Outcome, error) {
	switch {
	case order.Copy == nil:
		return c.create(ctx, order)
	case order.Copy.Terminating():
		return order.Copy, Unchanged, nil
	case link.Paused(order.Copy):
		return order.Copy, Unchanged, ErrPaused
	}
	current, outcome, err := c.update(ctx, order)
	if err != nil {
		return order.Copy, Unchanged, err
	}
	return current, outcome, c.fights.ongoing(current.UID)
}

func (c *Copier) create(ctx context.Context, order Order) (*kube.Object, Outcome, error) {
	// The copies come and go, so this fight is known by their source.
	contested := types.UID("source/" + order.Record.Owner.UID)
	if err := c.fights.ongoing(contested); err != nil && order.Again {
		return nil, Unchanged, err
	}
	payload, err := order.Payload(ctx, nil)
	if err != nil {
		return nil, Unchanged, err
	}
	record := order.Record
	record.Since, record.Seen = 1, order.Version
	if record.Fields, err = merge.Describe(payload, order.Mode); err != nil {
		return nil, Unchanged, err
	}
	object := kube.Dress(payload, order.Into.Type().GroupVersionKind(), order.Key)
	if err := stamp(object, order.Key, order.Marks, record); err != nil {
		return nil, Unchanged, err
	}
	if err := order.Confirm(ctx); err != nil {
		return nil, Unchanged, err
	}

	created, err := order.Into.Create(ctx, order.Key, object)
	if kube.IsNamespaceMissing(err) {
		if err = createNamespace(ctx, order.Into.Server(), order.Key); err == nil {
			created, err = order.Into.Create(ctx, order.Key, object)
		}
	}
	if apierrors.IsAlreadyExists(err) {
		// The next pass decides whose it is. If it cannot be read, it is not ours.
		if _, err := order.Into.Fetch(ctx, order.Key); err != nil {
			return nil, Unchanged, &TakenError{Key: order.Key, Why: "cannot be read: " + err.Error()}
		}
		return nil, Unchanged, ErrStale
	}
	if err != nil {
		return nil, Unchanged, fmt.Errorf("create %s: %w", order.Key, err)
	}
	if order.Again {
		c.fights.count(contested, kube.Change{})
	}
	created, err = c.settle(ctx, order, created, payload, record)
	return created, Created, err
}

func createNamespace(ctx context.Context, server *kube.Server, key kube.Key) error {
	_, err := server.Create(ctx, kube.Namespaces, kube.Key{Cluster: key.Cluster}, corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: key.Namespace},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create its namespace: %w", err)
	}
	return nil
}

func (c *Copier) update(ctx context.Context, order Order) (*kube.Object, Outcome, error) {
	if order.Mode == merge.Follow && order.Record.Seen == order.Version && c.unedited(order.Copy, order.Record.Fields) {
		current, err := amend(ctx, order.Into, order.Copy, order.Marks, order.Record)
		return current, Unchanged, err
	}

	current, err := order.Into.Whole(ctx, order.Copy)
	if err != nil {
		return nil, Unchanged, fmt.Errorf("read %s: %w", order.Copy.Key, err)
	}
	if current.Version != order.Copy.Version {
		return nil, Unchanged, ErrStale // The order was made for another version, perhaps of another object.
	}
	payload, err := order.Payload(ctx, current)
	if err != nil {
		return nil, Unchanged, err
	}
	if settled(order, current, payload) {
		return current, Unchanged, nil
	}
	next, err := revise(order, current, payload)
	if err != nil {
		return nil, Unchanged, err
	}
	if next.change.Empty() {
		c.verify(order, current)
		return current, Unchanged, nil
	}
	if next.repair && !c.fights.allow(current.UID) {
		return current, Unchanged, nil
	}
	if err := order.Confirm(ctx); err != nil {
		return nil, Unchanged, err
	}
	if current, err = order.Into.Patch(ctx, current, next.change); err != nil {
		return nil, Unchanged, fmt.Errorf("update %s: %w", order.Copy.Key, err)
	}
	if next.repair {
		c.fights.count(current.UID, next.change)
	}
	current, err = c.settle(ctx, order, current, payload, next.record)
	return current, Updated, err
}

// settled answers the commonest case without decoding the copy. Under
// [merge.Keep] its content matters only once the source has changed.
func settled(order Order, current *kube.Object, payload map[string]any) bool {
	if order.Mode != merge.Keep || !order.Marks.AreOn(current) {
		return false
	}
	if fields, err := merge.Describe(payload, order.Mode); err != nil || !maps.Equal(fields, order.Record.Fields) {
		return false
	}
	encoded, err := order.Record.Encode(current.Key)
	return err == nil && encoded == current.Annotation(link.RecordAnnotation)
}

// A revision is a planned write to an existing copy.
type revision struct {
	change kube.Change
	record link.Record
	// repair is set if the source has nothing new, and the write only undoes someone else's.
	repair bool
}

func revise(order Order, current *kube.Object, payload map[string]any) (revision, error) {
	content, err := current.Content()
	if err != nil {
		return revision{}, err
	}
	merged, err := merge.Apply(content, payload, order.Record.Fields, order.Mode)
	if err != nil {
		return revision{}, err
	}
	if order.Adopt {
		merged.Content = runtime.DeepCopyJSON(content)
	}

	record := order.Record
	record.Fields, record.Seen = merged.Fields, order.Version
	if record.Since == 0 {
		record.Since = current.Generation()
	}
	for _, operation := range kube.Diff(content, merged.Content).Operations {
		if !strings.HasPrefix(operation.Path, "/metadata/") {
			record.Since = current.Generation() + 1
		}
	}
	if err := stamp(merged.Content, current.Key, order.Marks, record); err != nil {
		return revision{}, err
	}
	sameDigest := func(a, b string) bool { return merge.SentDigest(a) == merge.SentDigest(b) }
	return revision{
		change: kube.Diff(content, merged.Content),
		record: record,
		repair: record.Seen == order.Record.Seen && maps.EqualFunc(record.Fields, order.Record.Fields, sameDigest),
	}, nil
}

// settle takes what the server made of a write as right, so that it is not corrected for ever.
func (c *Copier) settle(ctx context.Context, order Order, written *kube.Object, payload map[string]any, record link.Record) (*kube.Object, error) {
	c.verify(order, written)
	if order.Mode != merge.Correct || order.Adopt {
		return written, nil
	}
	stored, err := written.Content()
	if err != nil {
		return written, err
	}
	record.Fields = merge.Accept(stored, payload, record.Fields)
	return Amend(ctx, order.Into, written, record)
}

func (c *Copier) verify(order Order, current *kube.Object) {
	if order.Mode == merge.Follow && !order.Adopt {
		c.verified.Add(current.UID, current.Version)
	}
}

// unedited reports, without reading them, whether a Secret's values are still those that were sent.
func (c *Copier) unedited(current *kube.Object, sent merge.Fields) bool {
	if version, _ := c.verified.Get(current.UID); version == current.Version {
		return true
	}
	for pointer := range sent {
		switch path := kube.PointerKeys(pointer); {
		case path[0] == "metadata", path[0] == "type", path[0] == "immutable":
		case path[0] != "data", len(path) != 2, !current.OwnsData(path[1]):
			return false
		}
	}
	return true
}

// Patcher is a [kube.Cache], or a stand-in for a resource that is not watched.
type Patcher interface {
	Patch(ctx context.Context, object *kube.Object, change kube.Change) (*kube.Object, error)
}

// Amend writes a copy's record, if it differs, and nothing else. On failure it returns the copy as given.
func Amend(ctx context.Context, into Patcher, current *kube.Object, record link.Record) (*kube.Object, error) {
	return amend(ctx, into, current, link.Marks{}, record)
}

func amend(ctx context.Context, into Patcher, current *kube.Object, marks link.Marks, record link.Record) (*kube.Object, error) {
	var stampErr error
	change, err := kube.EditMetadata(current, func(content map[string]any) { stampErr = stamp(content, current.Key, marks, record) })
	if stampErr != nil {
		return current, stampErr
	}
	if err != nil || change.Empty() {
		return current, err
	}
	if link.Paused(current) {
		return current, ErrPaused
	}
	amended, err := into.Patch(ctx, current, change)
	if err != nil {
		return current, fmt.Errorf("update the record of %s: %w", current.Key, err)
	}
	return amended, nil
}

func stamp(content map[string]any, key kube.Key, marks link.Marks, record link.Record) error {
	encoded, err := record.Encode(key)
	if err != nil {
		return err
	}
	marks.Apply(content)
	kube.Submap(content, "metadata", "annotations")[link.RecordAnnotation] = encoded
	return nil
}
