package stream

import (
	"bytes"
	"strings"
	"time"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

func (r *Record) decodeMember(s *scan.Scanner, name []byte) (known bool) {
	switch string(name) {
	case "eventID":
		r.EventID = r.text(s)
	case "eventName":
		r.decodeEvent(r.constant(s))
	case "awsRegion":
		r.Region = r.text(s)
	case "eventSourceARN":
		r.decodeARN(r.text(s))
	case "userIdentity":
		r.decodeIdentity(s)
	case "dynamodb":
		r.decodeChange(s)
	case importedMember:
		r.Imported = string(s.Skip()) == "true"
	case "eventVersion", "eventSource":
		s.Skip()
	case "tableName":
		r.Table = r.text(s)
		r.hasTableName = true
	case "recordFormat":
		s.Skip()
		r.hasRecordFormat = true
	case "Records", "payload", "DDBStreamBatchInfo", "KinesisBatchInfo":
		r.envelope = !r.fromDynamoDB
		return r.envelope
	default:
		return false
	}
	return true
}

func (r *Record) decodeEvent(name []byte) {
	switch string(name) {
	case "INSERT":
		r.Event = Insert
	case "MODIFY":
		r.Event = Modify
	case "REMOVE":
		r.Event = Remove
	default:
		return
	}
	r.fromDynamoDB = true
}

// decodeARN reads arn:PARTITION:dynamodb:REGION:ACCOUNT:table/NAME/stream/LABEL.
func (r *Record) decodeARN(arn []byte) {
	head, resource, _ := bytes.Cut(arn, []byte("/"))
	if table, _, _ := bytes.Cut(resource, []byte("/")); len(table) > 0 && bytes.HasSuffix(head, []byte(":table")) {
		r.Table = table
		r.hasStreamMember = true
	}
	if r.Region != nil {
		return
	}
	_, location, _ := bytes.Cut(head, []byte(":dynamodb:"))
	if region, _, _ := bytes.Cut(location, []byte(":")); len(region) > 0 {
		r.Region = region
	}
}

func (r *Record) decodeIdentity(s *scan.Scanner) {
	// Behind the mapping's filter, nearly every record has one of these.
	if s.Accept(`{"principalId":"dynamodb.amazonaws.com","type":"Service"}`) ||
		s.Accept(`{"type":"Service","principalId":"dynamodb.amazonaws.com"}`) {
		r.Actor = TTLService
		return
	}
	if c := s.Peek(); c != '{' && c != 'n' {
		r.Actor = UnknownActor
		r.note(s.Pos(), causeIdentity)
	}
	var kind, principal []byte
	for name := range members(s) {
		switch {
		case s.Peek() != '"':
			if s.Peek() != 'n' {
				r.Actor = UnknownActor
				r.note(s.Pos(), causeIdentity)
			}
			s.Skip()
		case bytes.EqualFold(name, []byte("type")):
			kind = r.text(s)
		case bytes.EqualFold(name, []byte("principalId")):
			principal = r.text(s)
		default:
			s.Skip()
		}
	}
	if string(kind) == "Service" && string(principal) == "dynamodb.amazonaws.com" {
		r.Actor = TTLService
	} else if r.Actor != UnknownActor && (kind != nil || principal != nil) {
		r.Actor = Other
	}
}

func (r *Record) decodeChange(s *scan.Scanner) {
	r.fromDynamoDB = true
	r.hasChange = true
	if s.Peek() != '{' {
		r.note(s.Pos(), causeChange)
	}
	for name := range members(s) {
		if !r.decodeChangeMember(s, name) && !r.decodeChangeMember(s, canonicalName(name)) {
			s.Skip()
		}
	}
}

// decodeFlat reads a record again, whose forwarder has put the members of dynamodb beside the others.
func (r *Record) decodeFlat(data []byte, start int) {
	var s scan.Scanner
	s.Reset(data, start)
	r.decodeChange(&s)
	// A forwarder may add the table's name, but only a stream's record has a sequence number.
	r.hasStreamMember = r.hasStreamMember || r.SequenceNumber != nil
}

func (r *Record) decodeChangeMember(s *scan.Scanner, name []byte) (known bool) {
	switch string(name) {
	case "Keys":
		r.decodeItem(s, &r.Keys)
	case "OldImage":
		r.decodeItem(s, &r.OldImage)
	case "SequenceNumber":
		r.SequenceNumber = r.text(s)
	case "ApproximateCreationDateTime":
		r.decodeTime(s)
	case "StreamViewType":
		s.Skip()
		r.hasStreamMember = true
	case "NewImage", "SizeBytes":
		s.Skip()
	default:
		return false
	}
	return true
}

func (r *Record) decodeItem(s *scan.Scanner, into *item.Item) {
	switch {
	case s.Peek() == 'n' || r.Event == Insert || r.Event == Modify: // those are never archived
		s.Skip()
	case into.Root() != nil:
		r.note(s.Pos(), causeTwice)
		s.Skip()
	default:
		if fault := into.Decode(s); fault.Cause != "" {
			r.note(fault.Offset, fault.Cause)
		}
	}
}

func (r *Record) decodeTime(s *scan.Scanner) {
	at := s.Pos()
	text := r.text(s)
	if t, ok := item.WholeSeconds(text); ok {
		r.Time = t
	} else if n, ok := item.ParseNumber(text); ok {
		r.Time = n.Epoch(n.EpochUnit())
	} else if t, ok := parseGsonTime(string(text)); ok {
		r.Time = t
	} else {
		r.Time, _ = item.ParseISO8601(string(text))
	}
	if text != nil && r.Time == item.NoTime {
		r.note(at, causeTime)
	}
}

// parseGsonTime reads a date as Java's Gson writes it. That names no zone, and Lambda runs in UTC.
func parseGsonTime(text string) (item.Time, bool) {
	// Later versions of Java add a comma after the year, and a narrow space before PM.
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " ")
	t, err := time.Parse("Jan 2 2006 3:04:05 PM", text)
	return item.TimeOf(t), err == nil
}

// constant reads a text, which .NET's SDK may have written as {"Value":"REMOVE"}.
func (r *Record) constant(s *scan.Scanner) (text []byte) {
	if s.Peek() != '{' {
		return r.text(s)
	}
	for name := range members(s) {
		if bytes.EqualFold(name, []byte("Value")) {
			text = r.text(s)
		} else {
			s.Skip()
		}
	}
	return text
}

// text reads a string, or a number as its digits. Null and "" give nil.
func (r *Record) text(s *scan.Scanner) []byte {
	switch c := s.Peek(); {
	case c == '"':
		text, valid := s.String()
		if !valid {
			r.note(s.Pos(), causeText)
		}
		if !valid || len(text) == 0 {
			return nil
		}
		return text.Decode()
	case c == '-' || c-'0' < 10:
		return s.Skip()
	case c != 'n':
		r.note(s.Pos(), causeText)
	}
	s.Skip()
	return nil
}

func (r *Record) note(offset int, cause string) {
	if r.Fault == "" {
		r.Fault = cause
		r.offset = offset
	}
}

// members yields the names in an object; the caller consumes each value. Any
// other kind of value is passed over.
func members(s *scan.Scanner) func(yield func(name []byte) bool) {
	return func(yield func([]byte) bool) {
		if s.Peek() != '{' {
			s.Skip()
			return
		}
		for more := s.Enter('{'); more; more = s.Next('}') {
			if name, _ := s.Name(); !yield(name) {
				return
			}
		}
	}
}

// canonicalNames maps a member's name in lower case to the name as Lambda writes it.
// The SDKs of other languages write these records with their own capitals.
var canonicalNames = func() map[string][]byte {
	byLowerCase := map[string][]byte{}
	for name := range strings.FieldsSeq(`eventID eventName awsRegion eventSourceARN userIdentity dynamodb tableName
		recordFormat Records payload Keys OldImage NewImage SequenceNumber ApproximateCreationDateTime
		StreamViewType`) {
		byLowerCase[strings.ToLower(name)] = []byte(name)
	}
	return byLowerCase
}()

// canonicalName returns name as Lambda writes it, or nil if it is not a known member.
func canonicalName(name []byte) []byte { return canonicalNames[string(bytes.ToLower(name))] }
