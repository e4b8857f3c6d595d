// Package rowsort sorts and merges any number of rows in bounded memory. Rows
// that do not fit are written to a temporary file, in sorted runs.
package rowsort

import (
	"fmt"
	"io"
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
