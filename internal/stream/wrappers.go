package stream

import (
	"bytes"
	"encoding/base64"
	"errors"
	"iter"

	"ttlarchive/internal/item/scan"
)

// maxWrappers is how many wrappers may lie around a record.
const maxWrappers = 12

// wrapper is a member in which another service carries a message.
type wrapper struct {
	member string // in any case, since each SDK has its own capitals
	base64 bool   // a string there is base64 of the message, and not the message itself
}

// wrappers is looked at only for a value that has turned out not to be a record.
// An object or an array in any of these members is the message as it stands.
var wrappers = []wrapper{
	{member: "detail"},                // an EventBridge event
	{member: "Messages"},              // the reply of SQS's receive-message
	{member: "Body"},                  // an SQS message
	{member: "Sns"},                   // a record of an SNS event for Lambda
	{member: "Message"},               // an SNS notification
	{member: "rawData", base64: true}, // Firehose's error output
	{member: "kinesis"},               // a record of a Kinesis event for Lambda
	{member: "Data", base64: true},    // a Kinesis record, or one that Firehose hands to Lambda
}

func wrapperNamed(name []byte) (wrapper, bool) {
	for _, w := range wrappers {
		if bytes.EqualFold(name, []byte(w.member)) {
			return w, true
		}
	}
	return wrapper{}, false
}

// open returns the message in the value of the wrapper's member, or nil if there is none.
// If its UTF-8 or its base64 is damaged, the message is what can be read of it.
func (w wrapper) open(value []byte) (message []byte, intact bool) {
	if startsContainer(value) {
		return value, true
	}
	var s scan.Scanner
	s.Reset(value, 0)
	text, intact := s.String()
	message = text.Decode()
	if w.base64 && !startsContainer(message) { // some forwarders have decoded it already
		var err error
		message, err = base64.StdEncoding.AppendDecode(nil, message)
		intact = intact && err == nil
	}
	message = bytes.TrimPrefix(message, []byte("\ufeff"))
	if !startsContainer(message) {
		return nil, false
	}
	return message, intact
}

// startsContainer reports whether text starts like a JSON object or array.
func startsContainer(text []byte) bool {
	var s scan.Scanner
	s.Reset(text, 0)
	return s.Peek() == '{' || s.Peek() == '['
}

// messages yields what the wrappers among an object's members carry, and whether it is intact.
func messages(object []byte) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		var s scan.Scanner
		s.Reset(object, 0)
		for name := range members(&s) {
			value := s.Skip()
			w, found := wrapperNamed(name)
			if !found {
				continue
			}
			if message, intact := w.open(value); message != nil && !yield(message, intact) {
				return
			}
		}
	}
}

// unwrap delivers the records inside the value that was just decoded, which is not a record
// itself. If it has none, or has a message that cannot be read to its end, it is delivered whole.
func (d *decoder) unwrap() error {
	whole := d.record.asForeign()
	opened := false
	for message, intact := range messages(whole.Raw) {
		if !intact {
			whole.Fault = causeMessage
			continue
		}
		if d.wrappers == maxWrappers {
			whole.Fault = causeDeep
			break
		}
		found, fault, err := d.message(message, whole.locate)
		if err != nil {
			return err
		}
		opened = opened || found
		if fault != "" {
			whole.Fault = fault
		}
	}
	switch {
	case whole.Fault == causeDeep || whole.Fault == causeMessage:
	case opened:
		return nil
	default:
		whole.Fault = describeForeign(whole.Raw)
	}
	return d.deliver(&whole)
}

// message delivers the records in a wrapper's message, all at the wrapper's place. It reports
// whether it found any, and what is wrong with the wrapper, if anything.
func (d *decoder) message(message []byte, locate func(int) Place) (found bool, fault string, err error) {
	outer := d.record.locate
	d.record.locate = locate
	defer func() { d.record.locate = outer }()

	inner := &decoder{record: d.record, wrappers: d.wrappers + 1}
	inner.visit = func(record *Record) error {
		err = d.deliver(record)
		return err
	}
	readErr := inner.values(newWindow(message, nil), 0)
	found = inner.records > 0 || inner.contents.Gaps != nil
	if err == nil && found {
		err = inner.deliverForeign()
	}
	d.contents.Batches = append(d.contents.Batches, inner.contents.Batches...)
	d.contents.Gaps = append(d.contents.Gaps, inner.contents.Gaps...)

	if _, unreadable := errors.AsType[*InputError](readErr); unreadable {
		return found, causeMessage, err
	}
	if cause := inner.foreignCause(); cause == causeDeep || cause == causeMessage {
		return found, cause, err
	}
	return found, "", err
}

// Unwrap returns the records inside a value that was kept as JSON because it was not a record.
// It returns nil unless they can take the value's place with nothing lost.
func Unwrap(raw []byte) [][]byte {
	var records [][]byte
	itself := false
	contents, err := Decode(raw, func(record *Record) error {
		itself = itself || bytes.Equal(record.Raw, bytes.TrimSpace(raw))
		records = append(records, record.Raw) // Decode reuses none of the memory that Raw points into
		return nil
	})
	if err != nil || itself || contents.Batches != nil {
		return nil
	}
	return records
}
