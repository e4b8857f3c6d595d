package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/job"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

const kindRead = "verify"

// finding is what reading a data file has shown.
type finding struct {
	Rows int64 `json:"rows,omitzero"`
	// Lacking names the typed columns that the file lacks.
	Lacking []string `json:"lacking,omitempty"`
	// ForeignIDs means that its columns have another archive's field ids.
	ForeignIDs bool `json:"foreign_ids,omitzero"`
	// Damaged means that its problem is one that a good copy would end.
	Damaged bool `json:"damaged,omitzero"`
}

// flawedFile is damaged, or else has foreign field ids.
type flawedFile struct {
	File    archive.File   `json:"file"`
	Problem *store.Problem `json:"problem,omitempty"`
}

func (v *verifier) listFiles(ctx context.Context, days format.Days, _ *Tally) ([]archive.Day, error) {
	if v.options.Quick {
		return nil, nil
	}
	listing, err := v.archive.List(ctx, days)
	if err := cmp.Or(err, v.archive.State.Load(ctx, archive.Dates(listing.Days)...)); err != nil {
		return nil, err
	}
	v.dueFiles = len(archive.Pick(listing.Files(), v.isUnread))
	return listing.Days, nil
}

func (v *verifier) isUnread(file archive.File) bool {
	_, passed := v.recall(file.Object)
	return !passed
}

func (v *verifier) planFiles(_ context.Context, day *job.Day) ([]job.Task, error) {
	return job.Split(v.archive, kindRead, day.Usable(func(file archive.File) bool {
		return !day.Has(kindRead, file) && v.isUnread(file)
	})), nil
}

func (v *verifier) readFiles(ctx context.Context, task job.Task) (result job.Result[Tally], err error) {
	var mu sync.Mutex
	read := map[string]finding{}
	result.Report.Read = read
	result.Problems, err = archive.EachFile(ctx, task.Files, func(ctx context.Context, file archive.File) error {
		found, err := v.readFile(ctx, file)
		ui.From(ctx).Step(v.dueFiles)
		if err == nil {
			v.pass(file.Object, found)
		}
		found.Damaged = archive.IsDamage(err)
		if err == nil || found.Damaged {
			mu.Lock()
			defer mu.Unlock()
			read[file.Key()] = found
		}
		return err
	})
	return result, err
}

// countDay counts the files that a day has in the end, and not those that were merged while it was read.
func (v *verifier) countDay(day *job.Day, t *Tally) {
	i := v.inspect(t)
	for _, file := range day.Files {
		t.Files++
		t.Bytes += file.Size
		found, read := t.Read[file.Key()]
		delete(t.Read, file.Key())
		switch problem := day.Problems[file.Key()]; {
		case problem != nil && found.Damaged:
			t.Flawed = append(t.Flawed, flawedFile{File: file, Problem: problem})
			continue
		case problem != nil:
			i.fail(file.Key(), problem.Cause) // it gives its own next step
			continue
		case !read:
			found, _ = v.recall(file.Object)
			t.Resumed++
		}
		i.checkProjection(file)
		t.Rows += found.Rows
		if found.ForeignIDs {
			t.Flawed = append(t.Flawed, flawedFile{File: file})
		}
		if len(found.Lacking) > 0 {
			lacking := slices.Concat(t.Lacking[file.Day], found.Lacking)
			slices.Sort(lacking)
			t.Lacking[file.Day] = slices.Compact(lacking)
		}
	}
}

// readFile checks a file's hash, the order and the day of its rows, and that each item decodes.
func (v *verifier) readFile(ctx context.Context, file archive.File) (finding, error) {
	var found finding
	var shallow format.Columns // the file lacks one of these only if a row would gain by it
	var opened *format.File
	options := archive.ReadOptions{Thorough: true, OnOpen: func(_ archive.File, content *format.File) error {
		opened = content
		for _, column := range v.columns {
			switch {
			case slices.ContainsFunc(content.Layout.Columns, column.Equal):
			case slices.ContainsFunc(content.Layout.Columns, column.Shallow().Equal):
				shallow = append(shallow, column)
			default:
				found.Lacking = append(found.Lacking, column.Name)
			}
		}
		return nil
	}}
	var image item.Item
	err := v.archive.Visit(ctx, file, options, func(c *query.Candidate) error {
		found.Rows++
		if err := image.DecodePlain(c.Row.Item, c.Row.ItemTypes); err != nil {
			return &store.Problem{URL: v.archive.Store().URL(file.Key()), Cause: err}
		}
		for _, column := range shallow {
			if !slices.Contains(found.Lacking, column.Name) && column.DiffersFromShallow(image.Root()) {
				found.Lacking = append(found.Lacking, column.Name)
			}
		}
		return nil
	})
	if err != nil {
		return found, err
	}
	ours, err := v.archive.HasOurFieldIDs(ctx, opened)
	found.ForeignIDs = !ours && v.archive.Manifest.Stored()
	return found, err
}

// athenaReads matches what lies in a day's folder and has no hidden name.
var athenaReads = regexp.MustCompile(`^data/dt=([^/]+)(/[^/_.][^/]*)+$`)

var errStray = errors.New("it is no data file of this archive, yet lies where Athena reads every file: move it away")

// checkFiles adds what the listing and the ledger say of the data files.
func (v *inspection) checkFiles(survey *archive.Survey, flawed []flawedFile) {
	v.compareWithLedger(survey)
	for _, key := range survey.Strays {
		if athenaReads.MatchString(key) {
			v.fail(key, errStray)
		}
	}
	if v.options.Quick {
		for _, file := range survey.Files() {
			v.countUnread(file, survey.Ledger.Day(file.Day))
		}
	}
	for _, f := range flawed {
		record := survey.Ledger.Day(f.File.Day)
		switch _, listed := record.File(f.File.Name()); {
		case f.Problem != nil:
			v.failDamaged(f.File, record, f.Problem.Cause)
		case listed:
			v.report.foreign = append(v.report.foreign, f.File)
			if v.archive.WantsTable() {
				v.fail(f.File.Key(), errForeignIDs)
			}
		}
	}
}

var errForeignIDs = errors.New("its columns have another archive's field ids, so the Iceberg table shows their " +
	"values under other names: ttlarchive verify --repair writes it anew")

// damageError is the cause of a Problem that a good copy of the file would end.
type damageError struct{ cause error }

// The same batch gives the same name, and mends the file. Any other gives a new file beside it.
func (e damageError) Error() string {
	return e.cause.Error() + ": run verify --repair, or put back a good copy, or ingest its events again; " +
		"if verify still names it after that, move it out of the archive and keep it, " +
		"and run verify --accept-loss"
}

func (v *inspection) failDamaged(file archive.File, record *ledger.Day, cause error) {
	entry, _ := record.File(file.Name())
	entry.Name = file.Name()
	v.report.damaged = append(v.report.damaged, entry)
	v.fail(file.Key(), damageError{withRows(cause, record, file)})
}

func (v *inspection) checkProjection(file archive.File) {
	if !v.options.Projected.Contain(file.Day) && !slices.Contains(v.options.Outlying, file.Day) {
		v.fail(file.Key(), v.unprojected(file.Day))
	}
}

func (v *verifier) unprojected(day format.Day) error {
	projected := v.options.Projected
	if day == format.Undated || projected.To != nil && day > *projected.To {
		return errors.New("the table deletions_outlying does not name its day, so Athena does not show its rows: " +
			"the stack's maintainer adds the day within the hour; if there is no such table, redeploy the stack")
	}
	return fmt.Errorf("its day lies before %v, where the projected range starts, so Athena does not show its rows: "+
		"the stack's maintainer widens the range within the hour; without a stack, lower first_day in archive.json",
		projected.From)
}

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
