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
