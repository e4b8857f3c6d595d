package erase

import (
	"cmp"
	"context"
	"encoding/json"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
)

// recordTester tests the stream records of one object, as the rows that they would become.
type recordTester struct {
	// tally counts a record that is too damaged to tell whose it is as untested.
	tally      marker.Tally
	tombstones marker.Tombstones
	removals   ledger.Removals
	// err is the first failure to read a marker. After it, no result counts.
	err error

	test      marker.Test
	builder   *ingest.Builder
	candidate query.Candidate
}

func newRecordTester(s *settings.Settings, test marker.Test) *recordTester {
	return &recordTester{test: test, builder: ingest.NewBuilder(s)}
}

func (t *recordTester) erases(ctx context.Context, record *stream.Record) bool {
	if record.Event == stream.Insert || record.Event == stream.Modify {
		return t.erasesWrite(ctx, record)
	}
	return t.erasesRemoval(ctx, record)
}

func (t *recordTester) find(ctx context.Context, row *format.Row, record *stream.Record) marker.Finding {
	finding, err := t.test(ctx, t.candidate.Decoded(row, filter.OfRecord(record)))
	t.err = cmp.Or(t.err, err)
	return finding
}

func (t *recordTester) erasesRemoval(ctx context.Context, record *stream.Record) bool {
	row := t.builder.Identify(record)
	row.EventID = t.builder.EventID(record)
	finding := t.find(ctx, row, record)
	if finding.Outcome == marker.Erased {
		t.tombstones.Note(finding, row)
		t.removals.Note(ledger.ErasedRecord(finding.By.Key()), row)
	}
	switch {
	case finding.Outcome != marker.Kept && finding.Outcome != marker.Partial:
	case row.PK == nil && t.builder.Cause() != "":
		finding.Outcome = marker.Untested
	case t.builder.Guessed() && t.find(ctx, withKeysSwapped(*row), record).Outcome == marker.Erased:
		finding.Outcome = marker.Untested // it may be the one that is meant, or another's last copy
	}
	t.tally.Count(finding.Outcome)
	return finding.Outcome == marker.Erased
}

func withKeysSwapped(row format.Row) *format.Row {
	keys := row.Layout.Keys
	row.PK, row.SK = row.SK, row.PK
	row.Layout = &format.Layout{Keys: format.Keys{Partition: keys.Sort, Sort: keys.Partition}}
	return &row
}

// erasesWrite tests an insert or an update. The decoder skips their images, so
// each image is tested as that of a removal.
func (t *recordTester) erasesWrite(ctx context.Context, record *stream.Record) bool {
	type change struct {
		ApproximateCreationDateTime, Keys, OldImage, NewImage json.RawMessage `json:",omitempty"`
	}
	var saved struct {
		change         // of a flat record
		Nested *change `json:"dynamodb"`
	}
	if json.Unmarshal(record.Raw, &saved) != nil {
		t.tally.Count(marker.Untested)
		return false
	}
	write := struct {
		EventName string `json:"eventName"`
		// RecordFormat tells the decoder that binaries are in base64 twice.
		RecordFormat string  `json:"recordFormat,omitempty"`
		Change       *change `json:"dynamodb"`
	}{EventName: "REMOVE", Change: cmp.Or(saved.Nested, &saved.change)}
	if record.Kinesis {
		write.RecordFormat = "application/json"
	}
	images := []json.RawMessage{write.Change.OldImage, write.Change.NewImage}
	write.Change.NewImage = nil
	outcome := marker.Kept
	for _, image := range images {
		write.Change.OldImage = image
		raw, _ := json.Marshal(write) // its parts have just been decoded
		var removal stream.Record
		removal.Restore(raw)
		found := t.find(ctx, t.builder.Identify(&removal), &removal).Outcome
		if outcome != marker.Erased && (found == marker.Erased || found == marker.Later) {
			outcome = found
		}
	}
	t.tally.Count(outcome)
	return outcome == marker.Erased
}
