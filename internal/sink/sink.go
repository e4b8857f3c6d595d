// Package sink turns rows into day-partitioned objects, and keeps the records
// that could not become rows in quarantine.
//
// Nothing is durable until Close returns nil. The same rows in the same order
// give the same objects, so doing a sink's work again is harmless.
package sink

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	// batchBytes bounds memory. It is more than an ordinary Lambda event needs,
	// so such an event gives one file for each day.
	batchBytes = 20 << 20
	// batchesInFlight are encoded and stored while the next one fills.
	batchesInFlight = 2
	// objectsInFlight hides the store's latency when a batch spans many days.
	objectsInFlight = 8
)

// Mode says what a sink does when a batch is full. It has no effect on the objects.
type Mode int

// The modes.
const (
	// Background writes the batch while the next one fills, which is faster.
	Background Mode = iota
	// Foreground writes the batch before it takes another row, so only one batch is in memory.
	Foreground
)

// Totals counts the data files that were stored, or found already there.
type Totals struct{ Files, Bytes int64 }

// Sink collects rows from one goroutine, and writes them in batches.
type Sink struct {
	store   store.Store
	mode    Mode
	prepare Prepare
	ctx     context.Context // ends at the first failed write
	writes  *errgroup.Group
	batch   *batch
	files   atomic.Int64
	bytes   atomic.Int64
}

// Prepare is called before each batch is written, with the days of its rows.
type Prepare func(ctx context.Context, days []format.Day) error

// New returns a sink whose writes last no longer than ctx. Prepare may be nil.
func New(ctx context.Context, to store.Store, mode Mode, prepare Prepare) *Sink {
	s := &Sink{store: to, mode: mode, prepare: prepare, batch: newBatch()}
	s.writes, s.ctx = errgroup.WithContext(ctx)
	s.writes.SetLimit(batchesInFlight)
	return s
}

// Add keeps a copy of a row whose cells are derived.
func (s *Sink) Add(row *format.Row) error {
	size := row.Size()
	if size > hugeEntryBytes && s.batch.size > 0 {
		// The rows so far are written first, so that they are not in memory while this one is encoded.
		if err := s.writeBatch(); err != nil {
			return err
		}
	}
	s.batch.addRow(row, size)
	return s.writeIfFull()
}

// Quarantine keeps a copy of a record that could not become a row.
func (s *Sink) Quarantine(day format.Day, entry format.Quarantined) error {
	s.batch.addQuarantined(day, entry)
	return s.writeIfFull()
}

// Close writes what is left, and waits for every write.
func (s *Sink) Close() (Totals, error) {
	s.startWrite(s.batch)
	err := s.writes.Wait()
	return Totals{Files: s.files.Load(), Bytes: s.bytes.Load()}, err
}

func (s *Sink) writeIfFull() error {
	if !s.batch.isFull() {
		return nil
	}
	return s.writeBatch()
}

// writeBatch writes the current batch, and starts the next.
func (s *Sink) writeBatch() error {
	// Encoding takes several copies of a huge row, which leaves no memory for further batches.
	wait := s.mode == Foreground || s.batch.hasHugeEntry
	result := s.startWrite(s.batch)
	var err error
	if wait {
		err = <-result
	}
	s.batch = newBatch()
	return cmp.Or(context.Cause(s.ctx), err)
}

// startWrite writes a batch in another goroutine. The result goes to the channel, and to Close as well.
func (s *Sink) startWrite(b *batch) <-chan error {
	files := b.files()
	var err error
	if s.prepare != nil && b.size > 0 {
		var days []format.Day
		for file := range files {
			days = append(days, file.day)
		}
		err = s.prepare(s.ctx, days)
	}
	result := make(chan error, 1)
	s.writes.Go(func() error {
		if err == nil {
			err = s.writeObjects(files, b.quarantine)
		}
		b.release()
		result <- err
		return err
	})
	return result
}

func (s *Sink) writeObjects(files map[file][]*format.Row, quarantine map[format.Day][]format.Quarantined) error {
	objects, ctx := errgroup.WithContext(s.ctx)
	objects.SetLimit(objectsInFlight)
	for file, rows := range files {
		objects.Go(func() error {
			size, err := putFile(ctx, s.store, file.day, rows)
			if err == nil {
				s.files.Add(1)
				s.bytes.Add(size)
			}
			return err
		})
	}
	for day, entries := range quarantine {
		objects.Go(func() error { return PutQuarantine(ctx, s.store, day, entries) })
	}
	return objects.Wait()
}

// PutQuarantine stores records as one quarantine object.
func PutQuarantine(ctx context.Context, to store.Store, day format.Day, entries []format.Quarantined) error {
	content := format.EncodeQuarantine(entries)
	return to.Create(ctx, format.QuarantineKey(day, content), bytes.NewReader(content))
}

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

// maxCellBytesInMemory is the size of a file's typed columns above which it may be built on disk.
const maxCellBytesInMemory = 4 << 20

// buffers are used again, so that a warm function allocates almost nothing.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// encoders has one slot for each thread. Encoding more files at once would be no faster, and each takes megabytes.
var encoders = sync.OnceValue(func() chan struct{} { return make(chan struct{}, runtime.GOMAXPROCS(0)) })

// putFile stores rows as one data file, and returns its size.
func putFile(ctx context.Context, to store.Store, day format.Day, rows []*format.Row) (int64, error) {
	var itemBytes, cellBytes, largestItem int
	for _, row := range rows {
		itemBytes += len(row.Item)
		cellBytes += row.CellBytes()
		largestItem = max(largestItem, len(row.Item))
	}
	// Columns that repeat a large attribute can make a file a hundred times the size of its items.
	if cellBytes > max(maxCellBytesInMemory, itemBytes) || largestItem > hugeEntryBytes {
		return putFromDisk(ctx, to, day, rows)
	}

	content, _ := buffers.Get().(*bytes.Buffer)
	content.Reset()
	if enough := (itemBytes + cellBytes) * 4 / 5; content.Cap() < enough {
		// Few files need this much. What is not written costs nothing, though it would with Grow, which clears it.
		content = bytes.NewBuffer(make([]byte, 0, enough+enough/8))
	}
	key, err := encode(content, day, rows)
	if err != nil {
		return 0, err
	}
	if err := to.Create(ctx, key, bytes.NewReader(content.Bytes())); err != nil {
		return 0, err // and the buffer is not reused: an abandoned request may still be reading it
	}
	size := int64(content.Len())
	if cellBytes <= maxCellBytesInMemory { // a larger buffer would be in the way of the next batch
		buffers.Put(content)
	}
	return size, nil
}

// putFromDisk is putFile by way of a temporary file.
func putFromDisk(ctx context.Context, to store.Store, day format.Day, rows []*format.Row) (int64, error) {
	content, err := os.CreateTemp("", "ttlarchive-file-*")
	if err != nil {
		return 0, fmt.Errorf("a file is too large to build in memory, and TMPDIR cannot be written: %w", err)
	}
	// Without a name, the file vanishes even if the process is killed. Windows removes only a closed file.
	unlinked := os.Remove(content.Name()) == nil
	defer func() {
		_ = content.Close()
		if !unlinked {
			_ = os.Remove(content.Name())
		}
	}()
	key, err := encode(content, day, rows)
	if err != nil {
		return 0, err
	}
	size, err := content.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	return size, to.Create(ctx, key, io.NewSectionReader(content, 0, size))
}

// encode sorts the rows, writes them as one file, and returns its key.
func encode(to io.Writer, day format.Day, rows []*format.Row) (string, error) {
	encoders() <- struct{}{}
	defer func() { <-encoders() }()
	writer, err := format.NewWriter(to, rows[0].Layout)
	if err != nil {
		return "", err
	}
	for _, row := range format.SortUnique(rows) {
		if err := writer.Add(row); err != nil {
			return "", err
		}
	}
	hash, err := writer.Close()
	return format.DataName{Day: day, Hash: hash}.Key(), err
}
