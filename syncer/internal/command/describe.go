package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

// A description is the whole chain of one order. It holds names and field paths, and no object's content.
type description struct {
	item
	SourceObject *objectSummary `json:"sourceObject,omitempty"`
	CopyObject   *objectSummary `json:"copyObject,omitempty"`
	// Behind lists the fields of the copy that the rules would change now.
	Behind     []string          `json:"behind,omitempty"`
	References []record.Renaming `json:"references,omitempty"`
	Related    []relatedSummary  `json:"related,omitempty"`
	Events     []eventSummary    `json:"events,omitempty"`
	// Gaps say what could not be read.
	Gaps []string `json:"gaps,omitempty"`
}

type describing struct {
	agent
	output format
}

func newDescribe() *cobra.Command {
	var d describing
	command := &cobra.Command{
		Use:   "describe [DEFINITION] OBJECT",
		Short: "Show a source or a copy with its counterpart, related objects, cause of delay and events",
		Long: "OBJECT is a source as TENANT/NAMESPACE/NAME, or a copy as NAMESPACE/NAME. " +
			"Leave the namespace out for a kind that has none.",
		Example: "  syncvisor describe acme/shop/orders -n syncvisor",
		Args:    cobra.RangeArgs(1, 2),
		RunE:    d.run,
	}
	d.register(command)
	d.registerClusters(command)
	d.output.register(command)
	return command
}

func (d *describing) run(command *cobra.Command, arguments []string) error {
	ctx, only, name := command.Context(), arguments[:len(arguments)-1], arguments[len(arguments)-1]
	_, isKey := parseKey(name)
	if _, isSource := parseSource(name); !isKey && !isSource {
		return fmt.Errorf("%q is neither a source, as TENANT/NAMESPACE/NAME, nor a copy, as NAMESPACE/NAME", name)
	}
	all, err := d.open(ctx)
	if err != nil {
		return err
	}
	if len(only) > 0 && definitionNamed(all, only[0]) == nil {
		return fmt.Errorf("the agent %s has no PublishedResource %s", d.identity(), only[0])
	}
	looking := begin(command, "Looking", 0)
	var described []description
	var obstacle error
	for _, def := range all {
		if len(only) > 0 && def.Name != only[0] || neverRan(def) {
			continue
		}
		found, err := d.find(ctx, def, name)
		if obstacle = cmp.Or(obstacle, err); len(found.pairs) > 0 {
			described = append(described, d.describe(ctx, found, d.verdicts(command, def, all), err)...)
		}
	}
	looking.stop()
	if len(described) == 0 && obstacle != nil {
		return fmt.Errorf("no source or copy %s was found: %w", name, obstacle)
	} else if len(described) == 0 {
		return fmt.Errorf("there is no source or copy %s; syncvisor list shows those that there are", name)
	}
	return d.output.print(command, described, func(w io.Writer) {
		for i, one := range described {
			if i > 0 {
				row(w)
			}
			one.text(w)
		}
	})
}

// find tries a name as a copy's and as a source's. It returns what it has found also with an error.
func (d *describing) find(ctx context.Context, def *definition, name string) (found survey, err error) {
	if found.inventory, err = d.emptyInventory(ctx, def); err != nil {
		return found, err
	}
	found.definition = def
	var sources []object.Key
	key, valid := parseKey(name)
	if valid && !strings.Contains(name, "|") && (key.Namespace != "") == found.plan.Service.Namespaced {
		copied, getErr := d.GetMetadata(ctx, found.plan.Service.GroupVersionResource, key)
		if err = ignoreNotFound(getErr); copied != nil {
			if link, ours := found.keeper.Ours(copied); ours {
				sources = append(sources, link.Source)
			}
		}
	}
	if key, valid := parseSource(name); valid && (key.Namespace != "") == found.plan.Tenant.Namespaced {
		var nameErr error
		key.Tenant, nameErr = d.tenantNamed(ctx, key.Tenant)
		if err = cmp.Or(err, nameErr); nameErr == nil && !slices.Contains(sources, key) {
			sources = append(sources, key)
		}
	}
	if len(sources) == 0 {
		return found, err
	}
	var listErr error
	found.copies, listErr = d.listCopies(ctx, found.inventory, metadataOnly)
	for _, key := range sources {
		pairs, pairErr := d.pairsOf(ctx, found, key)
		found.pairs, err = append(found.pairs, pairs...), cmp.Or(err, pairErr)
	}
	return found, cmp.Or(listErr, err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// pairsOf returns several if several objects claim to be the copy.
func (d *describing) pairsOf(ctx context.Context, found survey, key object.Key) (pairs []pair, err error) {
	p := pair{key: key}
	if p.source.endpoint, err = d.reach(key.Tenant); err == nil {
		p.source.Object, err = p.source.endpoint.Get(ctx, found.plan.Tenant.GroupVersionResource, key)
	}
	if p.unseen = err != nil && !failure.IsGone(err, key.Name); !p.unseen {
		err = nil
	}
	for _, p.copied = range found.copies {
		if p.copied.Source != key {
			continue
		}
		whole, getErr := d.Get(ctx, found.plan.Service.GroupVersionResource, p.copied.Key)
		if err = cmp.Or(err, getErr); getErr == nil {
			p.copied.Object = whole
			pairs = append(pairs, p)
		}
	}
	if p.copied = (linkedCopy{}); len(pairs) == 0 && p.source.Object != nil {
		pairs = append(pairs, p)
	}
	return pairs, err
}

func (d *describing) describe(ctx context.Context, found survey, known verdicts, gap error) (all []description) {
	for _, p := range found.pairs {
		one := description{SourceObject: summarize(p.source.Object), CopyObject: summarize(p.copied.Object)}
		one.item = d.itemOf(found, p, d.usage(ctx, found.plan, found.copies))
		if one.State, one.Cause = known.judge(found.inventory, p); one.State == "" {
			one.State, one.Cause = "ignored", "it is outside the definition's filter, or sync is off"
		}
		var behindErr, relatedErr, eventsErr error
		one.References = p.copied.Record.References
		one.Behind, behindErr = d.behind(ctx, found, p)
		if len(one.Behind) > 0 && one.State == stateSynced && found.plan.Rollout != nil {
			one.Cause = rollout.ErrNotItsTurn.Error()
		}
		one.Related, relatedErr = d.relatedTo(ctx, p)
		one.Events, eventsErr = d.eventsOf(ctx, p)
		for _, err := range []error{gap, behindErr, relatedErr, eventsErr} {
			if err != nil {
				one.Gaps = append(one.Gaps, failure.Shorten(err.Error(), failure.MessageLimit))
			}
		}
		all = append(all, one)
	}
	return all
}

func (d *describing) behind(ctx context.Context, found survey, p pair) (fields []string, _ error) {
	if p.source.Object == nil || p.copied.Record.Source == nil || p.source.Terminating() {
		return nil, nil
	}
	rules, err := d.rules(ctx, found.plan, found.keeper, d.newReferents(ctx))
	if err != nil {
		return nil, err
	}
	names := d.namesOf(found.plan, p.key.Tenant, p.copied.Object)
	in := rules.For(p.source.Object, p.copied.Object, names)
	write, _, _ := in.Revise(ctx, decide.Update) // The state has any failure.
	for _, operation := range write.Visible() {
		fields = append(fields, object.ParsePointer(operation.Path).String())
	}
	return fields, nil
}

func (d description) text(w io.Writer) {
	line := func(label, value string) {
		if value != "" {
			row(w, label+":", value)
		}
	}
	line("Definition", d.Definition)
	line("Tenant", strings.TrimSpace(d.Tenant+" "+d.TenantPath))
	line("State", string(d.State))
	line("Cause", d.Cause)
	if len(d.Behind) > 0 {
		line("Behind in", strings.Join(d.Behind, ", "))
	}
	line("Quota use", d.Quotas.String())
	d.SourceObject.text(line, "Source", d.Source)
	d.CopyObject.text(line, "Copy", d.Copy)
	for _, r := range d.References {
		line("Reference", fmt.Sprintf("%s %s, whose copy is %s", r.Definition,
			path.Join(r.Source.Namespace, r.Source.Name), path.Join(r.Copy.Namespace, r.Copy.Name)))
	}
	for _, gap := range d.Gaps {
		line("Not read", gap)
	}
	if len(d.Related) > 0 {
		row(w)
		row(w, "RELATED", "RESOURCE", "FROM", "ORIGINAL", "COPY", "STATE")
	}
	for _, r := range d.Related {
		row(w, r.Entry, r.Resource, r.Origin, r.Original, r.Copy, r.State)
	}
	if len(d.Events) > 0 {
		row(w)
		row(w, "LAST SEEN", "ON", "TYPE", "REASON", "MESSAGE")
	}
	for _, e := range d.Events {
		row(w, age(e.LastSeen), e.On, e.Type, e.Reason, e.Message)
	}
}
