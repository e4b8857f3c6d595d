package rowsort

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// blockBytes of a run are read back at a time.
const blockBytes = 60 << 10

// plainBytes are written as they are, which is several times faster. What follows is compressed, to save space.
// A test lowers it.
var plainBytes int64 = 512 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// spillFile holds sorted runs of records. The zero spillFile is empty.
type spillFile struct {
	file       *store.TempFile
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
		f.file, err = store.NewTempFile()
		if err != nil {
			return err
		}
		f.out = bufio.NewWriterSize(f.file, store.TempPieceBytes)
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
