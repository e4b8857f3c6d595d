package verify

import (
	"fmt"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

// FileNote names a data file in a report.
type FileNote struct {
	URL  string     `json:"object"`
	Day  format.Day `json:"dt"`
	Rows int64      `json:"rows"`
}

// AcceptedLoss is a file, or a part of the ledger, that is gone for good.
type AcceptedLoss struct {
	URL      string      `json:"object"`
	Day      *format.Day `json:"dt"` // nil for the ledger's root
	Rows     int64       `json:"rows"`
	Accepted time.Time   `json:"accepted"`
	// HoldsNoRows is true of a tombstone and of a quarantine object.
	HoldsNoRows bool `json:"-"`
}

func noteOf(a *archive.Archive, entry ledger.File) FileNote {
	return FileNote{URL: a.Store().URL(entry.Name), Day: archive.FileOf(entry).Day, Rows: entry.Rows}
}

// compareWithLedger reports what the ledger has and the archive lacks.
func (v *inspection) compareWithLedger(survey *archive.Survey) {
	r := v.report
	if survey.Ledger.RootLost {
		r.rootLost = true
		r.Problems = append(r.Problems, v.archive.LostRootProblem())
	}
	for _, accepted := range survey.Ledger.RootLossesAccepted {
		url := v.archive.Store().URL(format.LedgerRootKey)
		r.AcceptedLosses = append(r.AcceptedLosses, AcceptedLoss{URL: url, Accepted: accepted})
	}
	for _, entry := range survey.Missing {
		r.missing = append(r.missing, entry)
		r.Missing = append(r.Missing, noteOf(v.archive, entry))
		r.Problems = append(r.Problems, v.archive.MissingProblem(entry))
	}
	for _, day := range survey.Ledger.SortedDays() {
		record := survey.Ledger.Day(day)
		if record.Lost {
			r.lostDays = append(r.lostDays, day)
			r.Problems = append(r.Problems, v.archive.LostRecordProblem(day))
		}
		for _, loss := range record.Losses {
			note := AcceptedLoss{URL: v.archive.Store().URL(ledger.PartKey(day)), Day: &day, Accepted: loss.Accepted}
			if loss.File != nil {
				note.URL = v.archive.Store().URL(loss.File.Name)
				note.Rows = loss.File.Rows
			}
			if loss.Object != "" {
				note.URL = v.archive.Store().URL(loss.Object)
				note.HoldsNoRows = true
			}
			r.AcceptedLosses = append(r.AcceptedLosses, note)
		}
	}
}

// withRows adds to the cause of a file's damage what the ledger says it held.
func withRows(cause error, record *ledger.Day, file archive.File) error {
	entry, listed := record.File(file.Name())
	if !listed {
		return cause
	}
	return fmt.Errorf("it should hold %s of %v, but %w", ui.Count(entry.Rows, "row"), file.Day, cause)
}

// countUnread counts a file for a quick check, which has only the listing and the ledger.
func (v *inspection) countUnread(file archive.File, record *ledger.Day) {
	v.report.Files++
	v.report.Bytes += file.Size
	entry, listed := record.File(file.Name())
	if listed && entry.Size != file.Size {
		v.failDamaged(file, record, fmt.Errorf("it has %d bytes and not %d, so it was changed", file.Size, entry.Size))
		return
	}
	v.report.Rows += entry.Rows
	v.checkProjection(file)
}
