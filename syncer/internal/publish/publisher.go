// Package publish creates schemas in kcp and merges them into the APIExport,
// which other definitions, other agents and administrators also write.
package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kcp"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/report"
)

var conflictBackoff = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1, Steps: 12}

// Publisher publishes for every definition of one agent.
type Publisher struct {
	agent    string
	provider *kcp.Provider
	// turn is held while the export is written. It only spares our own
	// definitions their conflicts; the condition on the write keeps it safe.
	turn chan struct{}
}

// New returns a publisher for the provider's export.
func New(agent string, provider *kcp.Provider) *Publisher {
	return &Publisher{agent: agent, provider: provider, turn: make(chan struct{}, 1)}
}

// Offer is what one definition wants of the export.
type Offer struct {
	Schema string
	Claims []plan.Claim
}

// Mode says how far [Publisher.Merge] goes.
type Mode int

const (
	// Rehearse asks kcp whether it would take the change, and stores nothing.
	Rehearse Mode = iota
	// Swap replaces whichever schema the export has for the resource.
	Swap
	// Repair is like Swap, but yields to a schema that another agent has put there.
	Repair
)

func (p *Publisher) export() (*kcp.Export, error) {
	export, err := p.provider.Export()
	return export, report.Because(v1alpha1.ReasonKCPUnavailable, err)
}

// EnsureSchema creates a schema unless it exists. Its name stands for its content.
func (p *Publisher) EnsureSchema(ctx context.Context, unsigned *apisv1alpha1.APIResourceSchema) error {
	export, err := p.export()
	if err != nil || export.Schemas.Get(kube.Key{Name: unsigned.Name}) != nil {
		return err
	}
	_, err = export.Schemas.Create(ctx, kube.Key{}, plan.Signed(unsigned, p.agent))
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return classify(v1alpha1.ReasonSchemaRejected, fmt.Errorf("create the APIResourceSchema %s: %w", unsigned.Name, err))
	}
	return nil
}

// Merge adds an offer to the export. It sends nothing if the export has it already.
func (p *Publisher) Merge(ctx context.Context, offer Offer, mode Mode) error {
	export, err := p.export()
	if err != nil {
		return err
	}
	if next, err := p.revise(export, offer, mode); err != nil || next.change.Empty() {
		return err
	}
	var written revision
	err = retry.RetryOnConflict(conflictBackoff, func() (err error) {
		written, err = p.write(ctx, export, offer, mode)
		return err
	})
	if err != nil {
		return classify(v1alpha1.ReasonExportRejected, fmt.Errorf("update the APIExport %s: %w", export.Name, err))
	}
	if mode != Rehearse {
		for _, event := range written.events(export, offer) {
			export.Server.Record(ctx, event)
		}
	}
	return nil
}

func (p *Publisher) write(ctx context.Context, export *kcp.Export, offer Offer, mode Mode) (revision, error) {
	select {
	case <-ctx.Done():
		return revision{}, ctx.Err()
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	}
	next, err := p.revise(export, offer, mode)
	if err == nil && !next.change.Empty() {
		_, err = export.Exports.Patch(ctx, next.base, next.change)
	}
	return next, err
}

// A revision is a planned write to the export.
type revision struct {
	base      *kube.Object
	change    kube.Change
	displaced string
	claimed   []string
}

func (p *Publisher) revise(export *kcp.Export, offer Offer, mode Mode) (next revision, err error) {
	if next.base, err = export.Object(); err != nil {
		return next, report.Because(v1alpha1.ReasonKCPUnavailable, err)
	}
	next.change, err = kube.Edit(next.base, func(content map[string]any) {
		edited := document(content)
		next.displaced = edited.schemaFor(ResourceOf(offer.Schema))
		edited.offer(offer.Schema)
		next.claimed = edited.claim(offer.Claims)
		edited.sign(p.agent, next.displaced != offer.Schema || len(next.claimed) > 0)
	})
	next.change.DryRun = mode == Rehearse

	if rival := export.Schemas.Get(kube.Key{Name: next.displaced}); mode == Repair && next.displaced != offer.Schema && rival != nil {
		if agent := rival.Label(link.AgentKey); agent != "" && agent != p.agent {
			err = report.Because(v1alpha1.ReasonExportConflict, fmt.Errorf(
				"the agent %s has put %s into the APIExport for the same resource; let only one definition publish it", agent, rival.Name))
		}
	}
	return next, err
}

func (r revision) events(export *kcp.Export, offer Offer) []kube.Event {
	var events []kube.Event
	add := func(warning bool, reason, message string) {
		events = append(events, kube.Event{
			Kind: export.Exports.Type().GroupVersionKind(), Key: r.base.Key, UID: r.base.UID,
			Component: "syncagent-apiexport", Warning: warning, Reason: reason, Message: message,
		})
	}
	if r.displaced != offer.Schema {
		add(false, "AddingResourceSchemas", "Added "+offer.Schema+".")
		if r.displaced != "" {
			add(true, "RemovingResourceSchemas", "Removed "+r.displaced+".")
		}
	}
	if len(r.claimed) > 0 {
		add(false, "AddingPermissionClaims", "Claimed "+strings.Join(r.claimed, ", ")+".")
	}
	return events
}

// Served returns the schema that the export offers for a resource, or "".
func (p *Publisher) Served(resource schema.GroupResource) (string, error) {
	_, current, err := p.read()
	return current.schemaFor(resource), err
}

// Displaced returns the schema that offering another would take out of the export, or nil.
func (p *Publisher) Displaced(ctx context.Context, by string) (*apisv1alpha1.APIResourceSchema, error) {
	export, current, err := p.read()
	name := current.schemaFor(ResourceOf(by))
	if err != nil || name == "" || name == by {
		return nil, err
	}
	object, err := export.Server.Get(ctx, kcp.Schemas, kube.Key{Name: name})
	if kube.IsGone(err, name) {
		return nil, nil
	}
	if err != nil {
		return nil, report.Because(v1alpha1.ReasonKCPUnavailable, fmt.Errorf("read the APIResourceSchema %s: %w", name, err))
	}
	served := &apisv1alpha1.APIResourceSchema{}
	return served, object.Into(served)
}

// Resources returns every resource that the export provides or claims.
func (p *Publisher) Resources() ([]schema.GroupResource, error) {
	_, current, err := p.read()
	var resources []schema.GroupResource
	for _, entry := range current.list(current.entriesField()) {
		resources = append(resources, ResourceOf(schemaOf(entry)))
	}
	for _, claim := range current.list("permissionClaims") {
		resources = append(resources, schema.GroupResource{Group: text(claim, "group"), Resource: text(claim, "resource")})
	}
	return resources, err
}

// ExportUID identifies the export, and with it the kcp.
func (p *Publisher) ExportUID() (string, error) {
	_, current, err := p.read()
	return text(current["metadata"], "uid"), err
}

// CheckSchemas fails if any entry of the export lacks its schema, since kcp then lets no new tenant bind.
func (p *Publisher) CheckSchemas() error {
	export, current, err := p.read()
	var missing []string
	for _, entry := range current.list(current.entriesField()) {
		if export.Schemas.Get(kube.Key{Name: schemaOf(entry)}) == nil {
			missing = append(missing, schemaOf(entry))
		}
	}
	if len(missing) > 0 {
		return report.Because(v1alpha1.ReasonSchemaMissing, fmt.Errorf(
			"the APIExport lists %s, but there is no such APIResourceSchema; create it or remove the entry", strings.Join(missing, ", ")))
	}
	return err
}

func (p *Publisher) read() (*kcp.Export, document, error) {
	export, err := p.export()
	if err != nil {
		return nil, nil, err
	}
	object, err := export.Object()
	if err != nil {
		return nil, nil, report.Because(v1alpha1.ReasonKCPUnavailable, err)
	}
	content, err := object.Content()
	return export, content, err
}

// classify gives a refusal its reason, and calls any other failure an outage.
func classify(refusal string, err error) error {
	switch {
	case errors.As(err, new(*report.Cause)):
		return err
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return report.Because(refusal, err)
	default:
		return report.Because(v1alpha1.ReasonKCPUnavailable, err)
	}
}
