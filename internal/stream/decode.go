package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// Contents is what an input held besides its records.
type Contents struct {
	// Windowed is set by an event from a mapping with tumbling windows.
	Windowed bool
	// Batches describes the failure objects, and Gaps those of them whose
	// records are not all in the input.
	Batches []Batch
	Gaps    []Gap
}

// Batch is how Lambda describes a batch that it gave up on.
type Batch struct {
	StreamARN           string `json:"streamArn"`
	ShardID             string `json:"shardId"`
	StartSequenceNumber string `json:"startSequenceNumber"`
	EndSequenceNumber   string `json:"endSequenceNumber"`
	FirstArrival        string `json:"approximateArrivalOfFirstRecord,omitempty"`
	Size                int    `json:"batchSize"`
}

// FromKinesis reports whether the batch came from a Kinesis data stream.
func (b Batch) FromKinesis() bool { return IsKinesis(b.StreamARN) }

// Retention says in words for how long the batch's stream keeps a record.
func (b Batch) Retention() string { return RetentionOf(b.StreamARN) }

// IsKinesis tells the ARN of a Kinesis data stream from that of a table's stream.
func IsKinesis(streamARN string) bool { return strings.Contains(streamARN, ":kinesis:") }

// RetentionOf says in words for how long a stream keeps a record.
func RetentionOf(streamARN string) string {
	if IsKinesis(streamARN) {
		return "its retention period"
	}
	return "24 hours"
}

// Gap is a failure notice that came with too few of its records, or none.
type Gap struct {
	Batch
	Found int
	Cut   bool // the payload holds more, which could not be read
}

func (g Gap) Error() string {
	return fmt.Sprintf(
		"this failure notice holds %d of its batch's %d records. The rest are in the stream %q, shard %q, "+
			"from sequence number %q to %q, until %s after %q: "+
			"ttlarchive replay --failures reads them from there",
		g.Found, g.Size, g.StreamARN, g.ShardID, g.StartSequenceNumber, g.EndSequenceNumber,
		g.Retention(), g.FirstArrival)
}

// Decode calls visit for each record in data, and stops at its first error.
// The JSON may be any number of: Lambda events from DynamoDB or Kinesis,
// get-records replies, failure objects, bare records, or arrays of those.
// Each may be inside the wrappers of other services.
func Decode(data []byte, visit func(*Record) error) (Contents, error) {
	return (&decoder{visit: visit}).all(newWindow(data, nil))
}

// Read is Decode for a file as people save them: plain or gzip, in UTF-8, or
// in UTF-8 or UTF-16 with a byte order mark.
func Read(file io.Reader, visit func(*Record) error) (Contents, error) {
	return (&decoder{visit: visit}).read(file)
}

type decoder struct {
	visit    func(*Record) error
	record   *Record
	contents Contents
	records  int  // delivered so far
	wrappers int  // around the input
	shared   bool // see DecodeShared

	// Values that are not stream records are held here until the first real record. They are then
	// delivered as bad records. If no real record comes, the input is the wrong file.
	foreign      []Record
	foreignBytes int
}

const (
	maxForeign = 1000
	maxNesting = 4 // of envelopes and arrays
)

func (d *decoder) read(file io.Reader) (Contents, error) {
	text, err := openText(file)
	if err != nil {
		return Contents{}, err
	}
	return d.all(newWindow(nil, text))
}

func (d *decoder) all(w *window) (Contents, error) {
	d.record = &Record{locate: w.locate}
	err := d.values(w, 0)
	if err == nil && d.records == 0 && d.contents.Gaps == nil {
		err = noRecords(d.foreignCause())
	}
	return d.contents, err
}

func (d *decoder) values(w *window, depth int) error {
	return w.eachValue(func() error { return d.value(w, depth) })
}

func (d *decoder) value(w *window, depth int) error {
	if w.Peek() == '[' && depth < maxNesting {
		return w.each('[', func() error { return d.value(w, depth+1) })
	}
	var start int
	err := w.step(func() {
		start = w.Pos()
		d.record.decode(&w.Scanner, w.data)
		if !d.record.envelope {
			return
		}
		w.Reset(w.data, start)
		if depth >= maxNesting {
			*d.record = Record{
				Raw:    w.Skip(),
				Time:   d.record.Time,
				Fault:  causeForeign,
				offset: start,
				locate: d.record.locate,
			}
		}
	})
	switch {
	case err == nil && d.record.fromDynamoDB:
		return d.deliver(d.record)
	case errors.Is(err, errTooLong) && d.records == 0 && describeForeign(w.data[start:]) == causeItems:
		return noRecords(causeItems) // the output of a long scan
	case err != nil:
		return err
	case d.record.envelope:
		return d.envelope(w, depth+1)
	case d.shared:
		return d.unwrapShared()
	}
	return d.unwrap()
}

func (d *decoder) deliver(record *Record) error {
	if !record.fromDynamoDB && d.records == 0 && !d.shared {
		return d.holdForeign(record)
	}
	if err := d.deliverForeign(); err != nil {
		return err
	}
	d.records++
	return d.visit(record)
}

// envelope reads an object that holds records: an event or a failure object.
func (d *decoder) envelope(w *window, depth int) error {
	var batch *Batch
	before := d.records
	whole := true
	err := w.eachMember(func(name string) error {
		holder := string(canonicalName([]byte(name)))
		next := w.Peek()
		switch {
		case holder == "Records" && next == '[':
			return w.each('[', func() error { return d.value(w, maxNesting) })
		case holder == "payload" && (next == '{' || next == '['):
			return d.value(w, depth)
		case holder == "payload" && next == '"':
			var err error
			whole, err = d.quotedPayload(w, depth)
			return err
		}
		var value []byte
		err := w.step(func() { value = w.Skip() })
		switch name {
		case "window":
			d.contents.Windowed = true
		case "DDBStreamBatchInfo", "KinesisBatchInfo":
			batch = new(Batch)
			if json.Unmarshal(value, batch) != nil || batch.Size == 0 {
				batch.Size = -1
			}
		}
		return err
	})
	found := d.records - before
	if batch != nil {
		d.contents.Batches = append(d.contents.Batches, *batch)
	}
	switch {
	case err != nil:
		return err
	case batch != nil && (!whole || found < batch.Size || found == 0):
		batch.Size = max(batch.Size, found+1)
		d.contents.Gaps = append(d.contents.Gaps, Gap{Batch: *batch, Found: found, Cut: !whole})
	case !whole:
		return w.errorAt(w.Pos(), errors.New("the payload before this place is not whole JSON"))
	}
	return nil
}

// quotedPayload reads an event that a failure object holds as a string, and
// reports whether all of it could be read.
func (d *decoder) quotedPayload(w *window, depth int) (whole bool, err error) {
	var payload []byte
	place := w.locate(w.Pos())
	err = w.step(func() {
		var text scan.Text
		text, whole = w.String()
		payload = text.Decode()
	})
	if err != nil || !whole {
		return false, err
	}
	outer := d.record.locate
	d.record.locate = func(int) Place { return place }
	defer func() { d.record.locate = outer }()
	err = d.values(newWindow(payload, nil), depth)
	if _, unreadable := errors.AsType[*InputError](err); unreadable {
		return false, nil
	}
	return true, err
}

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
		case "Item", "Items", "OldImage":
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
