package rowsort

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/s2"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// blockBytes is about what reading one run back costs in memory.
const blockBytes = 64 << 10

// spillFile holds runs of rows, each run an S2 stream of records.
//
// A record is its length in 4 bytes, and then a list of unsigned varints. A
// text is its length plus one, or 0 for null, followed by its bytes.
type spillFile struct {
	*TempFile
	layouts []*format.Layout // a record holds an index into these
	indexes map[*format.Layout]uint64
}

func newSpillFile() (*spillFile, error) {
	file, err := NewTempFile()
	if err != nil {
		return nil, err
	}
	return &spillFile{TempFile: file, indexes: map[*format.Layout]uint64{}}, nil
}

// write appends a run, and returns its place in the file.
func (f *spillFile) write(run []*format.Row) (*io.SectionReader, error) {
	start := f.Size()
	out := s2.NewWriter(f, s2.WriterBlockSize(blockBytes), s2.WriterConcurrency(1))
	var record []byte
	for _, row := range run {
		record = f.appendRow(append(record[:0], 0, 0, 0, 0), row)
		binary.LittleEndian.PutUint32(record, uint32(len(record)-4))
		if _, err := out.Write(record); err != nil {
			return nil, err
		}
	}
	err := out.Close()
	return io.NewSectionReader(f, start, f.Size()-start), err
}

func (f *spillFile) cursor(run *io.SectionReader) Cursor {
	in := s2.NewReader(bufio.NewReaderSize(run, blockBytes/4), s2.ReaderMaxBlockSize(blockBytes))
	var length [4]byte
	return func() (*format.Row, error) {
		_, err := io.ReadFull(in, length[:])
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		var record []byte
		if err == nil {
			record = make([]byte, binary.LittleEndian.Uint32(length[:]))
			_, err = io.ReadFull(in, record)
		}
		if err != nil {
			return nil, fmt.Errorf("read sorted rows back from a temporary file: %w", err)
		}
		return f.parseRow(record), nil
	}
}

func (f *spillFile) appendRow(dst []byte, row *format.Row) []byte {
	index, known := f.indexes[row.Layout]
	if !known {
		index = uint64(len(f.layouts))
		f.indexes[row.Layout] = index
		f.layouts = append(f.layouts, row.Layout)
	}
	for _, n := range [...]uint64{index, uint64(row.DeletedAt), uint64(row.ExpiresAt)} {
		dst = binary.AppendUvarint(dst, n)
	}
	for _, text := range row.Texts() {
		dst = appendText(dst, *text)
	}
	for _, list := range [...][]string{row.Excluded, row.CastErrors} {
		for _, element := range list {
			dst = appendText(dst, []byte(element))
		}
		dst = appendText(dst, nil)
	}
	return dst
}

func appendText(dst, text []byte) []byte {
	if text == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(text))+1), text...)
}

// parseRow trusts the record, because S2 has checked it against its checksum.
func (f *spillFile) parseRow(record []byte) *format.Row {
	number := func() uint64 {
		n, width := binary.Uvarint(record)
		record = record[width:]
		return n
	}
	text := func() []byte {
		n := number()
		if n == 0 {
			return nil
		}
		text := record[: n-1 : n-1]
		record = record[n-1:]
		return text
	}
	row := &format.Row{Layout: f.layouts[number()], DeletedAt: item.Time(number()), ExpiresAt: item.Time(number())}
	for _, field := range row.Texts() {
		*field = text()
	}
	for _, list := range [...]*[]string{&row.Excluded, &row.CastErrors} {
		for element := text(); element != nil; element = text() {
			*list = append(*list, string(element))
		}
	}
	return row
}
