package restore

import (
	"context"
	"errors"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// Why a key's latest row may not hold its latest item.
const (
	staleImport = "an imported item, where another selected row of the key may hold a newer one: choose with " +
		"--reason, or give --keys the lines of find --json for the rows that you want"
	staleByQuarantine = "a later deletion of the key in quarantine: run ttlarchive replay, or choose the " +
		"earlier rows by giving --keys their lines of find --json"
)

const leaveDaysOut = "or leave those days out with --from and --to"

// A rowSource calls use with one row for each key, and with the cause if that row may be stale.
type rowSource func(ctx context.Context, use func(row *format.Row, stale string) error) error

// latestRows reads the latest selected row of each key. It fails if a row may have
// been missed, because an older row of that key would then be restored in its place.
func latestRows(files *archive.Archive, selector query.Selector, waiting quarantine) rowSource {
	return func(ctx context.Context, use func(*format.Row, string) error) error {
		q := &archive.Query{Selector: selector}
		err := files.Latest(ui.Quiet(ctx), q, func(row *format.Row, inDoubt bool) error {
			switch {
			case waiting.hasLater(row):
				return use(row, staleByQuarantine)
			case inDoubt:
				return use(row, staleImport)
			}
			return use(row, "")
		})
		switch {
		case errors.Is(err, archive.ErrIncomplete):
			for _, problem := range q.Problems {
				ui.From(ctx).Problem(problem)
			}
			return fmt.Errorf("%s could not be read, so an older row of an item may be taken for its latest: "+
				"run ttlarchive verify, %s", ui.Count(len(q.Problems), "file"), leaveDaysOut)
		case err == nil && q.Untested > 0:
			return fmt.Errorf("the selection reaches %s that it cannot test, as an attribute was excluded, "+
				"or a binary cannot be opened, or there is no old image: select by --keys, %s",
				ui.Count(q.Untested, "row"), leaveDaysOut)
		}
		return err
	}
}

// quarantine holds the quarantined deletions that the selection may reach, as rows with only their identity.
type quarantine map[livetable.Key][]*format.Row

// hasLater reports whether a deletion of the row's key may have come after the row's.
func (q quarantine) hasLater(row *format.Row) bool {
	for _, waiting := range q[livetable.KeyOf(row)] {
		switch {
		case waiting.EventID != nil && string(waiting.EventID) == string(row.EventID): // a good copy has come since
		case waiting.DeletedAt == item.NoTime, format.Compare(waiting, row) > 0:
			return true
		}
	}
	return false
}

func readQuarantine(ctx context.Context, request *Request, keys format.Keys) (quarantine, error) {
	s, err := request.Archive.Manifest.Parse()
	if err != nil {
		return nil, err
	}
	s.PartitionKey = keys.Partition.Name
	s.SortKey = keys.Sort.Name
	stored := request.Archive.Store()
	var objects []store.Object
	for object, err := range stored.List(ctx, format.QuarantinePrefix) {
		if err != nil {
			return nil, err
		}
		day, named := format.ParseQuarantineKey(object.Key)
		if named && (day == format.Undated || request.Selector.Days.Contain(day)) {
			objects = append(objects, object)
		}
	}

	r := &quarantineReader{selector: &request.Selector, builder: ingest.NewBuilder(s), found: quarantine{}}
	for _, object := range objects {
		content, _, err := stored.Get(ctx, object.Key)
		if errors.Is(err, store.ErrNotFound) {
			continue // it has been replayed, and the rows are read later
		}
		if err == nil {
			err = r.add(object.Key, content)
		}
		if err != nil {
			return nil, fmt.Errorf("%s may hold an item's latest deletion, and cannot be read: %w",
				stored.URL(object.Key), err)
		}
	}
	if r.keyless > 0 {
		ui.From(ctx).Warn(fmt.Sprintf("the quarantine has %s whose key cannot be read, which may be the latest "+
			"deletion of a selected item", ui.Count(r.keyless, "record")))
	}
	return r.found, nil
}

type quarantineReader struct {
	selector *query.Selector
	builder  *ingest.Builder
	found    quarantine
	keyless  int
}

func (r *quarantineReader) add(key string, content []byte) error {
	_, entries, err := ingest.ReadQuarantine(key, content)
	if err != nil {
		return err
	}
	var record stream.Record
	var candidate query.Candidate
	for _, entry := range entries {
		row := r.builder.Deletion(ingest.Restore(&record, entry))
		switch {
		case row == nil || record.Imported && record.Time == item.NoTime: // it tells of no deletion
		case row.PK == nil:
			r.keyless++
		case r.selector.Test(candidate.Decoded(row, filter.OfRecord(&record))) != query.No:
			r.found[livetable.KeyOf(row)] = append(r.found[livetable.KeyOf(row)], row.Clone())
		}
	}
	return nil
}
