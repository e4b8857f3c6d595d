package rowsort

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"ttlarchive/internal/format"
)

const (
	// blockBytes of a run are read back at a time.
	blockBytes = 60 << 10
	// plainBytes are written as they are, which is several times faster. What follows is compressed, to save space.
	plainBytes = 512 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// spillFile holds sorted runs of records. The zero spillFile is empty.
type spillFile struct {
	file       *TempFile
	out        *bufio.Writer
	runs       [][]block
	compressed []byte // is used again
	saved      atomic.Int64
}

// block is some whole records in the file.
type block struct {
	offset     int64
	size, rows int
	checksum   uint32
	compressed bool
}

// write appends a run.
func (f *spillFile) write(records iter.Seq[[]byte]) (err error) {
	if f.file == nil {
		f.file, err = NewTempFile()
		if err != nil {
			return err
		}
		f.out = bufio.NewWriterSize(f.file, pieceBytes)
	}
	f.runs = append(f.runs, nil)
	data := make([]byte, 0, 2*blockBytes)
	rows := 0
	for record := range records {
		data = append(data, record...)
		rows++
		if len(data) < blockBytes {
			continue
		}
		if err := f.writeBlock(data, rows); err != nil {
			return err
		}
		data = data[:0]
		rows = 0
	}
	if rows > 0 {
		err = f.writeBlock(data, rows)
	}
	return cmp.Or(err, f.out.Flush())
}

func (f *spillFile) writeBlock(data []byte, rows int) error {
	b := block{offset: f.file.Size() + int64(f.out.Buffered()), rows: rows, compressed: f.file.Size() >= plainBytes}
	if b.compressed {
		f.compressed = s2.Encode(f.compressed[:cap(f.compressed)], data)
		f.saved.Add(int64(len(data) - len(f.compressed)))
		data = f.compressed
	}
	b.size = len(data)
	b.checksum = crc32.Checksum(data, castagnoli)
	run := &f.runs[len(f.runs)-1]
	*run = append(*run, b)
	_, err := f.out.Write(data)
	return err
}

func (f *spillFile) cursors(slabs *slabPool, layouts []*format.Layout) (cursors []Cursor) {
	for _, run := range f.runs {
		cursors = append(cursors, slabs.cursor(func(s *slab) (err error) {
			if len(run) == 0 {
				return nil
			}
			s.records, err = f.readBlock(s.records, run[0])
			if err != nil {
				return fmt.Errorf("read sorted rows back from a temporary file: %w", err)
			}
			s.rows = resized(s.rows, run[0].rows)
			records := s.records
			for i := range s.rows {
				records = parseRecord(&s.rows[i], records, layouts)
			}
			run = run[1:]
			return nil
		}))
	}
	return cursors
}

// readBlock returns a block's records, in the memory of dst if they fit.
func (f *spillFile) readBlock(dst []byte, b block) ([]byte, error) {
	stored := &dst
	if b.compressed {
		stored = &f.compressed
	}
	*stored = resized(*stored, b.size)
	if _, err := f.file.ReadAt(*stored, b.offset); err != nil {
		return nil, err
	}
	if crc32.Checksum(*stored, castagnoli) != b.checksum {
		return nil, errors.New("they have changed on the disk (TMPDIR can name another place)")
	}
	if b.compressed {
		return s2.Decode(dst[:cap(dst)], f.compressed)
	}
	return dst, nil
}

func (f *spillFile) remove() {
	if f.file != nil {
		f.file.Remove()
	}
}

// TempFile is a temporary file for rows. It only grows.
type TempFile struct {
	file *os.File
	size int64
}

// NewTempFile creates an empty file under TMPDIR. Remove must be called.
func NewTempFile() (*TempFile, error) {
	file, err := os.CreateTemp("", "ttlarchive-")
	if err != nil {
		return nil, err
	}
	// The file holds items, and without a name it cannot outlive a crash.
	// Windows refuses to remove an open file, so Remove tries again.
	_ = os.Remove(file.Name())
	return &TempFile{file: file}, nil
}

// pieceBytes are written at a time. Linux caches a write in pages of its size: much larger ones are slow to find,
// and odd ones take many.
const pieceBytes = 64 << 10

func (f *TempFile) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = f.file.Write(p[written:min(len(p), written+pieceBytes-int(f.size%pieceBytes))])
		written += n
		f.size += int64(n)
	}
	return written, err
}

// ReadAt implements io.ReaderAt.
func (f *TempFile) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Size is the number of bytes written.
func (f *TempFile) Size() int64 { return f.size }

// Remove frees the file's space. It may be called more than once.
func (f *TempFile) Remove() {
	_ = f.file.Close() // nothing in it is wanted any more
	_ = os.Remove(f.file.Name())
}

// WriteAt overwrites bytes that Write has added.
func (f *TempFile) WriteAt(p []byte, offset int64) (int, error) { return f.file.WriteAt(p, offset) }
