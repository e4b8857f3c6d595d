// Package stream decodes every shape in which DynamoDB's change records arrive
// into one Record type, in one pass and in bounded memory.
//
// A record that is well-formed JSON is always delivered, with a Fault if
// something in it is wrong. Only input that is not JSON ends the decoding.
// No error or fault quotes the input.
package stream

import (
	"bytes"
	"encoding/base64"
	"io"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// Event is what happened to the item.
type Event uint8

// The values of eventName.
const (
	UnknownEvent Event = iota
	Insert
	Modify
	Remove
)

// Actor is who made the change, by the record's userIdentity.
type Actor uint8

// The actors. Ordinary writes, and replicas of any write, name nobody.
const (
	Nobody Actor = iota
	TTLService
	Other
	UnknownActor // userIdentity could not be read
)

// Record is one change. It points into the decoder's memory, and is valid only
// until the function that it was given to returns.
type Record struct {
	Raw            []byte // the JSON as it came, out of any wrappers
	Event          Event
	Actor          Actor
	EventID        []byte
	SequenceNumber []byte
	Table, Region  []byte
	Time           item.Time
	Keys, OldImage item.Item
	Kinesis        bool   // DynamoDB wrote it for Kinesis, with its binaries in base64 twice
	Imported       bool   // it is an item that had no stream record: see ReadItems
	Fault          string // the first thing wrong with the record, if any

	// Only a record from quarantine has these.
	DerivedID []byte
	Excluded  []string

	fromDynamoDB bool // it has a member that only DynamoDB's records have
	envelope     bool // it is not a record, but holds records
	hasChange    bool // it has the member dynamodb, which a flat record lacks
	// The members that tell a record for Kinesis from a stream's.
	hasRecordFormat, hasTableName, hasStreamMember bool

	offset int // of the fault, or else of the record
	locate func(offset int) Place
}

// Place says where in the input the record's fault, or else the record, is.
func (r *Record) Place() Place { return r.locate(r.offset) }

// Restore decodes a record that was kept as JSON, such as one in quarantine.
func (r *Record) Restore(raw []byte) {
	var s scan.Scanner
	s.Reset(raw, 0)
	r.decode(&s, raw)
	if s.Err() != nil || r.envelope {
		r.Raw = raw
		r.Event = UnknownEvent
		r.note(0, causeForeign)
	}
}

const (
	causeEvent    = "eventName is missing, or is none of INSERT, MODIFY and REMOVE"
	causeIdentity = "userIdentity is not an object of strings, so a TTL deletion cannot be told from another"
	causeChange   = "dynamodb is not an object"
	causeEmpty    = "it has neither Keys nor OldImage"
	causeTime     = "ApproximateCreationDateTime is neither an epoch nor an ISO 8601 time"
	causeText     = "an id, a Region or a table's name is not a string of UTF-8"
	causeTwice    = "it has Keys or OldImage twice"
)

// decode reads one JSON value from s, which scans data. It stops early if the
// value turns out to be an envelope.
func (r *Record) decode(s *scan.Scanner, data []byte) {
	r.Keys.Reset()
	r.OldImage.Reset()
	isObject := s.Peek() == '{'
	start := s.Pos()
	*r = Record{Keys: r.Keys, OldImage: r.OldImage, Time: item.NoTime, offset: start, locate: r.locate}
	if !isObject {
		s.Skip()
	}
	for more := isObject && s.Enter('{'); more; more = s.Next('}') {
		name, _ := s.Name()
		if !r.decodeMember(s, name) && !r.decodeMember(s, canonicalName(name)) {
			s.Skip()
		}
		if r.envelope {
			return
		}
	}
	if s.Err() != nil {
		return
	}
	r.Raw = data[start:s.Pos()]
	if r.fromDynamoDB && !r.hasChange {
		r.decodeFlat(data, start)
	}
	// A Kinesis wrapper does not show that DynamoDB wrote the record for Kinesis: any function
	// can relay a stream's record that way, and may add the table's name to it.
	r.Kinesis = r.hasRecordFormat || r.hasTableName && !r.hasStreamMember
	r.check(start)
}

// check looks for the faults that show only once the whole record is read.
func (r *Record) check(start int) {
	switch {
	case !r.fromDynamoDB:
		r.Fault = causeForeign
		r.offset = start
	case r.Event == UnknownEvent:
		r.note(start, causeEvent)
	case r.Event == Remove && len(r.Keys.Root()) <= 1 && len(r.OldImage.Root()) <= 1:
		r.note(start, causeEmpty)
	}
	if r.Kinesis {
		for _, image := range []*item.Item{&r.Keys, &r.OldImage} {
			if err := image.UnwrapBinaries(); err != nil {
				r.note(start, err.Error())
			}
		}
	}
}

// DecodeShared is Decode for a Kinesis stream that other tables and programs may write to. Each Kinesis record is
// delivered as one Record, and nothing inside another program's message is looked into. See DecodeKinesisData.
func DecodeShared(data []byte, visit func(*Record) error) (Contents, error) {
	return (&decoder{visit: visit, shared: true}).all(newWindow(data, nil))
}

// ReadShared is DecodeShared for a file, in the encodings that Read takes.
func ReadShared(file io.Reader, visit func(*Record) error) (Contents, error) {
	w, err := openWindow(file)
	if err != nil {
		return Contents{}, err
	}
	return (&decoder{visit: visit, shared: true}).all(w)
}

// DecodeKinesisData decodes the data of one Kinesis record. Unless it is a DynamoDB record with a tableName, which
// is what the mapping's filter goes by, the Record has a Fault and no Table.
func DecodeKinesisData(data []byte, visit func(*Record) error) error {
	// In Lambda's wrapper, so that a damaged record reaches quarantine in the same form by either way.
	wrapped := base64.StdEncoding.AppendEncode([]byte(`{"kinesis":{"data":"`), data)
	_, err := DecodeShared(append(wrapped, `"}}`...), visit)
	return err
}

// unwrapShared delivers the record in the Kinesis record that was just decoded, or else that Kinesis record itself.
func (d *decoder) unwrapShared() error {
	whole := d.record.asForeign()
	data, intact := kinesisData(whole.Raw)
	if data == nil {
		return d.deliver(&whole)
	}
	outer := d.record.locate
	d.record.locate = whole.locate
	defer func() { d.record.locate = outer }()

	var s scan.Scanner
	s.Reset(data, 0)
	d.record.decode(&s, data)
	switch {
	case !d.record.fromDynamoDB || !d.record.hasTableName: // another program's message
	case intact && s.Err() == nil && s.AtEnd():
		return d.deliver(d.record)
	default: // it says whose it is, so that table's quarantine can keep it
		whole.Table = d.record.Table
		whole.Fault = causeMessage
	}
	return d.deliver(&whole)
}

// kinesisData returns the JSON in a record of a Kinesis event for Lambda, or nil if it has none.
func kinesisData(record []byte) (data []byte, intact bool) {
	for kinesis := range messages(record) {
		for data, intact := range messages(kinesis) {
			return data, intact
		}
	}
	return nil, false
}

// IsOf reports whether the record names this table.
func (r *Record) IsOf(table string) bool { return r.Table != nil && string(r.Table) == table }

// Owner says which table a failure object from Kinesis was written for, as far as its payload shows.
type Owner uint8

// The owners.
const (
	UnknownOwner Owner = iota // it is not from Kinesis, or holds nothing that DynamoDB wrote for Kinesis
	ThisTable                 // so whatever else it holds only shares the stream
	OtherTable
)

// OwnerOf tells whether a failure object is a table's. The stacks of several tables may read one stream,
// so the stream's name does not tell.
func OwnerOf(failure []byte, table string) Owner {
	owner := UnknownOwner
	// The caller reads the object again, and meets any error then.
	contents, _ := ReadShared(bytes.NewReader(failure), func(record *Record) error {
		if record.Kinesis && record.IsOf(table) {
			owner = ThisTable
		} else if record.Kinesis && record.Table != nil && owner == UnknownOwner {
			owner = OtherTable
		}
		return nil
	})
	if table == "" || len(contents.Batches) != 1 || !contents.Batches[0].FromKinesis() {
		return UnknownOwner
	}
	return owner
}
