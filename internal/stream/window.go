package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ttlarchive/internal/item/scan"
)

// MaxRecordBytes is the most JSON that one record may take.
const MaxRecordBytes = 16 << 20

const (
	firstWindowBytes = 1 << 20
	readBytes        = 64 << 10
)

var errTooLong = errors.New("one value is longer than 16 MB, which no stream record is")

// Place is a position in the input. Column counts bytes of UTF-8.
type Place struct{ Line, Column int }

func (p Place) String() string { return fmt.Sprintf("line %d, column %d", p.Line, p.Column) }

// InputError is where and why the input stopped being readable. Every record
// before that place has been delivered.
type InputError struct {
	Place Place
	Cause error
}

func (e *InputError) Error() string {
	if errors.Is(e.Cause, scan.ErrTruncated) || errors.Is(e.Cause, io.ErrUnexpectedEOF) {
		return fmt.Sprintf("%v: the input is cut off here", e.Place)
	}
	return fmt.Sprintf("%v: %v", e.Place, e.Cause)
}

func (e *InputError) Unwrap() error { return e.Cause }

// window lets a scanner, which needs its input in memory, read a stream of any
// length. Work is done in steps. One that runs off the end of the window is
// simply done again, after the window has slid forward.
type window struct {
	scan.Scanner
	data    []byte
	source  io.Reader // nil once there is no more
	readErr error     // why there is no more, unless it was the end

	counted int // place is that of data[counted]
	place   Place
}

func newWindow(data []byte, source io.Reader) *window {
	w := &window{data: data, source: source, place: Place{Line: 1, Column: 1}}
	w.Reset(data, 0)
	return w
}

// openText returns the text of a file that may be gzip, and may start with a byte order mark.
func openText(file io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(file, readBytes)
	file = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		file, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, &InputError{Place: Place{Line: 1, Column: 1}, Cause: err}
		}
	}
	// Nop, not UTF8: that decoder would replace bad bytes without a word.
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop)), nil
}

// step runs parse, which may be run several times, until it has all it needs.
func (w *window) step(parse func()) error {
	for {
		start := w.Pos()
		parse()
		switch err := w.Err(); {
		case w.Pos()-start > MaxRecordBytes:
			return w.errorAt(start, errTooLong)
		case err == nil && (w.Pos() < len(w.data) || w.source == nil):
			return nil
		case err == nil: // a number may go on beyond the window
		case !errors.Is(err, scan.ErrTruncated):
			return w.errorAt(w.Pos(), err)
		case w.readErr != nil:
			return w.errorAt(w.Pos(), w.readErr)
		case w.source == nil:
			return w.errorAt(w.Pos(), err)
		}
		w.slide(start)
	}
}

// more passes over white space, and reports whether any input is left.
func (w *window) more() (bool, error) {
	for w.AtEnd() {
		if w.readErr != nil {
			return false, w.errorAt(w.Pos(), w.readErr)
		}
		if w.source == nil {
			return false, nil
		}
		w.slide(w.Pos())
	}
	return true, nil
}

// slide drops what lies before start, and fills the window again.
func (w *window) slide(start int) {
	w.locate(start)
	kept := w.data[start:]
	buffer := w.data[:cap(w.data)]
	if len(kept) >= len(buffer)/2 {
		buffer = make([]byte, min(max(4*len(buffer), firstWindowBytes), MaxRecordBytes+firstWindowBytes))
	}
	size := copy(buffer, kept)
	for size < len(buffer) && w.source != nil {
		n, err := w.source.Read(buffer[size:])
		size += n
		if err != nil {
			w.source = nil
			if !errors.Is(err, io.EOF) {
				w.readErr = err
			}
		}
	}
	w.data = buffer[:size]
	w.counted = 0
	w.Reset(w.data, 0)
}

// locate returns the place of an offset. Offsets are asked for in rising
// order, so no byte is counted twice.
func (w *window) locate(offset int) Place {
	passed := w.data[w.counted:max(offset, w.counted)]
	if lines := bytes.Count(passed, []byte{'\n'}); lines > 0 {
		w.place = Place{Line: w.place.Line + lines, Column: len(passed) - bytes.LastIndexByte(passed, '\n')}
	} else {
		w.place.Column += len(passed)
	}
	w.counted += len(passed)
	return w.place
}

func (w *window) errorAt(offset int, cause error) error {
	return &InputError{Place: w.locate(offset), Cause: cause}
}

// eachValue calls visit until the input ends. Visit consumes a value.
func (w *window) eachValue(visit func() error) error {
	for {
		if more, err := w.more(); !more {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
}

// each calls visit for every element of the array or object that comes next.
func (w *window) each(opening byte, visit func() error) error {
	var more bool
	err := w.step(func() { more = w.Enter(opening) })
	for more && err == nil {
		_, err = w.more()
		if err == nil {
			err = visit()
		}
		if err == nil {
			err = w.step(func() { more = w.Next(opening + 2) })
		}
	}
	return err
}

// eachMember calls visit with each name of the object that comes next. Visit consumes the value.
func (w *window) eachMember(visit func(name string) error) error {
	return w.each('{', func() error {
		var name string
		err := w.step(func() {
			text, _ := w.Name()
			name = string(text.Decode())
		})
		if err == nil {
			_, err = w.more()
		}
		if err != nil {
			return err
		}
		return visit(name)
	})
}
