// Package rowsort sorts and merges any number of rows in bounded memory. Rows
// that do not fit are written to a temporary file, in sorted runs.
package rowsort

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"ttlarchive/internal/format"
)

// Sorter collects rows, and returns them in sorted runs. Close must be called.
type Sorter struct {
	sort   func([]*format.Row)
	memory int

	mu   sync.Mutex
	rows []*format.Row
	size int

	spilling sync.Mutex
	spill    *spillFile
	runs     []*io.SectionReader
}

// New returns a Sorter that holds up to memory bytes of rows. As much again may
// be on its way to the disk.
func New(sort func([]*format.Row), memory int) *Sorter {
	return &Sorter{sort: sort, memory: memory}
}

// Add takes rows, from any goroutine.
func (s *Sorter) Add(rows []*format.Row) error {
	s.mu.Lock()
	s.rows = append(s.rows, rows...)
	for _, row := range rows {
		s.size += row.Size()
	}
	if s.size < s.memory {
		s.mu.Unlock()
		return nil
	}
	run := s.rows
	s.rows = nil
	s.size = 0
	s.spilling.Lock() // before unlocking, so that at most two runs are in memory
	s.mu.Unlock()
	defer s.spilling.Unlock()
	if err := s.spillRun(run); err != nil {
		return fmt.Errorf("sort rows in a temporary file (TMPDIR can name a place with more space): %w", err)
	}
	return nil
}

func (s *Sorter) spillRun(run []*format.Row) (err error) {
	if s.spill == nil {
		s.spill, err = newSpillFile()
		if err != nil {
			return err
		}
	}
	s.sort(run)
	section, err := s.spill.write(run)
	if err != nil {
		return err
	}
	s.runs = append(s.runs, section)
	return nil
}

// Cursors ends the adding, and returns the sorted runs for Merge.
func (s *Sorter) Cursors() []Cursor {
	s.sort(s.rows)
	cursors := []Cursor{sliceCursor(s.rows)}
	s.rows = nil
	for _, run := range s.runs {
		cursors = append(cursors, s.spill.cursor(run))
	}
	return cursors
}

func sliceCursor(rows []*format.Row) Cursor {
	return func() (*format.Row, error) {
		if len(rows) == 0 {
			return nil, nil
		}
		row := rows[0]
		rows[0] = nil // lets the collector have the row once the caller is done with it
		rows = rows[1:]
		return row, nil
	}
}

// Close frees the memory and the temporary file.
func (s *Sorter) Close() {
	if s.spill != nil {
		s.spill.Remove()
	}
	s.rows = nil
}

// A Cursor returns sorted rows one by one, and then nil.
type Cursor func() (*format.Row, error)

type head struct {
	row  *format.Row
	next Cursor
}

// Merge calls use for the rows of all cursors, in order.
func Merge(cursors []Cursor, compare func(a, b *format.Row) int, use func(*format.Row) error) error {
	// The cursors stay sorted by their next row, the least last. They are few,
	// so moving one into place costs less than a heap would.
	var heads []head
	descending := func(h head, row *format.Row) int { return compare(row, h.row) }
	advance := func(next Cursor) error {
		row, err := next()
		if row != nil {
			i, _ := slices.BinarySearchFunc(heads, row, descending)
			heads = slices.Insert(heads, i, head{row: row, next: next})
		}
		return err
	}
	for _, next := range cursors {
		if err := advance(next); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		least := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if err := use(least.row); err != nil {
			return err
		}
		if err := advance(least.next); err != nil {
			return err
		}
	}
	return nil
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

func (f *TempFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	f.size += int64(n)
	return n, err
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
