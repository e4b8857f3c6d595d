package audit

import (
	"context"
	"errors"
	"maps"
	"sync"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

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
	_, entries, err := format.ReadQuarantine(content.Key, content.Bytes)
	if content.Err != nil || err != nil {
		return nil, false
	}
	records := map[deletionID]*format.Row{}
	builder := ingest.NewBuilder(s)
	var record stream.Record
	for _, entry := range ingest.Unwrap(entries) {
		row := builder.Identify(ingest.Restore(&record, entry))
		if !isTTL(row) || record.Event == stream.Insert || record.Event == stream.Modify {
			continue
		}
		row.EventID = builder.EventID(&record)
		id := idOf(row)
		if row.EventID == nil && row.SequenceNumber == nil { // only its bytes tell it from another
			id = hashID(entry.Record)
		}
		records[id] = identityOf(row)
	}
	return records, true
}
