package stream

import (
	"cmp"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// PlainWarning says what is lost of items that came as plain JSON.
const PlainWarning = "plain JSON cannot tell a set from a list, or a binary from a string: " +
	"they are archived, and would be restored, as lists and strings"

// CausePlain is the cause for a record that IsPlain.
const CausePlain = `its image is plain JSON, without types such as {"S":"text"}: ingest it with --plain`

// isPlain reports whether the image at the start of some JSON is without types. Such an image has a bare string or
// number, which is its key. In DynamoDB JSON, every attribute is an object.
func isPlain(image []byte) bool {
	var s scan.Scanner
	s.Reset(image, 0)
	for range members(&s) {
		if c := s.Peek(); c == '"' || c == '-' || c-'0' < 10 {
			return true
		}
		s.Skip()
	}
	return false
}

// IsPlain reports whether a removal's only fault is that its old image is plain JSON, with no type at all.
func (r *Record) IsPlain() bool {
	if r.Fault == "" || r.Event != Remove || len(r.OldImage.Root()) <= 1 {
		return false
	}
	for attribute := range r.OldImage.Root().Members() {
		if attribute.Type() != item.Absent {
			return false
		}
	}
	return r.WithTypes().Fault == ""
}

// WithTypes returns the record as DynamoDB would have written it, if its keys or images are plain JSON.
// Raw gets the types too, so that replay, erase and the exclusions understand the record in quarantine.
func (r *Record) WithTypes() *Record {
	if r.Fault == "" || !r.fromDynamoDB {
		return r
	}
	place := r.Place()
	typed := &Record{locate: func(int) Place { return place }}
	raw, cause := addTypes(r.Raw)
	typed.Restore(raw)
	if cause != "" {
		typed.Fault = cause
	}
	return typed
}

// addTypes gives types to the plain images of a record, or of its dynamodb member.
// One that cannot be an item stays as it is, and the cause is returned.
func addTypes(record []byte) (typed []byte, cause string) {
	typed = editMembers(record, func(name, value []byte) []byte {
		var fault string
		switch own := string(canonicalName(name)); {
		case own == "dynamodb" && value[0] == '{':
			value, fault = addTypes(value)
		case (own == "Keys" || own == "OldImage" || own == "NewImage") && isPlain(value):
			value, fault = typedImage(value)
		}
		cause = cmp.Or(cause, fault)
		return value
	})
	return typed, cause
}

func typedImage(plain []byte) (typed []byte, cause string) {
	var s scan.Scanner
	s.Reset(plain, 0)
	var image item.Item
	if fault := image.DecodeUntyped(&s); fault.Cause != "" {
		return plain, fault.Cause
	}
	return image.Root().AppendDynamoDB(nil), ""
}
