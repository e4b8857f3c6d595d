package stream

import (
	"bytes"
	"errors"
	"fmt"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// ErrNoRecords means that the input, though JSON, holds no stream record.
var ErrNoRecords = errors.New("it holds no DynamoDB stream records")

// The causes of a value that is not a stream record.
const (
	causeForeign  = "it is not a DynamoDB stream record"
	causeItems    = "it holds a table's items, which are for ttlarchive import"
	causeManifest = "it is the manifest of a table's export, whose folder is for ttlarchive import"
	causeDeep     = "it has more than 12 wrappers inside one another"
	causeMessage  = "the message that it wraps is cut off, or is not valid JSON"
)

// noRecords returns the error for an input that has only values with such a cause.
func noRecords(cause string) error {
	switch cause {
	case causeItems:
		return fmt.Errorf("%w, but a table's items: archive them with ttlarchive import", ErrNoRecords)
	case causeManifest:
		return fmt.Errorf("%w, but the manifest of a table's export: give the export's folder to ttlarchive import",
			ErrNoRecords)
	case causeDeep, causeMessage:
		return fmt.Errorf("%w that can be read: %s. Take the records out, and ingest those", ErrNoRecords, cause)
	}
	return fmt.Errorf(`%w: give a Lambda event ({"Records":[…]}), a record with its eventName, an array of records, `+
		"or the output of get-records. For items that have no record, use ttlarchive import", ErrNoRecords)
}

// describeForeign returns the cause for a value that is not a stream record. Its start is enough.
func describeForeign(value []byte) string {
	var s scan.Scanner
	s.Reset(value, 0)
	for name := range members(&s) {
		next := s.Peek()
		switch string(name) {
		case "exportArn", "dataFileS3Key":
			if next == '"' {
				return causeManifest
			}
		case "Item", "Items":
			if next == '{' || next == '[' {
				return causeItems
			}
		}
		if member := s.Skip(); string(name) == "Metadata" && bytes.Contains(member, []byte("WriteTimestampMicros")) {
			return causeItems // a line of an incremental export
		}
	}
	var image item.Item
	s.Reset(value, 0)
	if fault := image.Decode(&s); fault.Cause == "" && s.Err() == nil && len(image.Root()) > 1 {
		return causeItems
	}
	return causeForeign
}

// asForeign returns a copy of a value that is not a record, which stays in place while the decoder moves on.
func (r *Record) asForeign() Record {
	place := r.Place()
	return Record{Raw: r.Raw, Time: r.Time, Fault: r.Fault, locate: func(int) Place { return place }}
}

// holdForeign keeps a value that is not a record until it is known whether the input has any.
func (d *decoder) holdForeign(value *Record) error {
	d.foreignBytes += len(value.Raw)
	if len(d.foreign) == maxForeign || d.foreignBytes > MaxRecordBytes {
		return noRecords(d.foreignCause())
	}
	held := value.asForeign()
	held.Raw = bytes.Clone(held.Raw)
	d.foreign = append(d.foreign, held)
	return nil
}

// deliverForeign delivers the values that were held, as bad records.
func (d *decoder) deliverForeign() error {
	for ; len(d.foreign) > 0; d.foreign = d.foreign[1:] {
		d.records++
		if err := d.visit(&d.foreign[0]); err != nil {
			return err
		}
	}
	return nil
}

// foreignCause returns the most telling cause among the values that are held.
func (d *decoder) foreignCause() string {
	for i := range d.foreign {
		if cause := d.foreign[i].Fault; cause != causeForeign {
			return cause
		}
	}
	return causeForeign
}
