package command

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	listingPoll     = 100 * time.Millisecond
	listingPatience = 20 * time.Second
)

// listAll puts every object that fails or waits into a definition's status, of which only the agent's memory has
// more than ten. It asks through status.listing, which needs no route to the agent and shows nothing to anyone else.
func (s *service) listAll(ctx context.Context, def *definition) error {
	key, request := object.Key{Name: def.Name}, rand.Text()
	defer func() { _ = s.setListing(ctx, key, nil) }() // The agent would remove it a minute later.
	def.Status.Failures, def.Status.Waiting = nil, nil
	for i := range max(len(def.Status.Agents), 1) {
		asked, subject := v1alpha1.Listing{Request: fmt.Sprint(request, i)}, def.Name
		if len(def.Status.Agents) > 0 {
			asked.Agent = def.Status.Agents[i].Name
			subject += " at " + asked.Agent
		}
		for more := true; more; {
			page, err := s.page(ctx, key, asked)
			if err != nil {
				return fmt.Errorf("list every failure of %s: %w", subject, err)
			}
			def.Status.Failures = append(def.Status.Failures, page.Failures...)
			def.Status.Waiting = append(def.Status.Waiting, page.Waiting...)
			asked.After, more = page.Next, page.Next != ""
		}
	}
	slices.SortStableFunc(def.Status.Failures, func(a, b v1alpha1.ObjectFailure) int {
		return a.Since.Compare(b.Since.Time)
	})
	slices.SortStableFunc(def.Status.Waiting, func(a, b v1alpha1.WaitingObject) int {
		return a.Since.Compare(b.Since.Time)
	})
	return nil
}

func (s *service) page(ctx context.Context, key object.Key, asked v1alpha1.Listing) (*v1alpha1.Listing, error) {
	var def definition
	err := wait.PollUntilContextTimeout(ctx, listingPoll, listingPatience, true, func(ctx context.Context) (bool, error) {
		found, err := s.Get(ctx, definitions, key)
		if def = (definition{}); err == nil {
			err = found.Into(&def)
		}
		if err != nil {
			return false, err
		}
		switch there := def.Status.Listing; {
		case there != nil && there.Request == asked.Request && there.After == asked.After:
			return there.AnsweredAt != nil, nil
		case there != nil && there.AnsweredAt == nil: // Another client's turn has not ended.
			return false, nil
		default:
			if err := s.setListing(ctx, key, &asked); !apierrors.IsConflict(err) {
				return false, err
			}
			return false, nil
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no agent has answered; one must lead and have checked the objects, " +
			"and both it and the CRD must be of this release")
	}
	return def.Status.Listing, err
}

func (s *service) setListing(ctx context.Context, key object.Key, listing *v1alpha1.Listing) error {
	found, err := s.Get(ctx, definitions, key)
	if err != nil {
		return err
	}
	change := object.Change{Status: true, Operations: []object.Operation{
		{Op: "add", Path: "/status/listing", Value: listing},
	}}
	_, err = s.Patch(ctx, definitions, found, change.Narrowly())
	return err
}
