package ingest

import (
	"cmp"
	"slices"

	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
)

// Builder turns one record after another into a row, in the same memory.
type Builder struct {
	settings        *settings.Settings
	partition, sort item.Path
	layout          *format.Layout
	row             format.Row
	candidate       query.Candidate
	text            []byte // the row's strings that are not slices of the record

	without []item.Path // what is cut out of the identified record

	// What Identify found.
	wanted  bool   // Deletes includes the record's reason
	kept    bool   // Only and Skip let it through
	guessed bool   // the two keys may be the other way round
	cause   string // why the record cannot be a row
	err     error  // a bad setting, which stops the run
}

// NewBuilder returns a Builder for these settings.
func NewBuilder(s *settings.Settings) *Builder {
	return &Builder{
		settings:  s,
		partition: item.NewPath(s.PartitionKey),
		sort:      item.NewPath(s.SortKey),
		layout:    &format.Layout{Columns: s.Columns},
	}
}

// Identify returns the record's row with its keys, times and reason, but without the item.
// The row is valid until the next call.
func (b *Builder) Identify(record *stream.Record) *format.Row {
	known := filter.OfRecord(record)
	b.without = b.settings.Exclude
	var reason format.Reason
	reason, b.wanted = filter.Why(b.settings, record, known)
	b.wanted = b.wanted || record.Event == stream.UnknownEvent
	b.kept = b.settings.Filter.Keeps(b.candidate.Decoded(&b.row, known))
	b.text = append(b.text[:0], reason...)
	b.row = format.Row{
		Reason:         b.text,
		DeletedAt:      record.Time,
		ExpiresAt:      filter.ExpiryOf(b.settings, record),
		SourceTable:    record.Table,
		SourceRegion:   record.Region,
		SequenceNumber: record.SequenceNumber,
		Excluded:       slices.Clip(record.Excluded),
		Cells:          b.row.Cells[:0],
	}

	var partition, sort item.Value
	b.guessed = false
	partition, sort, b.cause, b.err = b.findKeys(known)
	if record.Imported && b.cause == "" && (partition == nil || sort == nil && b.settings.SortKey != "") {
		b.cause = stream.CauseNoKey(b.settings.PartitionKey, b.settings.SortKey)
	}
	b.row.PK = b.keyText(partition)
	b.row.SK = b.keyText(sort)
	if !isKey(b.layout.Keys.Partition, partition) || !isKey(b.layout.Keys.Sort, sort) {
		b.layout = &format.Layout{
			Keys:    format.Keys{Partition: keyOf(partition), Sort: keyOf(sort)},
			Columns: b.settings.Columns,
		}
	}
	b.row.Layout = b.layout
	keys := b.layout.Keys
	if b.err == nil && b.settings.Exclude != nil {
		b.err = b.settings.CheckKeysKept(keys.Partition.Name, keys.Sort.Name)
	}
	if record.Fault != "" {
		b.cause = record.Fault
		b.err = nil
	}
	return &b.row
}

// Deletion is Identify, with the event_id too. It returns nil for an insert or an update.
func (b *Builder) Deletion(record *stream.Record) *format.Row {
	if record.Event == stream.Insert || record.Event == stream.Modify {
		return nil
	}
	row := b.Identify(record)
	row.EventID = b.eventID(record)
	return row
}

// Candidate is Identify, for the rule or a hold to test. Keys that are guessed count as unknown.
func (b *Builder) Candidate(record *stream.Record) *query.Candidate {
	row := b.Identify(record)
	if b.guessed {
		row.PK = nil
	}
	return new(query.Candidate).Decoded(row, filter.OfRecord(record))
}

// eventID returns the event_id of a record's row.
func (b *Builder) eventID(record *stream.Record) []byte {
	if record.Imported {
		return b.appendText(b.row.AppendImportedID)
	}
	id := record.DerivedID
	if record.Fault == "" {
		id = b.derivedID(record)
	}
	if id == nil {
		return record.EventID
	}
	return id
}

// Cause says why the record that was last identified cannot be a row, if it cannot.
func (b *Builder) Cause() string { return b.cause }

// Wanted reports whether the settings archive that record, if it is a removal.
func (b *Builder) Wanted() bool { return b.wanted && b.kept }

// Guessed reports whether the settings left open which of that record's two keys is the partition key.
func (b *Builder) Guessed() bool { return b.guessed }

// complete fills in the rest of an identified row. It cuts the excluded
// attributes out of the record's image.
func (b *Builder) complete(record *stream.Record) *format.Row {
	row := &b.row
	if row.EventID == nil {
		row.EventID = b.eventID(record)
	}
	row.Excluded = Exclude(b.without, &record.OldImage, row.Excluded)
	image := record.OldImage.Root()
	if image != nil {
		row.Item = b.appendText(image.AppendPlain)
		if types := b.appendText(image.AppendTypes); len(types) > 0 {
			row.ItemTypes = types
		}
	}
	row.Derive(image)
	return row
}

// Exclude removes some paths from an image, and adds those
// that it found to those removed before.
func Exclude(paths []item.Path, image *item.Item, removed []string) []string {
	for _, path := range paths {
		if image.Remove(path) && !slices.Contains(removed, path.String()) {
			removed = append(slices.Clip(removed), path.String())
		}
	}
	return removed
}

// Quarantined returns what quarantine keeps of the record that was last identified.
func (b *Builder) Quarantined(record *stream.Record, cause string) format.Quarantined {
	return b.Without(record, cause, b.without)
}

// Without returns a record less some paths, as an entry of the quarantine, which keeps its identity.
func (b *Builder) Without(record *stream.Record, cause string, paths []item.Path) format.Quarantined {
	entry := format.Quarantined{Cause: cause, EventID: record.DerivedID, Kinesis: record.Kinesis}
	if record.Fault == "" && !record.Imported {
		entry.EventID = b.derivedID(record)
	}
	var found []string
	entry.Record, found = record.Redact(paths)
	entry.Excluded = slices.Concat(record.Excluded, found)
	return entry
}

// Redacted returns an entry of the quarantine less some paths.
func (b *Builder) Redacted(entry format.Quarantined, paths []item.Path) format.Quarantined {
	return b.Without(Restore(new(stream.Record), entry), entry.Cause, paths)
}

// Restore is the inverse of Quarantined. It decodes into record, and returns it.
func Restore(record *stream.Record, entry format.Quarantined) *stream.Record {
	record.Restore(entry.Record)
	record.Excluded = entry.Excluded
	// An old entry may have a derived id for a relayed record, whose own id is the one to rely on.
	if record.EventID == nil || record.Kinesis {
		record.DerivedID = entry.EventID
	}
	return record
}

// ReadQuarantine is format.ReadQuarantine, with each entry that is a wrapper replaced by the
// records inside it. An earlier release, which did not know the wrapper, has quarantined it whole.
func ReadQuarantine(key string, content []byte) (format.Day, []format.Quarantined, error) {
	day, entries, err := format.ReadQuarantine(key, content)
	if err != nil {
		return 0, nil, err
	}
	unwrapped := make([]format.Quarantined, 0, len(entries))
	for _, entry := range entries {
		records := stream.Unwrap(entry.Record)
		if records == nil {
			unwrapped = append(unwrapped, entry)
		}
		for _, raw := range records {
			var record stream.Record
			record.Restore(raw)
			unwrapped = append(unwrapped, format.Quarantined{
				Cause:    cmp.Or(record.Fault, entry.Cause),
				Excluded: entry.Excluded,
				Kinesis:  record.Kinesis,
				Record:   raw,
			})
		}
	}
	return day, unwrapped, nil
}

// derivedID returns an id for a record whose own is missing, or may differ
// between its repeats, as in Kinesis. For any other it returns nil.
func (b *Builder) derivedID(record *stream.Record) []byte {
	if record.DerivedID != nil || record.EventID != nil && !record.Kinesis {
		return record.DerivedID
	}
	return format.AppendEventID(nil, record.Keys.Root(), record.OldImage.Root(), record.Time, record.SequenceNumber)
}

// appendText lets a function append to the builder's text, and returns what it appended.
func (b *Builder) appendText(appendTo func([]byte) []byte) []byte {
	start := len(b.text)
	b.text = appendTo(b.text)
	return b.text[start:]
}
