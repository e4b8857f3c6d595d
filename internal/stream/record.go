// Package stream decodes every shape in which DynamoDB's change records arrive
// into one Record type, in one pass and in bounded memory.
//
// A record that is well-formed JSON is always delivered, with a Fault if
// something in it is wrong. Only input that is not JSON ends the decoding.
// No error or fault quotes the input.
package stream

import (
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
