package erase

import (
	"cmp"
	"context"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
)

// recordTester tests the stream records of one object, as the rows that they would become.
type recordTester struct {
	// search counts a record that is too damaged to tell whose it is as untested.
	search   *search
	removals ledger.Removals
	// moved holds the redacted records that go to the quarantine, unless they are inVersion.
	moved     map[format.Day][]format.Quarantined
	inVersion bool
	// err is the first failure to read a marker. After it, no result counts.
	err error

	test      rowTest
	builder   *ingest.Builder
	candidate query.Candidate
}

func newRecordTester(s *settings.Settings, search *search) *recordTester {
	return &recordTester{search: search, test: search.test(), builder: ingest.NewBuilder(s)}
}

// judge counts a record, and returns what becomes of it.
func (t *recordTester) judge(ctx context.Context, record *stream.Record) marker.Finding {
	if row := t.builder.Deletion(record); row != nil {
		return t.judgeRemoval(ctx, row, record)
	}
	return t.judgeWrite(ctx, record)
}

func (t *recordTester) find(ctx context.Context, row *format.Row, record *stream.Record) (all, own marker.Finding) {
	all, own, err := t.test(ctx, t.candidate.Decoded(row, filter.OfRecord(record)))
	t.err = cmp.Or(t.err, err)
	return all, own
}

func (t *recordTester) count(record *stream.Record, all, own marker.Finding) marker.Finding {
	all = byText(record, all)
	t.search.all.Count(all.Outcome)
	t.search.own.CountFinding(byText(record, own))
	return all
}

// byText lets a record's JSON say whether it has something to redact, since a damaged one decodes only in part.
func byText(record *stream.Record, finding marker.Finding) marker.Finding {
	if finding.Without == nil {
		return finding
	}
	if _, found := record.Redact(finding.Without); found != nil {
		finding.Outcome = marker.Redacted
	} else if finding.Outcome == marker.Redacted {
		finding.Outcome = marker.Partial
	}
	return finding
}

var untested = marker.Finding{Outcome: marker.Untested}

func (t *recordTester) judgeRemoval(ctx context.Context, row *format.Row, record *stream.Record) marker.Finding {
	all, own := t.find(ctx, row, record)
	if t.search.remover.isReal() {
		t.search.tombstones.Note(all, row)
	}
	unselected := own.Outcome == marker.Kept || own.Outcome == marker.Partial
	if all.Outcome == marker.Erased {
		t.removals.Note(ledger.ErasedRecord(all.By.Key()), row)
	} else if unselected && all.Without == nil && t.isInDoubt(ctx, row, record) {
		return t.count(record, untested, untested)
	}
	return t.count(record, all, own)
}

const causeRedacted = "it was moved from the failure bucket when it was redacted"

// redactFailure returns a record of a failure object without some paths, or nil if it has moved to the quarantine.
// Only there can a deletion keep its identity, and say what it lacks.
func (t *recordTester) redactFailure(record *stream.Record, paths []item.Path) []byte {
	entry := t.builder.Without(record, causeRedacted, paths)
	row := t.builder.Deletion(record)
	if row == nil || t.inVersion {
		return entry.Record
	}
	if t.moved == nil {
		t.moved = map[format.Day][]format.Quarantined{}
	}
	t.moved[row.Day()] = append(t.moved[row.Day()], entry)
	return nil
}

// isInDoubt reports whether a record may be one that is meant, or else another's last copy.
func (t *recordTester) isInDoubt(ctx context.Context, row *format.Row, record *stream.Record) bool {
	if row.PK == nil && t.builder.Cause() != "" {
		return true
	}
	if !t.builder.Guessed() {
		return false
	}
	_, swapped := t.find(ctx, withKeysSwapped(*row), record)
	return swapped.Outcome == marker.Erased || swapped.Outcome == marker.Redacted
}

func withKeysSwapped(row format.Row) *format.Row {
	keys := row.Layout.Keys
	row.PK, row.SK = row.SK, row.PK
	row.Layout = &format.Layout{Keys: format.Keys{Partition: keys.Sort, Sort: keys.Partition}}
	return &row
}

// judgeWrite tests an insert or an update. The decoder skips their images, so
// each image is tested as that of a removal.
func (t *recordTester) judgeWrite(ctx context.Context, record *stream.Record) marker.Finding {
	type change struct {
		ApproximateCreationDateTime, SequenceNumber, Keys, OldImage, NewImage json.RawMessage `json:",omitempty"`
	}
	var saved struct {
		change         // of a flat record
		Nested *change `json:"dynamodb"`
	}
	if json.Unmarshal(record.Raw, &saved) != nil {
		return t.count(record, untested, untested)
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
	var all, own marker.Finding
	for _, image := range images {
		write.Change.OldImage = image
		raw, _ := json.Marshal(write) // its parts have just been decoded
		var removal stream.Record
		removal.Restore(raw)
		foundAll, foundOwn := t.find(ctx, t.builder.Identify(&removal), &removal)
		all = graver(all, foundAll)
		own = graver(own, foundOwn)
	}
	return t.count(record, all, own)
}

// graver returns the finding for a write, given that of its images so far and that of the next.
// A write may lack either image, so that alone does not make it untested.
func graver(sofar, next marker.Finding) marker.Finding {
	next.Without = slices.Concat(sofar.Without, next.Without)
	sofar.Without = next.Without
	switch {
	case sofar.Outcome == marker.Erased:
	case sofar.Outcome == marker.Held:
	case next.Outcome == marker.Erased || next.Outcome == marker.Later || next.Outcome == marker.Held:
		return next
	case sofar.Outcome == marker.Later:
	case next.Unsearched:
		next.Mention = next.Mention || sofar.Mention
		return next
	case next.Mention:
		sofar.Mention = true
	}
	return sofar
}
