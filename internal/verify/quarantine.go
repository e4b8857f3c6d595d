package verify

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// batchBytes of deleted quarantine objects are compared with a day's files at a time.
const batchBytes = 16 << 20

// quarantineAccount looks for the records of deleted quarantine objects: in the
// quarantine, among the rows, and among what the rule or the settings leave out.
type quarantineAccount struct {
	archive *archive.Archive
	days    format.Days
	ledger  *ledger.Snapshot
	// isDue picks the copies to look into.
	isDue func(store.Object) bool
	// arriving is as for archive.Account.
	arriving func(format.Day) []archive.Copy
}

// deletedRecords is a copy of a deleted quarantine object, and its records that nothing accounts for.
type deletedRecords struct {
	version store.Object
	key     string
	day     format.Day
	// No decision covers those that are lost. The others went by one that the settings no longer back.
	lost, expired, rewritten []format.Quarantined
}

// each calls use for every sound copy in a store whose object is not current.
func (q *quarantineAccount) each(ctx context.Context, in store.Store, use func(deletedRecords) error) error {
	copies, err := store.Collect(in.List(ctx, format.QuarantinePrefix))
	if err != nil {
		return err
	}
	var batch []store.Object
	var batchDay format.Day
	var size int64
	for _, object := range copies {
		key, _ := store.SplitVersionKey(object.Key)
		day, named := format.ParseQuarantineKey(key)
		if !named || !q.days.Contain(day) || q.ledger.Day(day).LossAccepted(key) || !q.isDue(object) {
			continue
		}
		if day != batchDay || size > batchBytes {
			if err := q.account(ctx, in, batchDay, batch, use); err != nil {
				return err
			}
			batch = nil
			batchDay = day
			size = 0
		}
		batch = append(batch, object)
		size += object.Size
	}
	return q.account(ctx, in, batchDay, batch, use)
}

// claim is a record that the current quarantine lacks.
type claim struct {
	of    *deletedRecords
	entry format.Quarantined
	archive.Record
}

func (q *quarantineAccount) account(
	ctx context.Context, in store.Store, day format.Day, copies []store.Object, use func(deletedRecords) error,
) error {
	if len(copies) == 0 {
		return nil
	}
	s, err := q.archive.Manifest.Parse()
	if err != nil {
		return err
	}
	// The quarantine comes before the rows, since a replay moves records that way.
	waiting, err := q.waitingRecords(ctx, day)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var objects []*deletedRecords
	byDay := map[format.Day][]claim{}
	err = q.read(ctx, in, copies, func(object store.Object, entries []format.Quarantined) {
		key, _ := store.SplitVersionKey(object.Key)
		deleted := &deletedRecords{version: object, key: key, day: day}
		entries = slices.DeleteFunc(entries, func(e format.Quarantined) bool {
			return waiting[sha256.Sum256(e.Record)]
		})
		claims := claimsOf(s, deleted, entries)
		mu.Lock()
		defer mu.Unlock()
		objects = append(objects, deleted)
		for _, c := range claims {
			byDay[c.Row.Day()] = append(byDay[c.Row.Day()], c)
		}
	})
	if err != nil {
		return err
	}
	for _, rowDay := range slices.Sorted(maps.Keys(byDay)) {
		if err := q.settle(ctx, rowDay, byDay[rowDay]); err != nil {
			return err
		}
	}
	slices.SortFunc(objects, func(a, b *deletedRecords) int { return strings.Compare(a.version.Key, b.version.Key) })
	for _, deleted := range objects {
		if err := use(*deleted); err != nil {
			return err
		}
	}
	return nil
}

// claimsOf returns the records that a replay would store, or would leave in quarantine.
func claimsOf(s *settings.Settings, of *deletedRecords, entries []format.Quarantined) (claims []claim) {
	builder := ingest.NewBuilder(s)
	in := of.version
	in.Key = of.key
	for _, entry := range entries {
		record := ingest.Restore(new(stream.Record), entry)
		row := builder.Deletion(record)
		if row == nil || !builder.Wanted() {
			continue
		}
		claimed := archive.Record{Row: row.Clone(), Known: filter.OfRecord(record), In: in}
		claims = append(claims, claim{of: of, entry: entry, Record: claimed})
	}
	return claims
}

func (q *quarantineAccount) settle(ctx context.Context, day format.Day, claims []claim) error {
	records := make([]archive.Record, len(claims))
	for i, c := range claims {
		records[i] = c.Record
	}
	var arriving []archive.Copy
	if q.arriving != nil {
		arriving = q.arriving(day)
	}
	absences, err := q.archive.AccountRecords(ctx, records, arriving)
	for i, absence := range absences {
		c := claims[i]
		switch {
		case !absence.Unaccounted:
		case absence.Undoable == rule.Rewrite:
			c.of.rewritten = append(c.of.rewritten, c.entry)
		case absence.Undoable == rule.Retention:
			c.of.expired = append(c.of.expired, c.entry)
		default:
			c.of.lost = append(c.of.lost, c.entry)
		}
	}
	return err
}

// waitingRecords returns the hashes of a day's records in quarantine. An object that is replaced
// meanwhile has its rest under another name, so the day is listed until nothing new shows.
func (q *quarantineAccount) waitingRecords(ctx context.Context, day format.Day) (map[[sha256.Size]byte]bool, error) {
	var mu sync.Mutex
	waiting := map[[sha256.Size]byte]bool{}
	tried := map[string]bool{}
	for {
		objects, err := store.Collect(q.archive.Store().List(ctx, day.Folder(format.QuarantinePrefix)))
		objects = slices.DeleteFunc(objects, func(object store.Object) bool { return tried[object.Key] })
		if err != nil || len(objects) == 0 {
			return waiting, err
		}
		for _, object := range objects {
			tried[object.Key] = true
		}
		err = q.read(ctx, q.archive.Store(), objects, func(_ store.Object, entries []format.Quarantined) {
			mu.Lock()
			defer mu.Unlock()
			for _, entry := range entries {
				waiting[sha256.Sum256(entry.Record)] = true
			}
		})
		if err != nil {
			return nil, err
		}
	}
}

// read calls use, from several goroutines, for each of the objects that is sound.
// It applies the redactions, so that a record is the same whether or not a sweep has reached its object.
func (q *quarantineAccount) read(
	ctx context.Context, in store.Store, objects []store.Object, use func(store.Object, []format.Quarantined),
) error {
	s, err := q.archive.Manifest.Parse()
	if err != nil {
		return err
	}
	erasures, err := q.archive.Erasures(ctx)
	if err != nil {
		return err
	}
	redactions := erasures.Only((*marker.Marker).Redacts)
	return store.ReadEach(ctx, in, objects, func(ctx context.Context, content store.Content) (err error) {
		if content.Err != nil && !errors.Is(content.Err, store.ErrUnreadable) {
			return content.Err
		}
		key, _ := store.SplitVersionKey(content.Key)
		if _, entries, unsound := ingest.ReadQuarantine(key, content.Bytes); unsound == nil {
			err = redact(ctx, ingest.NewBuilder(s), redactions, entries)
			use(content.Object, entries)
		}
		return err
	})
}

func redact(ctx context.Context, b *ingest.Builder, redactions *marker.Filter, entries []format.Quarantined) error {
	if redactions.Empty() {
		return nil
	}
	var record stream.Record
	var candidate query.Candidate
	for i, entry := range entries {
		row := b.Deletion(ingest.Restore(&record, entry))
		if row == nil {
			continue
		}
		finding, err := redactions.Test(ctx, candidate.Decoded(row, filter.OfRecord(&record)))
		if err != nil {
			return err
		}
		if finding.Outcome == marker.Redacted {
			entries[i] = b.Redacted(entry, finding.Without)
		}
	}
	return nil
}
