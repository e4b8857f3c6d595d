package sink

import (
	"slices"
	"sync"

	"ttlarchive/internal/format"
)

// hugeEntryBytes is more than the JSON of any item that DynamoDB can hold.
const hugeEntryBytes = 4 << 20

// maxCells ends a batch early if its rows have very many typed columns. It allows 10,000 rows with 20 each.
const maxCells = 200_000

// maxReusedCells is as many cells as 10,000 rows with ten typed columns have, or some 6 MB.
const maxReusedCells = 100_000

// rowsAtOnce are allocated together. One growing slice would copy its rows again and again.
const rowsAtOnce = 64

// batch is the rows and bad records that are written together.
type batch struct {
	rows         []*format.Row
	spare        []*format.Row // empty, but with their space for cells
	quarantine   map[format.Day][]format.Quarantined
	arena        format.Arena
	size         int
	cells        int // and cast errors
	hasHugeEntry bool
}

// batches are used again, so that a warm function allocates almost nothing.
var batches = sync.Pool{New: func() any { return &batch{quarantine: map[format.Day][]format.Quarantined{}} }}

func newBatch() *batch {
	b, _ := batches.Get().(*batch)
	return b
}

// release empties the batch and returns it to the pool.
func (b *batch) release() {
	for _, row := range slices.Backward(b.rows) {
		// Only the space for cells is used again. What a row points to must be free to go.
		clear(row.Cells)
		*row = format.Row{Cells: row.Cells}
		b.spare = append(b.spare, row)
	}
	if b.cells > maxReusedCells {
		// Such a batch is rare, and the next one may need the memory for something else.
		b.rows = nil
		b.spare = nil
		b.arena = format.Arena{}
	}
	clear(b.quarantine)
	b.arena.Reset()
	b.rows = b.rows[:0]
	b.size = 0
	b.cells = 0
	b.hasHugeEntry = false
	batches.Put(b)
}

func (b *batch) addRow(row *format.Row, size int) {
	kept := b.takeSpareRow()
	b.rows = append(b.rows, kept)
	cells := kept.Cells[:0]
	cells = append(cells, row.Cells...)
	*kept = *row
	kept.Cells = cells
	b.arena.KeepRow(kept)
	b.count(size)
	b.cells += len(kept.Cells) + len(kept.CastErrors)
}

func (b *batch) takeSpareRow() *format.Row {
	if len(b.spare) == 0 {
		rows := make([]format.Row, rowsAtOnce)
		for i := range slices.Backward(rows) {
			b.spare = append(b.spare, &rows[i])
		}
	}
	row := b.spare[len(b.spare)-1]
	b.spare = b.spare[:len(b.spare)-1]
	return row
}

func (b *batch) addQuarantined(day format.Day, entry format.Quarantined) {
	const entryOverheadBytes = 128
	entry.Record = b.arena.Keep(entry.Record)
	entry.EventID = b.arena.Keep(entry.EventID)
	b.quarantine[day] = append(b.quarantine[day], entry)
	b.count(len(entry.Record) + len(entry.Cause) + entryOverheadBytes)
}

func (b *batch) count(entryBytes int) {
	b.size += entryBytes
	if entryBytes > hugeEntryBytes {
		b.hasHugeEntry = true
	}
}

func (b *batch) isFull() bool { return b.size >= batchBytes || b.cells > maxCells }

// file is what the rows of one object share. A real table has one set of keys,
// so its rows differ only by day.
type file struct {
	day  format.Day
	keys format.Keys
}

// files groups the rows by the object that they belong in.
func (b *batch) files() map[file][]*format.Row {
	files := map[file][]*format.Row{}
	for i := 0; i < len(b.rows); {
		layout := b.rows[i].Layout
		f := file{day: b.rows[i].Day(), keys: layout.Keys}
		rows := files[f]
		// Neighbors mostly share a file, which saves a lookup for each.
		for ; i < len(b.rows) && b.rows[i].Layout == layout && b.rows[i].Day() == f.day; i++ {
			rows = append(rows, b.rows[i])
		}
		files[f] = rows
	}
	return files
}
