package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// maxCounts is how often a day is counted before it is taken to be changing all the time.
const maxCounts = 3

// tally is one day's TTL deletions, hour by hour.
type tally struct {
	day   format.Day
	table *ledger.Hours // nil if there is no metric

	archived, erased, quarantined, expired, dropped ledger.Hours
	// doubtful is how many of those may be counted twice.
	doubtful ledger.Hours
	// storedAgain is how many were taken to be copies of deletions that retention had deleted.
	storedAgain int64
	// mayBeNew has those of them that may as well have come for the first time, after a rule had run.
	mayBeNew ledger.Hours
	// knownMissing is what the maintainer found missing, on a day whose counts can hide it now.
	knownMissing int64
	// knownWhole means that it found an expired day complete, and that nothing has been lost since.
	knownWhole bool

	// importedStored and importedRemoved count the imported rows that lie in the day, or were removed from it.
	importedStored, importedRemoved int64
	standIns                        *standIns // nil until a short day needs them

	unfinished   bool   // the day is today
	damaged      bool   // an object is missing or damaged
	lossAccepted bool   // by verify --accept-loss
	incomparable string // why the day can have no verdict, if so
	uncounted    string // why a shortfall need not be a loss, if so
}

// accounted adds up the deletions whose fate is known.
func (t *tally) accounted() (hours ledger.Hours) {
	for _, part := range []ledger.Hours{t.archived, t.erased, t.quarantined, t.expired, t.dropped} {
		hours.Add(part)
	}
	return hours
}

// mayLackNothing reports whether the day is whole, if what came after a rule had run was new.
func (t *tally) mayLackNothing() bool {
	if t.table == nil || t.damaged || t.lossAccepted {
		return false
	}
	most := t.accounted()
	most.Add(t.mayBeNew)
	return t.mayBeNew.Total() > 0 && without(*t.table, most) == ledger.Hours{}
}

func (t *tally) hasImported() bool { return t.importedStored+t.importedRemoved > 0 }

func isTTL(row *format.Row) bool { return format.Reason(row.Reason) == format.ReasonTTL }

func importedOf(counts ledger.Counts) int64 {
	hours := counts.Of(format.ReasonImported)
	return hours.Total()
}

// hasLostRows reports whether someone has accepted a loss on a day, of something that can hold deletions.
func hasLostRows(record *ledger.Day) bool {
	return slices.ContainsFunc(record.Losses, func(loss ledger.Loss) bool {
		return !strings.HasPrefix(loss.Key(), format.TombstonePrefix)
	})
}

// count fills in a day's tally.
func (r *auditor) count(ctx context.Context, t *tally) error {
	c, err := r.takeCensus(ctx, t.day)
	if err != nil {
		return err
	}
	t.archived = c.archived
	t.quarantined = c.quarantined()
	t.importedStored = c.imported
	if err := r.countRemoved(ctx, t, c); err != nil {
		return err
	}
	r.countExpired(t, c.record)
	countThinned(t, c.record)
	t.damaged = c.damaged || c.record.Lost
	t.lossAccepted = hasLostRows(c.record)
	t.unfinished = t.day >= r.today
	t.table = r.tableCount(t.day, c.record)
	t.incomparable = r.whyIncomparable(t)
	t.uncounted = r.whyUncounted(t.day, c.record)
	return nil
}

// takeCensus counts what is stored of a day. It starts again if rows were removed
// meanwhile, since those could count both as stored and as removed.
func (r *auditor) takeCensus(ctx context.Context, day format.Day) (*census, error) {
	c, err := r.newCensus(ctx, day, r.survey.Ledger.Day(day))
	if err != nil {
		return nil, err
	}
	if counted, err := r.countByLedger(ctx, c); counted || err != nil {
		return c, err
	}
	for range maxCounts {
		if err := r.countByReading(ctx, c); err != nil {
			return nil, err
		}
		now, err := r.archive.Ledger().ReadDay(ctx, day)
		if err != nil {
			return nil, err
		}
		if reflect.DeepEqual(now.Removed, c.record.Removed) && reflect.DeepEqual(now.Retention, c.record.Retention) &&
			reflect.DeepEqual(now.Thinning, c.record.Thinning) {
			return c, nil
		}
		c, err = r.newCensus(ctx, day, now)
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("count %v: another job keeps removing its rows: audit it again when that has ended", day)
}

// tableCount prefers CloudWatch, unless it has forgotten some of what the ledger has kept.
func (r *auditor) tableCount(day format.Day, record *ledger.Day) *ledger.Hours {
	live := r.metric[day]
	stored := record.Audit
	if stored == nil || r.table().Name != r.archive.Manifest.Table || !hadMetric(stored) {
		return live
	}
	if live == nil || live.Total() < stored.TableDeleted.Total() {
		return &stored.TableDeleted
	}
	return live
}

func hadMetric(stored *ledger.Audit) bool {
	return Verdict(stored.Verdict) != Unknown || stored.TableDeleted.Total() > 0
}

func (r *auditor) isListed(entry ledger.File) bool {
	return slices.ContainsFunc(r.files[archive.FileOf(entry).Day], func(file archive.File) bool {
		return file.Name() == entry.Name
	})
}

// quarantinedDay is a day's TTL deletions that could not become rows.
type quarantinedDay struct {
	records map[deletionID]*format.Row // their identities
	damaged bool                       // an object could not be read
}

func readQuarantine(
	ctx context.Context, in store.Store, s *settings.Settings, days format.Days,
) (map[format.Day]*quarantinedDay, error) {
	found := map[format.Day]*quarantinedDay{}
	var objects []store.Object
	for object, err := range in.List(ctx, format.QuarantinePrefix) {
		if err != nil {
			return nil, err
		}
		day, ours := format.ParseQuarantineKey(object.Key)
		if ours && days.Contain(day) {
			objects = append(objects, object)
			found[day] = &quarantinedDay{records: map[deletionID]*format.Row{}}
		}
	}
	var mu sync.Mutex
	err := store.ReadEach(ctx, in, objects, func(_ context.Context, content store.Content) error {
		if content.Err != nil && !errors.Is(content.Err, store.ErrUnreadable) {
			return content.Err
		}
		day, _ := format.ParseQuarantineKey(content.Key)
		records, readable := ttlRecords(s, content)
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(found[day].records, records)
		found[day].damaged = found[day].damaged || !readable
		return nil
	})
	return found, err
}

// ttlRecords returns the TTL deletions in a quarantine object.
func ttlRecords(s *settings.Settings, content store.Content) (_ map[deletionID]*format.Row, readable bool) {
	_, entries, err := ingest.ReadQuarantine(content.Key, content.Bytes)
	if content.Err != nil || err != nil {
		return nil, false
	}
	records := map[deletionID]*format.Row{}
	builder := ingest.NewBuilder(s)
	var record stream.Record
	for _, entry := range entries {
		row := builder.Deletion(ingest.Restore(&record, entry))
		if row == nil || !isTTL(row) {
			continue
		}
		id := idOf(row)
		if row.EventID == nil && row.SequenceNumber == nil { // only its bytes tell it from another
			id = hashID(entry.Record)
		}
		records[id] = identityOf(row)
	}
	return records, true
}
