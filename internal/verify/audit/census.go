package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// census counts what is stored of a day. A deletion that is in several places counts
// in the first of these: a data file, the ledger's removals, the quarantine.
type census struct {
	day     format.Day
	record  *ledger.Day
	removed *ledger.Removed

	mu       sync.Mutex
	archived ledger.Hours
	imported int64
	// recounted holds the erased rows that are still stored, and the rows of returned.
	recounted ledger.Removals
	// returned counts the deletions that the ledger has as removed, and that readers see.
	returned map[ledger.Cause]ledger.Hours
	// waiting holds the quarantined deletions that are nowhere else, by eventOf.
	waiting map[deletionID][]*format.Row

	damaged bool
}

// deletionID is a hash of a deletion's identity.
type deletionID [16]byte

func hashID(identity []byte) deletionID {
	sum := sha256.Sum256(identity)
	return deletionID(sum[:])
}

func idOf(row *format.Row) deletionID { return hashID(query.AppendRowToken(nil, row)) }

// eventOf is idOf without the keys, which may be the very cause of a record's quarantine.
func eventOf(row *format.Row) deletionID {
	return idOf(&format.Row{DeletedAt: row.DeletedAt, SequenceNumber: row.SequenceNumber, EventID: row.EventID})
}

// identityOf returns a copy of a row's keys, times and ids.
func identityOf(row *format.Row) *format.Row {
	identity := format.Row{
		PK: row.PK, SK: row.SK, Reason: row.Reason, DeletedAt: row.DeletedAt, ExpiresAt: row.ExpiresAt,
		SequenceNumber: row.SequenceNumber, EventID: row.EventID,
	}
	return identity.Clone()
}

func (r *auditor) newCensus(ctx context.Context, day format.Day, record *ledger.Day) (_ *census, err error) {
	c := &census{
		day:      day,
		record:   record,
		returned: map[ledger.Cause]ledger.Hours{},
		waiting:  map[deletionID][]*format.Row{},
	}
	quarantine := r.quarantine[day]
	if len(record.Removed) > 0 && (quarantine != nil || r.mayHaveReturned(record)) {
		c.removed, err = r.archive.Ledger().ReadRemoved(ctx, day)
		if err != nil {
			return nil, err
		}
	}
	if quarantine == nil {
		return c, nil
	}
	c.damaged = quarantine.damaged
	for _, row := range quarantine.records {
		if cause, removed := c.removed.CauseOf(row); removed {
			c.recounted.Note(cause, row)
		} else {
			c.waiting[eventOf(row)] = append(c.waiting[eventOf(row)], row)
		}
	}
	return c, nil
}

// seeStored takes in a row that readers see. It must be shown each only once.
func (c *census) seeStored(row *format.Row) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if archive.IsImported(row) {
		c.imported++
	}
	if !isTTL(row) {
		return
	}
	c.archived[ledger.HourOf(row)]++
	c.stopWaiting(row)
	if cause, removed := c.removed.CauseOf(row); removed {
		hours := c.returned[cause]
		hours[ledger.HourOf(row)]++
		c.returned[cause] = hours
		c.recounted.Note(cause, row)
	}
}

// seeErased takes in a stored row that a marker hides.
func (c *census) seeErased(row *format.Row, by *marker.Marker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recounted.Note(ledger.ErasedRow(by.Key()), row)
	c.stopWaiting(row)
}

func (c *census) stopWaiting(row *format.Row) {
	if len(c.waiting) > 0 {
		delete(c.waiting, eventOf(row))
	}
}

func (c *census) quarantined() (hours ledger.Hours) {
	for _, rows := range c.waiting {
		hours[ledger.HourOf(rows[0])] += int64(len(rows))
	}
	return hours
}

// countByReading counts the rows that a reader sees.
func (r *auditor) countByReading(ctx context.Context, c *census) error {
	q := &archive.Query{Selector: query.Selector{Days: format.OneDay(c.day)}, SkipDamaged: true}
	use := func(row *format.Row) error {
		c.seeStored(row)
		return nil
	}
	err := r.archive.FindWithErased(ui.Quiet(ctx), q, use, c.seeErased)
	c.damaged = c.damaged || len(q.Problems) > 0
	return err
}

// dayFiles is a day's listing beside the ledger.
type dayFiles struct {
	merged   []ledger.File
	unmerged []archive.File
	damaged  bool // a merged file is missing, or has the wrong size
}

// sortFiles reports false if a merge came between the listing and the ledger.
func (r *auditor) sortFiles(day format.Day, record *ledger.Day) (files dayFiles, consistent bool) {
	for _, entry := range record.Files {
		if r.isListed(entry) {
			continue
		}
		if !slices.ContainsFunc(r.survey.Missing, func(gone ledger.File) bool { return gone.Name == entry.Name }) {
			return files, false
		}
		files.damaged = true
	}
	for _, file := range r.files[day] {
		entry, known := record.File(file.Name())
		switch {
		case known && entry.Size != file.Size:
			files.damaged = true
		case known:
			files.merged = append(files.merged, entry)
		case !record.IsRetired(file.Name()):
			files.unmerged = append(files.unmerged, file)
		}
	}
	return files, true
}

// trustsLedger reports whether the ledger's counts can stand for a day's merged
// files, and whether that is worth it.
func (r *auditor) trustsLedger(c *census, files dayFiles) bool {
	listed := r.files[c.day]
	switch {
	case len(listed) == 0:
		return true
	case len(files.merged) == 0 || r.mayHaveReturned(c.record):
		return false
	case archive.SizeOf(listed) > r.largeDayBytes:
		return c.day >= r.today || r.areDistinct(c.day, files.merged) // today gets no verdict
	}
	return len(listed) == 1 && r.erasures.PendingFor(listed[0]).Empty()
}

// areDistinct reports whether no deletion is in two of a day's merged files.
func (r *auditor) areDistinct(day format.Day, merged []ledger.File) bool {
	distinct := r.archive.Distinct(day)
	isCompared := func(entry ledger.File) bool { return slices.Contains(distinct, entry.Name) }
	for i, entry := range merged {
		for _, other := range merged[:i] {
			if (!isCompared(entry) || !isCompared(other)) && archive.MayShareRows(day, entry, other) {
				return false
			}
		}
	}
	return true
}

// countByLedger counts a day without reading its merged files whole. It reads the
// other files, and looks their rows up in the merged ones. If it reports false, it has counted nothing.
func (r *auditor) countByLedger(ctx context.Context, c *census) (counted bool, _ error) {
	files, consistent := r.sortFiles(c.day, c.record)
	if !consistent || !r.trustsLedger(c, files) {
		return false, nil
	}
	late, unreadable, err := r.readUnmerged(ctx, files.unmerged)
	var copies []*format.Row
	if err == nil {
		sought := slices.Concat(slices.Collect(maps.Values(c.waiting))...)
		for _, found := range late {
			sought = append(sought, found.row)
		}
		copies, err = r.lookUp(ctx, files.merged, sought)
	}
	if _, damaged := errors.AsType[*store.Problem](err); damaged || errors.Is(err, store.ErrNotFound) {
		return false, nil // a reader can deal with a damaged file, and with one that has been merged meanwhile
	}
	if err != nil {
		return false, err
	}
	for _, entry := range files.merged {
		c.archived.Add(entry.Counts.Of(format.ReasonTTL))
		c.imported += importedOf(entry.Counts)
	}
	for _, row := range copies {
		delete(late, idOf(row))
		c.stopWaiting(row)
	}
	for _, found := range late {
		if found.erasedBy != nil {
			c.seeErased(found.row, found.erasedBy)
		} else {
			c.seeStored(found.row)
		}
	}
	c.damaged = c.damaged || files.damaged || unreadable
	return true, nil
}

// unmergedRow is the identity of a row, and the marker that hides it, if any.
type unmergedRow struct {
	row      *format.Row
	erasedBy *marker.Marker
}

// readUnmerged returns the rows of some files, apart from the damaged ones.
func (r *auditor) readUnmerged(
	ctx context.Context, files []archive.File,
) (all map[deletionID]unmergedRow, damaged bool, _ error) {
	all = map[deletionID]unmergedRow{}
	var mu sync.Mutex
	problems, err := archive.EachFile(ctx, files, func(ctx context.Context, file archive.File) error {
		pending := r.erasures.PendingFor(file)
		rows := map[deletionID]unmergedRow{}
		err := r.archive.Visit(ctx, file, archive.ReadOptions{}, func(c *query.Candidate) error {
			finding, err := pending.Test(ctx, c)
			found := unmergedRow{row: identityOf(c.Row)}
			if finding.Outcome == marker.Erased {
				found.erasedBy = finding.By
			}
			rows[idOf(c.Row)] = found
			return err
		})
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(all, rows)
		return nil
	})
	return all, len(problems) > 0, err
}

// lookUp returns the copies that merged files hold of some deletions. It reads only
// where a file's times and bloom filters allow one.
func (r *auditor) lookUp(
	ctx context.Context, merged []ledger.File, sought []*format.Row,
) (copies []*format.Row, _ error) {
	for _, entry := range merged {
		events := map[deletionID]bool{}
		var keys [][]byte
		for _, row := range sought {
			if maySpan(entry, row.Time()) {
				events[eventOf(row)] = true
				keys = append(keys, row.PK)
			}
		}
		if len(events) == 0 {
			continue
		}
		var options archive.ReadOptions
		if !slices.ContainsFunc(keys, func(key []byte) bool { return key == nil }) { // a bloom filter has no null
			slices.SortFunc(keys, bytes.Compare)
			options.Keys = slices.CompactFunc(keys, bytes.Equal)
		}
		err := r.archive.Visit(ctx, archive.FileOf(entry), options, func(c *query.Candidate) error {
			if events[eventOf(c.Row)] {
				copies = append(copies, identityOf(c.Row))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return copies, nil
}

func maySpan(entry ledger.File, t item.Time) bool {
	return t == item.NoTime || entry.Earliest == nil || *entry.Earliest <= t && t <= *entry.Latest
}
