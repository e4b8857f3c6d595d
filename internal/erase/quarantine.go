package erase

import (
	"context"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/stream"
)

func (s *sweeper) quarantinePlace() recordPlace {
	return recordPlace{
		name:   "quarantine",
		store:  s.archive.Store(),
		prefix: format.QuarantinePrefix,
		ours: func(key string) bool {
			_, named := format.ParseQuarantineKey(key)
			return named
		},
		split: splitQuarantine,
		count: func(r *Receipt, records int64) {
			r.QuarantineObjects++
			r.QuarantineRecords += records
		},
	}
}

func splitQuarantine(ctx context.Context, key string, content []byte, t *recordTester) (*remainder, error) {
	day, entries, err := format.ReadQuarantine(key, content)
	if err != nil {
		return nil, err
	}
	var record stream.Record
	rest := slices.DeleteFunc(ingest.Unwrap(entries), func(entry format.Quarantined) bool {
		return t.erases(ctx, ingest.Restore(&record, entry))
	})
	if len(rest) == 0 {
		return nil, nil
	}
	content = format.EncodeQuarantine(rest)
	return &remainder{key: format.QuarantineKey(day, content), content: content}, nil
}
