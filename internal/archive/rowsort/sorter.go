// Package rowsort sorts and merges any number of rows in bounded memory. Rows wait packed into
// bytes, which cost the collector nothing. Those that do not fit go to a temporary file, in sorted runs.
package rowsort

import (
	"fmt"
	"sync"

	"ttlarchive/internal/format"
)

// maxHeld is how many sorted batches stay as they are. Each is one more cursor to merge.
const maxHeld = 32

// Sorter collects rows, and returns them in sorted runs. Close must be called.
//
// The rows come back without their cells. They are the caller's until it releases them, but each shares its
// memory with its neighbours: to keep a few of many, clone them.
type Sorter struct {
	order  Order
	memory int
	slabs  slabPool

	mu        sync.Mutex
	layouts   layoutTable
	filling   *buffer
	held      [][]*format.Row
	heldBytes int

	// The rest belongs to the spill that is under way, if there is one.
	spilling sync.WaitGroup
	spare    *buffer
	spill    spillFile
	err      error
}

// New returns a Sorter that holds up to memory bytes of rows. As much again may
// be on its way to the disk.
func New(order Order, memory int) *Sorter {
	return &Sorter{
		order:   order,
		memory:  memory,
		slabs:   slabPool{order: order},
		filling: new(buffer),
		spare:   new(buffer),
	}
}

// Add copies rows, from any goroutine. The caller may use their memory again.
func (s *Sorter) Add(rows []*format.Row) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, row := range rows {
		s.filling.add(row, s.layouts.indexOf(row.Layout), s.order)
	}
	if s.filling.size+s.heldBytes < s.memory {
		return nil
	}
	s.spilling.Wait()
	if s.err != nil {
		return s.err
	}
	s.filling, s.spare = s.spare, s.filling
	layouts := s.layouts.all
	s.spilling.Go(func() {
		if err := s.spill.write(s.spare.sorted(s.order, layouts)); err != nil {
			s.err = fmt.Errorf("sort rows in a temporary file (TMPDIR can name a place with more space): %w", err)
		}
		s.spare.reset()
	})
	return nil
}

// AddSorted is Add for rows that are in order, and that the Sorter may keep. So a few small files are merged
// without a copy.
func (s *Sorter) AddSorted(rows []*format.Row) error {
	if len(rows) == 0 || s.hold(rows) {
		return nil
	}
	return s.Add(rows)
}

func (s *Sorter) hold(rows []*format.Row) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held) == maxHeld || s.filling.size > 0 {
		return false
	}
	size := s.heldBytes
	for _, row := range rows {
		size += row.Size()
	}
	if size > s.memory/2 {
		return false
	}
	s.held = append(s.held, rows)
	s.heldBytes = size
	return true
}

// Cursors ends the adding, and returns the sorted runs for Merge.
func (s *Sorter) Cursors() []Cursor {
	cursors := []Cursor{s.filling.cursor(&s.slabs, s.order, s.layouts.all)}
	for _, rows := range s.held {
		cursors = append(cursors, sliceCursor(rows))
	}
	s.spilling.Wait()
	s.filling = nil
	s.spare = nil
	s.held = nil
	if s.err != nil {
		return []Cursor{func() (*format.Row, error) { return nil, s.err }}
	}
	return append(cursors, s.spill.cursors(&s.slabs, s.layouts.all)...)
}

// Saved returns how much smaller the temporary file is than the rows in it.
func (s *Sorter) Saved() int64 { return s.spill.saved.Load() }

// ReleaseBefore lets the Sorter use the memory of all lesser rows again, which must not be looked at any more.
// It may be called while another goroutine reads the cursors.
func (s *Sorter) ReleaseBefore(row *format.Row) {
	s.slabs.keptFrom.Store(new(s.order.AppendKey(nil, row)))
}

// Close frees the memory and the temporary file.
func (s *Sorter) Close() {
	s.spilling.Wait()
	s.spill.remove()
	s.slabs.passed = nil
	s.filling = nil
	s.spare = nil
	s.held = nil
}

// Queue holds any number of rows in bounded memory, and returns them as they came. Close must be called.
type Queue struct{ sorter *Sorter }

// NewQueue is like New.
func NewQueue(memory int) Queue {
	return Queue{New(Order{AppendKey: func(dst []byte, _ *format.Row) []byte { return dst }}, memory)}
}

// Add copies rows, from one goroutine. The caller may use their memory again.
func (q Queue) Add(rows []*format.Row) error {
	s := q.sorter
	err := s.Add(rows)
	if len(rows) > 0 && s.filling.size == 0 {
		// It has spilled. A queue gains nothing from long runs, and short ones stay in the processor's cache.
		s.memory = min(s.memory, chunkBytes)
	}
	return err
}

// Each ends the adding, and calls use for each row.
func (q Queue) Each(use func(*format.Row) error) error {
	runs := q.sorter.Cursors()
	for _, run := range append(runs[1:], runs[0]) { // the rows in memory came last
		if err := Merge([]Cursor{run}, nil, use); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the memory and the temporary file.
func (q Queue) Close() { q.sorter.Close() }

// A Cursor returns sorted rows one by one, and then nil.
type Cursor func() (*format.Row, error)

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

// Merge calls use for the rows of all cursors, in order.
func Merge(cursors []Cursor, compare func(a, b *format.Row) int, use func(*format.Row) error) error {
	t := tournament{compare: compare}
	var live []Cursor
	for _, next := range cursors {
		row, err := next()
		if err != nil {
			return err
		}
		if row != nil {
			t.heads = append(t.heads, row)
			live = append(live, next)
		}
	}
	if len(live) == 0 {
		return nil
	}
	t.losers = make([]int, len(live))
	for winner := t.play(1); t.heads[winner] != nil; winner = t.replay(winner) {
		err := use(t.heads[winner])
		if err == nil {
			t.heads[winner], err = live[winner]()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tournament is a loser tree, which finds the least of n rows anew in log n comparisons.
// Node i has the children 2i and 2i+1, and the nodes from n on are the cursors.
type tournament struct {
	compare func(a, b *format.Row) int
	heads   []*format.Row // the next row of each cursor, or nil at its end
	losers  []int         // the cursor that lost at each node
}

// play returns the cursor that wins below a node.
func (t *tournament) play(node int) int {
	if node >= len(t.heads) {
		return node - len(t.heads)
	}
	t.losers[node] = t.play(2 * node)
	return t.match(node, t.play(2*node+1))
}

// replay returns the winner, once the last winner has a new head.
func (t *tournament) replay(winner int) int {
	for node := (winner + len(t.heads)) / 2; node > 0; node /= 2 {
		winner = t.match(node, winner)
	}
	return winner
}

// match plays a cursor against the one that waits at a node, and leaves the loser there.
func (t *tournament) match(node, challenger int) (winner int) {
	waiting := t.losers[node]
	a := t.heads[waiting]
	b := t.heads[challenger]
	if a == nil || b != nil && t.compare(b, a) <= 0 {
		return challenger
	}
	t.losers[node] = challenger
	return waiting
}
