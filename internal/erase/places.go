package erase

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// recordPlace is where stream records wait to be replayed, a batch to an object.
type recordPlace struct {
	name   string
	store  store.Store
	prefix string
	// ours reports whether a key is named like one of the place's objects.
	ours func(key string) bool
	// split parts an object's erased records from the rest, which is nil if there are none. Its
	// error says why the object could not be read to its end.
	split func(ctx context.Context, key string, content []byte, tester *recordTester) (*remainder, error)
	// count adds an object that held erased records to the receipt.
	count func(r *Receipt, records int64)
}

// remainder is an object of the records that stay of another.
type remainder struct {
	key     string
	content []byte
}

func quarantinePlace(a *archive.Archive) recordPlace {
	return recordPlace{
		name:   "quarantine",
		store:  a.Store(),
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
	day, entries, err := ingest.ReadQuarantine(key, content)
	if err != nil {
		return nil, err
	}
	var record stream.Record
	var rest []format.Quarantined
	for _, entry := range entries {
		finding := t.judge(ctx, ingest.Restore(&record, entry))
		if finding.Outcome == marker.Redacted {
			entry = t.builder.Redacted(entry, finding.Without)
		}
		if finding.Outcome != marker.Erased {
			rest = append(rest, entry)
		}
	}
	if len(rest) == 0 {
		return nil, nil
	}
	content = format.EncodeQuarantine(rest)
	return &remainder{key: format.QuarantineKey(day, content), content: content}, nil
}

// sweptFolder holds what is left of failure objects that held an erased record.
const sweptFolder = "swept/"

var (
	errCutOff          = errors.New("its payload is cut off: delete it once replay has archived what it can")
	errNoFailureObject = errors.New("it does not describe a failed batch, so it is not for erase to change: " +
		"check --failures, or move it away")
	errOtherTable = errors.New("it holds a match, but in a record of another table than the archive's, so it was " +
		"left: check --failures, or erase from that table's archive")
)

func failurePlace(a *archive.Archive, failures store.Store) recordPlace {
	return recordPlace{
		name:  "failures",
		store: failures,
		ours: func(key string) bool {
			return strings.HasPrefix(key, "aws/lambda/") || strings.HasPrefix(key, sweptFolder)
		},
		split: func(ctx context.Context, _ string, content []byte, t *recordTester) (*remainder, error) {
			return splitFailure(ctx, a.Manifest.Table, content, t)
		},
		count: func(r *Receipt, records int64) {
			r.FailureObjects++
			r.FailureRecords += records
		},
	}
}

func splitFailure(ctx context.Context, table string, content []byte, t *recordTester) (*remainder, error) {
	var rest [][]byte
	otherTable := false
	read := stream.Read
	shared := stream.OwnerOf(content, table) == stream.ThisTable
	if shared {
		read = stream.ReadShared
	}
	contents, err := read(bytes.NewReader(content), func(record *stream.Record) error {
		if shared && !record.IsOf(table) { // replay would skip it, and must not take the rest for another table's
			return nil
		}
		switch finding := t.judge(ctx, record); {
		case finding.Outcome != marker.Erased && finding.Outcome != marker.Redacted:
			rest = append(rest, bytes.Clone(record.Raw))
		case table != "" && record.Table != nil && !record.IsOf(table):
			otherTable = true
		case finding.Outcome == marker.Redacted:
			if raw := t.redactFailure(record, finding.Without); raw != nil {
				rest = append(rest, raw)
			}
		}
		return nil
	})
	switch {
	case len(contents.Batches) != 1:
		return nil, errNoFailureObject
	case otherTable:
		return nil, errOtherTable
	case err != nil:
		return nil, err
	case contents.Gaps != nil && contents.Gaps[0].Cut:
		return nil, errCutOff
	case contents.Gaps == nil && len(rest) == 0:
		return nil, nil
	}
	// The batch shrinks too, or replay would look for the erased records in the stream.
	batch := contents.Batches[0]
	batch.Size = len(rest)
	if contents.Gaps != nil {
		gap := contents.Gaps[0]
		batch.Size += gap.Size - gap.Found
	}
	return failureOf(batch, rest)
}

func failureOf(batch stream.Batch, records [][]byte) (*remainder, error) {
	info, err := json.Marshal(batch)
	if err != nil {
		return nil, err
	}
	payload := bytes.Join(records, []byte(","))
	member := "DDBStreamBatchInfo"
	if batch.FromKinesis() {
		member = "KinesisBatchInfo"
	}
	content := fmt.Appendf(nil, `{%q:%s,"payload":{"Records":[%s]}}`, member, info, payload)
	return &remainder{key: sweptFolder + format.HashOf(content), content: content}, nil
}
