package format

import (
	"errors"
	"fmt"
	"strconv"

	"ttlarchive/internal/item/scan"
)

// Quarantined is a record that could not become a row.
type Quarantined struct {
	Cause    string
	EventID  []byte   // derived before anything was excluded, or nil
	Excluded []string // the paths cut out of Record
	Kinesis  bool     // its binaries are in base64 twice
	Record   []byte   // JSON, as it came
}

// EncodeQuarantine returns the content of a quarantine object. Records are
// spliced in by hand, since an encoder would refuse some of them.
func EncodeQuarantine(entries []Quarantined) []byte {
	const otherMembersBytes = 128 // a guess, which saves growing the buffer
	size := otherMembersBytes
	for _, entry := range entries {
		size += len(entry.Record) + len(entry.Cause) + otherMembersBytes
	}
	out := fmt.Appendf(make([]byte, 0, size), `{"format":%d,"quarantined":[`, FirstVersion)
	for i, entry := range entries {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendString(append(out, "\n{\"cause\":"...), entry.Cause)
		if entry.EventID != nil {
			out = appendString(appendName(out, "event_id"), entry.EventID)
		}
		if entry.Excluded != nil {
			out = appendStrings(appendName(out, "excluded_attributes"), entry.Excluded)
		}
		if entry.Kinesis {
			out = append(appendName(out, "kinesis"), "true"...)
		}
		out = append(append(appendName(out, "record"), entry.Record...), '}')
	}
	return append(out, "\n]}\n"...)
}

// DecodeQuarantine is the inverse of EncodeQuarantine. The entries point into content.
func DecodeQuarantine(content []byte) ([]Quarantined, error) {
	var s scan.Scanner
	s.Reset(content, 0)
	var entries []Quarantined
	version := 0
	for more := s.Enter('{'); more; more = s.Next('}') {
		name, _ := s.Name()
		switch {
		case string(name) == "format":
			version, _ = strconv.Atoi(string(s.Skip()))
		case string(name) == "quarantined" && version <= Version:
			for more := s.Enter('['); more; more = s.Next(']') {
				entries = append(entries, decodeQuarantined(&s))
			}
		default:
			s.Skip()
		}
	}
	if s.Err() != nil || !s.AtEnd() {
		return nil, errors.New("it is not a whole quarantine object")
	}
	return entries, CheckVersion(version)
}

func decodeQuarantined(s *scan.Scanner) (entry Quarantined) {
	text := func() []byte {
		text, _ := s.String()
		return text.Decode()
	}
	for more := s.Enter('{'); more; more = s.Next('}') {
		name, _ := s.Name()
		switch string(name) {
		case "cause":
			entry.Cause = string(text())
		case "event_id":
			entry.EventID = text()
		case "excluded_attributes":
			for more := s.Enter('['); more; more = s.Next(']') {
				entry.Excluded = append(entry.Excluded, string(text()))
			}
		case "kinesis":
			entry.Kinesis = string(s.Skip()) == "true"
		case "record":
			entry.Record = s.Skip()
		default:
			s.Skip()
		}
	}
	return entry
}

// ReadQuarantine is DecodeQuarantine for an object under QuarantinePrefix,
// which it checks against its key.
func ReadQuarantine(key string, content []byte) (Day, []Quarantined, error) {
	day, named := ParseQuarantineKey(key)
	if !named || key != QuarantineKey(day, content) {
		return 0, nil, errors.New("its name is not that of its content, so it is damaged, edited or misplaced: " +
			"put back a good copy, or copy each \"record\" in it to a file and give that to ttlarchive ingest; " +
			"if verify still names it after that, move it out of the archive and keep it")
	}
	entries, err := DecodeQuarantine(content)
	return day, entries, err
}
