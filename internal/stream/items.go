package stream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"ttlarchive/internal/item"
)

// The errors of a file in which no item has the partition key.
var (
	ErrNoItems = errors.New(`it holds no items: give an export, {"Item":…} lines, the output of scan or query, ` +
		"or items one a line or in an array")
	ErrRecords = errors.New("it holds stream records, not items: archive them with ttlarchive ingest")
	ErrPlain   = errors.New(`its items are plain JSON, without types such as {"S":"text"}: pass --plain`)
	ErrTyped   = errors.New(`its items have types such as {"S":"text"}: leave out --plain`)
	ErrNoKey   = errors.New("none of its items has the key")
	ErrCSV     = errors.New("this is CSV, which has lost the items' types: export the table to S3 instead, " +
		"or save the output of aws dynamodb scan, and import that")
	ErrParquet = errors.New("this is Parquet: if it is part of an archive, name the archive's own folder. " +
		"If not, write its rows as JSON, one a line, and import that with --plain")
)

// headBytes is how much of a file's start tells its format.
const headBytes = 4 << 10

// maxBrokenLines is how many lines of a file may fail to be JSON before the rest is given up.
const maxBrokenLines = 20

// ItemOptions says what ReadItems is to expect.
type ItemOptions struct {
	PartitionKey, SortKey string
	Plain                 bool   // the items have no type tags
	TableARN              string // of the table that they come from, if it is known

	// Path, if set, is where the items lie in each JSON value.
	Path *item.Path
	// Ion, if set, turns Ion text into DynamoDB JSON. It is passed in so that no Lambda function links the library.
	Ion func(io.Reader) io.Reader
}

// Doubts are the signs that a file, though it was read to its end, did not give all the items that were meant.
type Doubts struct {
	CutShort bool // its last reply of Scan or Query says that another page follows
	OffPath  int  // values that have nothing at the path
}

// ReadItems is Read for items that have no stream record. The file may hold any number of: {"Item":…}, replies
// of Scan or Query, lines of an incremental export, the dynamodb members of records, bare items, or arrays of those.
//
// Each item is delivered as the OldImage of an Imported record whose Event is Remove. A change that is no deletion
// has the Event Modify. A line that is not JSON is passed over, and named in the error.
func ReadItems(file io.Reader, options ItemOptions, visit func(*Record) error) (Doubts, error) {
	text, err := openText(file)
	if err != nil {
		return Doubts{}, err
	}
	buffered := bufio.NewReaderSize(text, headBytes)
	head, _ := buffered.Peek(headBytes) // the window meets an error again, and knows its place
	head = bytes.Clone(head)
	text = buffered
	switch {
	case bytes.HasPrefix(head, []byte("PAR1")):
		return Doubts{}, ErrParquet
	case options.Ion != nil && bytes.HasPrefix(bytes.TrimSpace(head), []byte("$ion_1_0")):
		text = options.Ion(text)
	}

	r := &itemReader{window: newWindow(nil, text), decoder: newItemDecoder(options), visit: visit}
	r.decoder.record.locate = r.locate
	err = r.eachValue(r.outerValue)
	if !r.recognized && isCSV(head) {
		return Doubts{}, ErrCSV
	}
	if err == nil && !r.recognized && (r.held != nil || r.broken == nil) {
		err = r.diagnose()
	}
	return r.doubts, errors.Join(append(r.broken, err)...)
}

// isCSV reports whether the start of a file without items has lines of separated values.
func isCSV(head []byte) bool {
	for _, line := range bytes.FieldsFunc(head, func(c rune) bool { return c == '\n' || c == '\r' }) {
		// In CSV, a brace comes only inside a field after the header.
		if bytes.ContainsAny(line, "{[\x00") {
			return false
		}
		if bytes.ContainsAny(bytes.TrimSpace(line), ",;\t") {
			return true
		}
	}
	return false
}

type itemReader struct {
	*window
	decoder *itemDecoder
	visit   func(*Record) error
	broken  []error // the lines that are not JSON

	// Items without the key are held until one has it, and are then delivered as bad ones.
	// If none has it, the file or the settings are wrong, and nothing should go to quarantine.
	recognized bool
	held       []heldItem
	heldBytes  int
	sawList    bool   // of items, which may be empty
	first      []byte // the first value that a path was followed into

	doubts Doubts
}

type heldItem struct {
	source, envelope []byte
	fault            string
	place            Place
}

func (r *itemReader) outerValue() error {
	if path := r.decoder.options.Path; path != nil {
		return r.envelope(routesOf(*path))
	}
	return r.value(0)
}

func (r *itemReader) value(depth int) error {
	if r.Peek() == '[' && depth < maxNesting {
		return r.each('[', func() error { return r.value(depth + 1) })
	}
	var start int
	var place Place
	var kind itemKind
	err := r.step(func() {
		start = r.Pos()
		place = r.locate(start)
		kind = r.decoder.decode(&r.Scanner, r.data, depth < maxNesting)
	})
	switch {
	case kind == pageOfItems && (err == nil || errors.Is(err, errTooLong)):
		r.rewind(start, place)
		return r.page()
	case kind == eventOfRecords:
		return ErrRecords
	case errors.Is(err, errTooLong) && !r.recognized && r.seenAt(r.data[start:]) != nil:
		return r.seenAt(r.data[start:])
	case err != nil && depth == 0 && place.Column == 1 && len(r.broken) < maxBrokenLines:
		return r.skipBrokenLine(start, place, err)
	case err != nil:
		return err
	}
	return r.deliver(r.data[start:r.Pos()])
}

// rewind goes back to an offset of the window, whose place is known.
func (r *itemReader) rewind(offset int, place Place) {
	r.Reset(r.data, offset)
	r.counted = offset
	r.place = place
}

// skipBrokenLine moves on to the next line that starts an object. Indented JSON has none inside an item.
func (r *itemReader) skipBrokenLine(start int, place Place, cause error) error {
	for {
		if next := bytes.Index(r.data[start:], []byte("\n{")); next >= 0 {
			r.rewind(start, place)
			r.Reset(r.data, start+next)
			r.broken = append(r.broken, &BrokenLineError{Line: place.Line, Cause: cause})
			return nil
		}
		if r.source == nil || len(r.data)-start > MaxRecordBytes {
			return cause
		}
		r.rewind(start, place)
		r.slide(start)
		start = 0
	}
}

// page reads a reply of Scan or Query, which the AWS CLI makes as long as the table.
func (r *itemReader) page() error {
	r.sawList = true
	r.doubts.CutShort = false
	return r.eachMember(func(name string) error {
		if name == "Items" && r.Peek() == '[' {
			return r.each('[', func() error { return r.value(maxNesting) })
		}
		return r.skipMember(name)
	})
}

// skipMember passes over a member that holds no items, and notes if it says that another page follows.
func (r *itemReader) skipMember(name string) error {
	var value []byte
	err := r.step(func() { value = r.Skip() })
	if err == nil && (name == "LastEvaluatedKey" || name == "NextToken") && !isEmpty(value) {
		r.doubts.CutShort = true
	}
	return err
}

// isEmpty reports whether a JSON value is null, "" or {}. Some clients write those on the last page.
func isEmpty(value []byte) bool {
	return string(value) == "null" || len(bytes.Trim(value, "\"{} \t\r\n")) == 0
}

func (r *itemReader) deliver(source []byte) error {
	record := &r.decoder.record
	if !r.recognized && !r.decoder.hasKeys {
		r.heldBytes += len(source)
		r.held = append(r.held, heldItem{
			source: bytes.Clone(source), envelope: bytes.Clone(record.Raw), fault: record.Fault, place: record.Place(),
		})
		if len(r.held) > maxForeign || r.heldBytes > MaxRecordBytes {
			return r.diagnose()
		}
		return nil
	}
	r.recognized = true
	for _, held := range r.held {
		bad := Record{locate: func(int) Place { return held.place }}
		bad.Restore(held.envelope)
		bad.Fault = held.fault
		if err := r.visit(&bad); err != nil {
			return err
		}
	}
	r.held = nil
	return r.visit(record)
}

// diagnose says why no item had the key.
func (r *itemReader) diagnose() error {
	if r.held == nil && r.sawList && r.doubts.OffPath == 0 {
		return nil // a scan of an empty table
	}
	holdsRecords := func(held heldItem) bool {
		_, err := Decode(held.source, func(*Record) error { return nil })
		return err == nil
	}
	other := r.decoder.options
	other.Plain = !other.Plain
	fitsOther := slices.ContainsFunc(r.held, func(held heldItem) bool { return hasKeys(held.source, other) })
	switch {
	case fitsOther && other.Plain:
		return ErrPlain
	case fitsOther:
		return ErrTyped
	case slices.ContainsFunc(r.held, holdsRecords):
		return ErrRecords
	}
	if seen := r.suggestPath(); seen != nil {
		return seen
	}
	switch {
	case slices.ContainsFunc(r.held, func(held heldItem) bool { return held.source[0] == '{' }):
		return ErrNoKey
	case r.doubts.OffPath > 0:
		return &PathError{Given: r.decoder.options.Path}
	}
	return ErrNoItems
}
