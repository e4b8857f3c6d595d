package restore

import (
	"fmt"
	"time"

	"ttlarchive/internal/ui"
)

// Preview is a plan as the user reads it.
type Preview struct {
	Plan
	options Options
	note    string
}

// Preview returns the plan. A note that is not empty ends its text.
func (j *Job) Preview(note string) Preview {
	return Preview{Plan: j.Plan, options: j.Options, note: note}
}

func (p Preview) String() string {
	if p.note == "" {
		return p.describePlan()
	}
	return p.describePlan() + "\n" + p.note
}

func (p Preview) describePlan() string {
	if p.Items == 0 && len(p.Refused) > 0 {
		return "Every selected row is refused."
	}
	if p.Items == 0 {
		return "Nothing was written, and there is nothing to restore."
	}
	lead := "With --yes, this would restore"
	if len(p.Refused) > 0 {
		lead = "Without the refused rows, this would restore"
	}
	days := fmt.Sprintf("from %v to %v", p.FirstDay, p.LastDay)
	if *p.FirstDay == *p.LastDay {
		days = fmt.Sprintf("on %v", p.FirstDay)
	}
	text := fmt.Sprintf(`Nothing was written. %s to %s:
  %s, deleted %s
  about %s, and more for any indexes
  the TTL attribute %q %s
  %s`,
		lead, p.Table,
		ui.Count(p.Items, "item"), days,
		ui.Count(p.WriteUnits, "write unit"),
		p.TTLAttribute, p.options.TTL.describe(),
		p.describeExisting())
	if p.ReplicaItems > 0 {
		text += "\n  the aws:rep:* attributes of an old global table are left out of " +
			ui.Count(p.ReplicaItems, "item")
	}
	return text
}

func (t TTL) describe() string {
	const day = 24 * time.Hour
	switch {
	case t.Keep:
		return "is kept as it was"
	case t.Extend%day != 0:
		return "is each item's own, plus " + ui.Count(int64(t.Extend/time.Hour), "hour")
	case t.Extend > 0:
		return "is each item's own, plus " + ui.Count(int64(t.Extend/day), "day")
	case !t.Until.IsZero():
		return "is set to " + t.Until.Format(time.RFC3339)
	}
	return "is removed"
}

func (p Preview) describeExisting() string {
	text := "items that are in the table are skipped"
	if p.options.Overwrite {
		text = "items that are in the table are overwritten"
	}
	switch {
	case p.InTable == nil:
		return text
	case p.InTableEstimated:
		return fmt.Sprintf("%s: about %d of the %d, an estimate from %d keys",
			text, *p.InTable, p.Items, SampleKeys)
	}
	return fmt.Sprintf("%s: %d of the %d", text, *p.InTable, p.Items)
}
