package rowsort

import (
	"bytes"
	"slices"
	"sync/atomic"

	"ttlarchive/internal/format"
)

// maxPassedBytes of slabs wait for their release. That is more than a file's writer holds, so only
// a caller that keeps one row for long leaves slabs to the collector.
const maxPassedBytes = 40 << 20

// slab is some sorted rows that were unpacked together.
type slab struct {
	rows    []format.Row
	records []byte // that the rows point into, if they were read from the disk
	lastKey []byte
}

func (s *slab) size() int { return cap(s.records) + cap(s.rows)*emptyRowBytes }

var emptyRowBytes = new(format.Row).Size()

// slabPool uses a slab again once all its rows are released. One goroutine reads all its cursors.
type slabPool struct {
	order Order
	// keptFrom is the least key of the rows that are still in use. It is nil until some are released.
	keptFrom    atomic.Pointer[[]byte]
	passed      []*slab // whose rows have all been yielded, oldest first
	passedBytes int
}

// cursor yields the rows of one slab after another, until fill leaves one empty.
func (p *slabPool) cursor(fill func(*slab) error) Cursor {
	current := new(slab)
	next := 0
	return func() (*format.Row, error) {
		if next == len(current.rows) {
			current = p.exchange(current)
			next = 0
			if err := fill(current); err != nil || len(current.rows) == 0 {
				return nil, err
			}
			current.lastKey = p.order.AppendKey(current.lastKey[:0], &current.rows[len(current.rows)-1])
		}
		next++
		return &current.rows[next-1], nil
	}
}

// exchange takes a slab whose rows may still be in use, and returns an empty one.
func (p *slabPool) exchange(passed *slab) *slab {
	keptFrom := p.keptFrom.Load()
	if keptFrom == nil {
		return new(slab)
	}
	p.passed = append(p.passed, passed)
	p.passedBytes += passed.size()
	for p.passedBytes > maxPassedBytes {
		p.takeOldest()
	}
	if len(p.passed) == 0 || bytes.Compare(p.passed[0].lastKey, *keptFrom) >= 0 {
		return new(slab)
	}
	free := p.takeOldest()
	free.rows = free.rows[:0]
	return free
}

func (p *slabPool) takeOldest() *slab {
	oldest := p.passed[0]
	p.passed[0] = nil
	p.passed = p.passed[1:]
	p.passedBytes -= oldest.size()
	return oldest
}

// resized returns so many elements, in the memory of s if they fit. What they hold is left over.
func resized[T byte | format.Row](s []T, length int) []T {
	return slices.Grow(s[:0], length)[:length]
}
