package command

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/impact"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// A difference is what diff has found for one definition.
type difference struct {
	Definition string `json:"definition"`
	Differs    bool   `json:"differs"`
	New        bool   `json:"new,omitempty"`
	// Edited has the paths in which the spec differs from the one in force.
	Edited []string `json:"edited,omitempty"`
	// Refusal is why the agent would not run it.
	Refusal string `json:"refusal,omitempty"`

	NewSchema string   `json:"newSchema,omitempty"`
	Gains     []string `json:"gains,omitempty"`
	Loses     []string `json:"loses,omitempty"`
	// Held is why tenants would not get the new schema yet. The effects are those after its approval.
	Held string `json:"held,omitempty"`

	// Copies counts those that were compared.
	Copies  int             `json:"copies"`
	Changed int             `json:"changed"`
	Refused int             `json:"refused"`
	Effects []*impact.Group `json:"effects,omitempty"`
	Notes   []string        `json:"notes,omitempty"`
}

func (d *difference) sumUp(results []affected, p *plan.Plan) {
	var groups impact.Groups
	unseen, written := 0, 0
	for _, r := range results {
		name := r.key.String()
		if r.copied.Object != nil {
			d.Copies, name = d.Copies+1, fmt.Sprintf("%s (%s)", name, r.copied.Key)
		}
		if r.unseen {
			unseen++
		}
		for _, effect := range r.effects {
			groups.Add(effect, name)
			switch effect.Kind {
			case impact.Changed:
				d.Changed++
				if len(merge.Write{Change: effect.Change}.Visible()) > 0 { // Otherwise only the CRD changes it.
					written++
				}
			case impact.Refused:
				d.Refused++
			default:
			}
		}
	}
	d.Effects = groups.Sorted()

	if unseen > 0 {
		d.Notes = append(d.Notes, fmt.Sprintf("Copies not compared, as their source is out of sight: %d.", unseen))
	}
	switch rollout := p.Rollout; {
	case written == 0:
	case rollout == nil:
		d.Notes = append(d.Notes, "All would change at once. To pace that, set spec.rollout.")
	case rollout.Halt != "":
		d.Notes = append(d.Notes, fmt.Sprintf("The rollout has halt: %s.", rollout.Halt))
	case rollout.Interval > 0:
		d.Notes = append(d.Notes, fmt.Sprintf("The rollout would take about %s.", time.Duration(written)*rollout.Interval))
	}
}

// objectsShown bounds the names under each group of the text. JSON has them all.
const objectsShown = 10

var effectHeadings = map[impact.Kind]string{
	impact.Refused:    "would be refused",
	impact.Changed:    "would change",
	impact.Created:    "would get a copy",
	impact.Deselected: "would leave the filter, and take no more edits",
	impact.Misfit:     "would not fit tenants' new schema",
}

func (d difference) text(w io.Writer) {
	switch {
	case !d.Differs:
		row(w, d.Definition+": nothing would change.")
		return
	case d.New:
		row(w, d.Definition+": it is new.")
	case len(d.Edited) > 0:
		row(w, d.Definition+": it is edited in "+strings.Join(d.Edited, ", ")+".")
	default:
		row(w, d.Definition+": its CRD changes.")
	}
	if d.Refusal != "" {
		row(w, "  The agent would refuse it: "+d.Refusal)
		return
	}
	if d.NewSchema != "" || len(d.Gains) > 0 {
		row(w, strings.TrimRight("  Tenants' schema changes: "+d.NewSchema, ": "))
	}
	for _, gain := range d.Gains {
		row(w, "    + "+gain)
	}
	for _, loss := range d.Loses {
		row(w, "    - "+loss)
	}
	if d.Held != "" {
		row(w, "  It is held: "+d.Held+". What follows is for after that.")
	}
	if !d.New {
		row(w, fmt.Sprintf("  Copies: %d. Would change: %d. Would be refused: %d.", d.Copies, d.Changed, d.Refused))
	}
	for _, group := range d.Effects {
		heading := fmt.Sprintf("  %d %s: %s", len(group.Objects), effectHeadings[group.Kind], group.Cause)
		row(w, strings.TrimSuffix(heading, " "))
		for _, changed := range group.Fields {
			row(w, "    ~ "+changed.String())
		}
		if group.Varies {
			row(w, "    These are the values of the first. Others have other values.")
		}
		for _, name := range group.Objects[:min(len(group.Objects), objectsShown)] {
			row(w, "      "+name)
		}
		if more := len(group.Objects) - objectsShown; more > 0 {
			row(w, fmt.Sprintf("      and %d more, which -o json names", more))
		}
	}
	for _, note := range d.Notes {
		row(w, "  Note: "+note)
	}
}
