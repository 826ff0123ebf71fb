package decide

import (
	"errors"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// ownMark ties the annotation to one object, so that it says nothing of another that is made from its manifest.
func (f *Facts) ownMark() string { return f.Keeper.For(f.Source).Owner.UID }

// hadCopy reports whether there is proof that a source without a copy once had one.
func (f *Facts) hadCopy() bool {
	marked := f.Source.Annotation(record.PlacedAnnotation) == f.ownMark()
	return marked || f.CopyLost || f.HasStatus
}

// Recreates reports whether a new copy takes the place of an earlier one.
// It errs if an agent has died between adding the finalizer and making the first.
func (f *Facts) Recreates() bool {
	heldByAnother := f.HeldBefore && f.HeldAt.IsZero()
	return f.hadCopy() || heldByAnother && f.Source.Annotation(record.PlacedAnnotation) != record.NeverPlaced
}

// missing reports whether the source's copy has vanished, and is not to be made again.
func (f *Facts) missing() bool {
	asked := strings.EqualFold(f.Source.Annotation(record.RecreateAnnotation), "true")
	return f.HoldMissing && f.took(Place) && f.Copy == nil && f.Occupant == nil && f.hadCopy() && !asked
}

// SourceMarks returns what a source must say of its copy, since a copy that has vanished can say nothing.
// Unless missing copies are held, an ordinary order needs none.
func (f *Facts) SourceMarks() record.Marks {
	marks := map[string]string{}
	switch {
	case f.HoldMissing && (f.Copy != nil || f.hadCopy()):
		marks[record.PlacedAnnotation] = f.ownMark()
	case f.Copy == nil && !f.hadCopy():
		marks[record.PlacedAnnotation] = record.NeverPlaced
	case f.Copy != nil && f.Source.Annotation(record.PlacedAnnotation) == record.NeverPlaced:
		marks[record.PlacedAnnotation] = ""
	}
	if f.Copy != nil && !f.Copy.Terminating() {
		marks[record.RecreateAnnotation] = ""
	}
	return record.Marks{Annotations: marks}
}

// needsMarks is false after a failure that passes by itself.
func (f *Facts) needsMarks() bool {
	for _, err := range f.Taken {
		if failure.IsStale(err) || errors.Is(err, failure.ErrFilling) {
			return false
		}
	}
	ours := f.misnamed() == nil && f.elsewhere() == ""
	return f.took(Locate) && !f.took(Mark) && ours && !f.SourceMarks().AreOn(f.Source)
}
