package audit

import (
	"fmt"
	"strings"

	"ttlarchive/internal/ui"
)

// Shortfall returns an error if a day is short.
func Shortfall(days []Day) error {
	var short, missing int64
	for _, day := range days {
		if day.Verdict == Short {
			short++
			missing += day.Missing
		}
	}
	if short == 0 {
		return nil
	}
	return fmt.Errorf("the archive is short of %s, on %s",
		ui.Count(missing, "deletion"), ui.Count(short, "day"))
}

// Table prints the days, and below them what explains their verdicts.
func Table(days []Day) string {
	table := ui.Table{AlignRight: true}
	table.Add("DAY", "TABLE DELETED", "ARCHIVED", "ERASED", "QUARANTINED", "EXPIRED", "DROPPED", "IMPORTED",
		"MISSING", "VERDICT")
	for _, day := range days {
		table.Add(day.Day.String(), ui.NumberOrDash(day.TableDeleted), ui.Number(day.Archived), ui.Number(day.Erased),
			ui.Number(day.Quarantined), ui.Number(day.Expired), ui.Number(day.Dropped), ui.Number(day.Imported),
			ui.Number(day.Missing), string(day.Verdict))
	}
	notes := notesOn(days)
	if len(notes) == 0 {
		return table.String()
	}
	return table.String() + "\n\n" + strings.Join(notes, "\n")
}

// notesOn explains the verdicts, once for each run of days that have the same explanation.
func notesOn(days []Day) (notes []string) {
	for len(days) > 0 {
		note := noteOn(days[0])
		same := 1
		for same < len(days) && noteOn(days[same]) == note {
			same++
		}
		label := days[0].Day.String()
		if same > 1 {
			label += " to " + days[same-1].Day.String()
		}
		if note != "" {
			notes = append(notes, label+": "+note)
		}
		days = days[same:]
	}
	return notes
}

func noteOn(day Day) string {
	var parts []string
	if day.Reason != "" {
		parts = append(parts, day.Reason)
	}
	if len(day.ShortHours) > 0 {
		parts = append(parts, "short in "+hourRanges(day.ShortHours)+" UTC")
	}
	if day.NextStep != "" {
		parts = append(parts, "next step: "+day.NextStep)
	}
	return strings.Join(parts, "; ")
}

// hourRanges formats sorted hours, such as 3, 4 and 9, as "03:00-05:00, 09:00-10:00".
func hourRanges(hours []int) string {
	var ranges []string
	for len(hours) > 0 {
		length := 1
		for length < len(hours) && hours[length] == hours[0]+length {
			length++
		}
		ranges = append(ranges, fmt.Sprintf("%02d:00-%02d:00", hours[0], hours[0]+length))
		hours = hours[length:]
	}
	return strings.Join(ranges, ", ")
}
