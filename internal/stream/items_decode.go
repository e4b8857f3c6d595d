package stream

import (
	"fmt"
	"slices"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// importedMember marks the record that quarantine keeps of an imported item.
const importedMember = "ttlarchiveImported"

const causeWriteTime = "Metadata.WriteTimestampMicros is not a number of microseconds"

// pageMembers are the members of a reply of Scan or Query, with those that the CLI, boto3 and JavaScript add.
var pageMembers = []string{
	"Items", "Count", "ScannedCount", "LastEvaluatedKey", "ConsumedCapacity",
	"NextToken", "ResponseMetadata", "$metadata",
}

// BrokenLineError is a line that ReadItems passed over, because it is not JSON.
type BrokenLineError struct {
	Line  int
	Cause error
}

func (e *BrokenLineError) Error() string {
	return fmt.Sprintf("line %d is not JSON, and was left out (%v)", e.Line, e.Cause)
}

// itemKind is what a JSON value turned out to be.
type itemKind uint8

const (
	bareItem       itemKind = iota
	wrappedItem             // {"Item":…}
	changedItem             // a line of an incremental export, or the dynamodb member of a record
	pageOfItems             // {"Items":[…]}
	eventOfRecords          // {"Records":[…]}
)

// itemDecoder turns one JSON value after another into the same Record.
type itemDecoder struct {
	options ItemOptions
	source  Record // only its Table and Region are set
	record  Record
	hasKeys bool // the record has the keys that the options name
	// misread means that an image is plain and should have types, or the reverse. Sound Keys do not make up for that.
	misread bool

	keys, image []byte // as they came
	envelope    []byte
}

func newItemDecoder(options ItemOptions) *itemDecoder {
	d := &itemDecoder{options: options}
	d.source.decodeARN([]byte(options.TableARN))
	return d
}

// hasKeys reports whether a value, read with these options, is an item that has the keys.
func hasKeys(value []byte, options ItemOptions) bool {
	var s scan.Scanner
	s.Reset(value, 0)
	d := newItemDecoder(options)
	d.decode(&s, value, false)
	return d.hasKeys
}

// decode reads the next value into the record, unless it holds many items or records.
func (d *itemDecoder) decode(s *scan.Scanner, data []byte, mayHoldMany bool) itemKind {
	start := s.Pos()
	d.reset(start)
	if s.Accept(`{"Item":`) { // every line of a full export, which is worth reading in one pass
		d.decodeImage(s, data)
		if s.Accept("}") && d.findKeys() {
			d.finish()
			return wrappedItem
		}
		s.Reset(data, start)
		d.reset(start)
	}

	kind := d.classify(s, mayHoldMany)
	if s.Err() != nil || kind == pageOfItems || kind == eventOfRecords {
		return kind
	}
	s.Reset(data, start)
	if kind == bareItem {
		d.decodeImage(s, data)
	} else {
		d.decodeMembers(s, data)
	}
	d.findKeys()
	d.finish()
	return kind
}

func (d *itemDecoder) reset(start int) {
	r := &d.record
	r.Keys.Reset()
	r.OldImage.Reset()
	*r = Record{
		Event: Remove, Imported: true, Time: item.NoTime, Table: d.source.Table, Region: d.source.Region,
		Keys: r.Keys, OldImage: r.OldImage, offset: start, locate: r.locate,
	}
	d.keys = nil
	d.image = nil
	d.hasKeys = false
	d.misread = false
}

// classify goes by the names of a value's members. Any of them may also be the name of an
// attribute, so whatever has the partition key is an item.
func (d *itemDecoder) classify(s *scan.Scanner, mayHoldMany bool) itemKind {
	kind := bareItem
	var hasKey, hasImage, hasTime, hasEvent, hasAttribute bool
	for name := range members(s) {
		next := s.Peek()
		hasKey = hasKey || string(name) == string(scan.Escape(d.options.PartitionKey))
		if !hasKey {
			own := string(canonicalName(name))
			hasImage = hasImage || (own == "Keys" || own == "OldImage" || own == "NewImage") && next == '{'
			hasTime = hasTime || string(name) == "Metadata" || own == "ApproximateCreationDateTime"
			hasEvent = hasEvent || own == "eventName"
		}
		hasAttribute = hasAttribute || !slices.Contains(pageMembers, string(name))
		switch {
		case string(name) == "Item" && next == '{' && kind == bareItem:
			kind = wrappedItem
		case string(name) == "Items" && next == '[' && mayHoldMany:
			kind = pageOfItems
		case string(name) == "Records" && next == '[' && mayHoldMany && !d.options.Plain:
			return eventOfRecords
		}
		if kind == pageOfItems && !d.options.Plain {
			return kind // no typed attribute is an array, so the rest need not be in memory
		}
		s.Skip()
	}
	switch {
	case hasKey, kind == pageOfItems && hasAttribute: // a plain item that lacks its key may have a list called Items
		return bareItem
	case kind == bareItem && hasImage && hasTime && !hasEvent: // with eventName it is a flat record
		return changedItem
	}
	return kind
}

func (d *itemDecoder) decodeMembers(s *scan.Scanner, data []byte) {
	r := &d.record
	for name := range members(s) {
		switch own := string(canonicalName(name)); {
		case s.Peek() == 'n':
			s.Skip()
		case string(name) == "Item", own == "OldImage":
			d.decodeImage(s, data)
		case own == "Keys":
			d.decodeKeys(s, data)
		case own == "NewImage":
			r.Event = Modify
			d.misread = isPlain(s.Skip()) != d.options.Plain
		case own == "ApproximateCreationDateTime":
			r.decodeTime(s)
		case string(name) == "Metadata":
			d.decodeMetadata(s)
		default:
			s.Skip()
		}
	}
}

// decodeKeys takes typed keys beside a plain image, since many programs convert only the image.
func (d *itemDecoder) decodeKeys(s *scan.Scanner, data []byte) {
	r := &d.record
	start := s.Pos()
	decode := r.Keys.Decode
	plain := d.options.Plain && isPlain(data[start:])
	if plain {
		decode = r.Keys.DecodeUntyped
	}
	fault := decode(s)
	d.keys = data[start:s.Pos()]
	switch {
	case fault.Cause != "":
		r.note(fault.Offset, fault.Cause)
	case plain && s.Err() == nil:
		d.keys = r.Keys.Root().AppendDynamoDB(nil)
	}
}

func (d *itemDecoder) decodeImage(s *scan.Scanner, data []byte) {
	start := s.Pos()
	var fault item.Fault
	if d.options.Plain {
		fault = d.record.OldImage.DecodeUntyped(s)
	} else {
		fault = d.record.OldImage.Decode(s)
	}
	if fault.Cause != "" {
		d.record.note(fault.Offset, fault.Cause)
	}
	d.image = data[start:s.Pos()]
}

// decodeMetadata reads the time of a change. AWS's guide shows it as a string, and others have met {"N":…}.
func (d *itemDecoder) decodeMetadata(s *scan.Scanner) {
	r := &d.record
	for name := range members(s) {
		if string(name) != "WriteTimestampMicros" {
			s.Skip()
			continue
		}
		at := s.Pos()
		var text []byte
		if s.Peek() == '{' {
			for range members(s) {
				text = r.text(s)
			}
		} else {
			text = r.text(s)
		}
		if number, ok := item.ParseNumber(text); ok {
			r.Time = number.Epoch(item.Microseconds)
		}
		if r.Time == item.NoTime {
			r.note(at, causeWriteTime)
		}
	}
}

func (d *itemDecoder) findKeys() bool {
	d.hasKeys = d.key(d.options.PartitionKey) != nil && (d.options.SortKey == "" || d.key(d.options.SortKey) != nil)
	if d.keys != nil && d.image != nil && isPlain(d.image) != d.options.Plain {
		d.misread = !d.record.OldImage.Root().Member(d.options.PartitionKey).Type().IsKey()
	}
	d.hasKeys = d.hasKeys && !d.misread
	return d.hasKeys
}

// key returns a key attribute, or nil if it is missing or has another type than S, N or B.
func (d *itemDecoder) key(name string) item.Value {
	holder := d.record.Keys.Root()
	if holder == nil {
		holder = d.record.OldImage.Root()
	}
	if value := holder.Member(name); name != "" && value.Type().IsKey() {
		return value
	}
	return nil
}

// finish gives a record that may go to quarantine the form of a stream record,
// in which replay, erase and the exclusions understand it.
func (d *itemDecoder) finish() {
	r := &d.record
	if r.Fault == "" && d.hasKeys && d.keys == nil {
		return
	}
	image := d.image
	if r.Fault == "" && image != nil {
		image = r.OldImage.Root().AppendDynamoDB(nil) // a plain item gets its types
	}
	if !d.hasKeys {
		r.note(r.offset, CauseNoKey(d.options.PartitionKey, d.options.SortKey))
	}
	keys := d.keys
	if keys == nil && d.hasKeys {
		keys = item.Keys(d.scalar(d.options.PartitionKey), d.scalar(d.options.SortKey)).AppendDynamoDB(nil)
	}

	event := "REMOVE"
	if r.Event == Modify {
		event = "MODIFY"
	}
	out := fmt.Appendf(d.envelope[:0], `{%q:true,"eventName":%q,`, importedMember, event)
	if d.options.TableARN != "" {
		out = fmt.Appendf(out, `"eventSourceARN":"%s",`, scan.Escape(d.options.TableARN))
	}
	out = append(out, `"dynamodb":{`...)
	if r.Time != item.NoTime {
		out = fmt.Appendf(out, `"ApproximateCreationDateTime":"%s",`, r.Time.AppendRFC3339(nil))
	}
	d.envelope = fmt.Appendf(out, `"Keys":%s,"OldImage":%s}}`, orNull(keys), orNull(image))
	r.Raw = d.envelope
}

func (d *itemDecoder) scalar(name string) item.Scalar {
	key := d.key(name)
	if key == nil {
		return item.Scalar{}
	}
	return item.Scalar{Name: name, Type: key.Type(), Text: key.Text()}
}

func orNull(value []byte) []byte {
	if value == nil {
		return []byte("null")
	}
	return value
}

// CauseNoKey says why an imported item that lacks a key cannot be a row.
func CauseNoKey(partitionKey, sortKey string) string {
	names := fmt.Sprintf("%q", partitionKey)
	if sortKey != "" {
		names += fmt.Sprintf(" or %q", sortKey)
	}
	return "the item lacks the key " + names + ", or its type is none of S, N and B"
}
