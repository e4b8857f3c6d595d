package stream

import (
	"bytes"
	"encoding/base64"
	"io"

	"ttlarchive/internal/item/scan"
)

// DecodeShared is Decode for a Kinesis stream that other tables and programs may write to. Each Kinesis record is
// delivered as one Record, and nothing inside another program's message is looked into. See DecodeKinesisData.
func DecodeShared(data []byte, visit func(*Record) error) (Contents, error) {
	return (&decoder{visit: visit, shared: true}).all(newWindow(data, nil))
}

// ReadShared is DecodeShared for a file, in the encodings that Read takes.
func ReadShared(file io.Reader, visit func(*Record) error) (Contents, error) {
	return (&decoder{visit: visit, shared: true}).read(file)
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
