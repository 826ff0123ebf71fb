// Package adoption decides how an object of the service cluster becomes the copy of a source that is made from it.
// It is pure.
//
// An adoption has three steps, each of which is safe to repeat. The object is first linked and paused. The source is
// then created, with the finalizer, which makes the agent search for a copy before it makes one. Last, the
// link is written again from the source as its server has stored it, and the pause ends.
package adoption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// Annotation is on an object while an adoption has paused it.
	Annotation = record.Prefix + "adopting"
	// wasPaused is its value if the object is to stay paused.
	wasPaused = "paused"
)

// An Adoption is one object on its way to one tenant.
type Adoption struct {
	Rules  draft.Rules
	Object *object.Object
	// To is where its source is, or will be.
	To     object.Key
	Tenant plan.TenantNames
}

// Begun reports whether an earlier run has linked the object to this source, and has not finished.
func (a Adoption) Begun() bool { return a.Object.Annotation(Annotation) != "" && a.Former() == a.To }

// Former returns the source that the object names, or the zero key.
func (a Adoption) Former() object.Key { return a.Rules.Keeper.Whose(a.Object).Source }

// Check refuses an object that is not ours to give.
func (a Adoption) Check() error {
	switch link := a.Rules.Keeper.Whose(a.Object); {
	case a.Object.Terminating():
		return errors.New("it is being deleted")
	case link.Record.Origin != "":
		return errors.New("it is the copy of a related object")
	case link.Standing == record.Future:
		return record.ErrFutureFormat
	case link.Standing == record.OtherInstallation, link.Standing == record.Foreign,
		a.Rules.Keeper.IsAnothers(a.Object):
		return fmt.Errorf("it has the marks of another agent or definition; if that has given it up, "+
			"remove its labels and annotations under %s", record.Prefix)
	}
	return nil
}

func pause(obj *object.Object) map[string]string {
	value := "true"
	if record.Paused(obj) {
		value = wasPaused
	}
	return map[string]string{record.PausedAnnotation: "true", Annotation: cmp.Or(obj.Annotation(Annotation), value)}
}

// Resume returns the marks that end an adoption's pause of an object. They are empty if there is none.
func Resume(obj *object.Object) record.Marks {
	switch obj.Annotation(Annotation) {
	case "":
		return record.Marks{}
	case wasPaused:
		return record.Annotate(Annotation, "")
	default:
		return record.Marks{Annotations: map[string]string{Annotation: "", record.PausedAnnotation: ""}}
	}
}

// A Link is a write that makes the object a source's copy, and changes none of its content.
type Link struct {
	merge.Write
	draft.Draft
	// Handovers must be carried out before the write.
	Handovers []Handover
}

// link records as sent all that the rules make of a source.
func (a Adoption) link(ctx context.Context, source *object.Object, marks map[string]string) (link Link, err error) {
	in := a.Rules.For(source, a.Object, a.Tenant)
	in.Record.Edition = ""
	in.Record.Uses, in.Record.Made, link.Handovers = a.handOver(ctx, in)
	if link.Draft, err = in.Draft(ctx); err != nil {
		return link, err
	}
	goal := in.Goal(decide.Adopt)
	link.Note(&goal.Record)
	maps.Copy(goal.Marks.Annotations, marks)
	link.Write, err = goal.Revise(a.Object, link.Payload)
	if link.Change.Empty() { // An earlier run has written the same.
		link.Record = in.Record
	}
	return link, err
}

// Begin returns the first step, for the source as it is expected to be. It fails if a sync would alter the object.
func (a Adoption) Begin(ctx context.Context, source *object.Object) (Link, error) {
	link, err := a.link(ctx, source, pause(a.Object))
	if err != nil {
		return link, err
	}
	next, _, err := a.Rules.For(source, a.Object.With(link.Change), a.Tenant).Revise(ctx, decide.Update)
	if altered := next.Visible(); len(altered) > 0 {
		return link, fmt.Errorf("the next sync would change %s, since a Secret always follows its source and the rules",
			object.ParsePointer(altered[0].Path))
	}
	return link, cmp.Or(err, failure.Pruned(link.Pruned))
}

// Finish returns the last step, for the source as it is stored. pristine is set if that is the answer to its creation.
func (a Adoption) Finish(ctx context.Context, source *object.Object, pristine bool) (object.Change, error) {
	resume, uid := Resume(a.Object), a.Rules.Keeper.For(source).Owner.UID
	rec, err := record.Read(a.Object)
	if err != nil {
		return object.Change{}, err
	}
	// What the tenant has edited since an earlier run must go down. At the first generation, only a webhook has.
	basis := a.Rules.Plan.Basis(a.Rules.For(source, nil, a.Tenant).Source)
	unedited := basis.Metadata == rec.Basis.Metadata && (basis.Content == rec.Basis.Content || source.Generation() == 1)
	if !pristine && !unedited || rec.Owner.UID == uid {
		rec.Owner.UID = uid
		return restamp(a.Object, resume, &rec)
	}
	link, err := a.link(ctx, source, resume.Annotations)
	return link.Change, err
}

// restamp writes marks and a record, or with nil removes that. Unlike the agent, it may do so to a paused object.
func restamp(obj *object.Object, marks record.Marks, rec *record.Record) (_ object.Change, err error) {
	text := ""
	if rec != nil {
		text, err = rec.Encode(obj.Key, record.Room(obj.Annotations()))
	}
	return obj.EditMetadata(func(content map[string]any) {
		marks.Apply(content)
		record.Annotate(record.Annotation, text).Apply(content)
	}), err
}

// AsLinked returns the object's metadata as references will find it once the first step has been taken.
func (a Adoption) AsLinked() (*object.Object, error) {
	rec := record.Record{Owner: a.Rules.Keeper.In(a.To.Tenant).Owner, Source: new(a.Rules.Keeper.Source(a.To))}
	change, err := restamp(a.Object, record.Annotate(record.RetainedAnnotation, ""), &rec)
	return a.Object.WithoutBody().With(change), err
}
