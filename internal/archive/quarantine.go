package archive

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"

	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// Quarantine holds the quarantined deletions that a selection may reach, as rows with only their identity.
type Quarantine struct {
	// Keyless counts those whose key cannot be read.
	Keyless int

	// unclear has, by pk, the URL of an object with a deletion that lacks its sk. Under "", it lacks its pk.
	unclear  map[string]string
	byObject map[store.Object][]*format.Row
	byKey    map[string]map[string][]*format.Row // by pk, and then by sk
}

// HasLater reports whether a deletion of the row's key may have come after the row's.
func (q *Quarantine) HasLater(row *format.Row) bool {
	for _, waiting := range q.byKey[string(row.PK)][string(row.SK)] {
		switch {
		case waiting.EventID != nil && bytes.Equal(waiting.EventID, row.EventID): // a good copy has come since
		case waiting.DeletedAt == item.NoTime, format.Compare(waiting, row) > 0:
			return true
		}
	}
	return false
}

// checkKeysOf fails if a deletion whose key cannot be read may be that of an item in a partition.
func (q *Quarantine) checkKeysOf(pk []byte) error {
	url := cmp.Or(q.unclear[""], q.unclear[string(pk)])
	if url == "" {
		return nil
	}
	return fmt.Errorf("%s has a record whose key cannot be read, and which may be an item's latest deletion: "+
		"repair it, pass all of that object's records to ttlarchive ingest, and then delete the object", url)
}

// ReadQuarantine must come before the listing of the data files, where a record is once it has been replayed.
// Known, which may be nil, is an earlier result for the same arguments. Its objects are not read again.
func (a *Archive) ReadQuarantine(
	ctx context.Context, keys format.Keys, selector *query.Selector, known *Quarantine,
) (*Quarantine, error) {
	for range maxSameListings {
		q, isWhole, err := a.readQuarantineOnce(ctx, keys, selector, known)
		if isWhole || err != nil {
			return q, err
		}
		known = q // an object has gone, and some of its records may be in a new one
	}
	return nil, fmt.Errorf("%s keeps changing while it is read: try again", a.store.URL(format.QuarantinePrefix))
}

func (a *Archive) readQuarantineOnce(
	ctx context.Context, keys format.Keys, selector *query.Selector, known *Quarantine,
) (q *Quarantine, isWhole bool, _ error) {
	s, err := a.Manifest.Parse()
	if err != nil {
		return nil, false, err
	}
	s.PartitionKey = keys.Partition.Name
	s.SortKey = keys.Sort.Name
	q = &Quarantine{
		unclear:  map[string]string{},
		byObject: map[store.Object][]*format.Row{},
		byKey:    map[string]map[string][]*format.Row{},
	}
	var unread []store.Object
	for object, err := range a.store.List(ctx, format.QuarantinePrefix) {
		if err != nil {
			return nil, false, err
		}
		day, named := format.ParseQuarantineKey(object.Key)
		switch {
		case !named || day != format.Undated && !selector.Days.Contain(day):
		case known != nil && known.byObject[object] != nil:
			q.add(object, a.store.URL(object.Key), known.byObject[object], keys)
		default:
			unread = append(unread, object)
		}
	}
	var mu sync.Mutex
	wanted := len(q.byObject) + len(unread)
	err = store.ReadEach(ctx, a.store, unread, func(_ context.Context, content store.Content) error {
		mu.Lock()
		defer mu.Unlock()
		rows, err := deletionsIn(content, s, selector)
		if err != nil {
			return fmt.Errorf("%s may hold an item's latest deletion, and cannot be read: %w",
				a.store.URL(content.Key), err)
		}
		q.add(content.Object, a.store.URL(content.Key), rows, keys)
		return nil
	})
	return q, len(q.byObject) == wanted, err
}

func (q *Quarantine) add(object store.Object, url string, rows []*format.Row, keys format.Keys) {
	q.byObject[object] = rows
	for _, row := range rows {
		if row.PK == nil || row.SK == nil && keys.Sort.Name != "" {
			q.unclear[string(row.PK)] = url
			q.Keyless++
			continue
		}
		pk, sk := string(row.PK), string(row.SK)
		if q.byKey[pk] == nil {
			q.byKey[pk] = map[string][]*format.Row{}
		}
		q.byKey[pk][sk] = append(q.byKey[pk][sk], row)
	}
}

// deletionsIn returns nil only with an error.
func deletionsIn(content store.Content, s *settings.Settings, selector *query.Selector) ([]*format.Row, error) {
	if content.Err != nil {
		return nil, content.Err
	}
	_, entries, err := ingest.ReadQuarantine(content.Key, content.Bytes)
	if err != nil {
		return nil, err
	}
	builder := ingest.NewBuilder(s)
	rows := []*format.Row{}
	var record stream.Record
	var candidate query.Candidate
	for _, entry := range entries {
		row := builder.Deletion(ingest.Restore(&record, entry))
		switch {
		case row == nil || record.Imported && record.Time == item.NoTime: // it tells of no deletion
		case row.PK == nil || selector.Test(candidate.Decoded(row, filter.OfRecord(&record))) != query.No:
			rows = append(rows, row.Clone())
		}
	}
	return rows, nil
}
