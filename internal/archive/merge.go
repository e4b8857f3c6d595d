package archive

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/format"
)

const (
	// maxStreams is how many large files are merged as they are read. Each
	// holds two row groups in memory; any more go through the sorter.
	maxStreams = 4
	// batchBytes of merged rows are handed over at a time.
	batchBytes = 1 << 20
)

// mergeLimits bound one merge.
type mergeLimits struct {
	memory int
	// A merge may leave files out, if one of these is set: those that would take
	// the sorter past spillBytes, and those that it could not write out
	// before the deadline. It always takes at least two.
	spillBytes int64
	deadline   time.Time
}

// merge is the rows of many files in the order of identity, each once.
type merge struct {
	problemLog // the files whose rows may not all have been read

	limits    mergeLimits
	sorter    *rowsort.Sorter
	ctx       context.Context // of the producers
	cancel    context.CancelCauseFunc
	producers sync.WaitGroup

	// fewFiles may stay in the sorter as they are decoded. The rows of more are copied into it.
	fewFiles bool
	copying  *semaphore.Weighted // in files

	admitting   sync.Mutex
	taken       []File
	cursors     []rowsort.Cursor
	takenBytes  int64         // uncompressed
	sorterBytes int64         // the part of takenBytes that is not streamed
	latency     time.Duration // the longest that a file took to open
}

// newMerge returns a merge of no files yet. Its close must be called.
func newMerge(ctx context.Context, limits mergeLimits) *merge {
	m := &merge{limits: limits, sorter: rowsort.New(rowsort.ByIdentity, limits.memory)}
	m.copying = semaphore.NewWeighted(maxDecoders)
	m.ctx, m.cancel = context.WithCancelCause(ctx)
	return m
}

// open opens the files, and reads those that are not streamed. A damaged file is
// noted and passed over.
func (m *merge) open(a *Archive, files []File, o *ReadOptions) error {
	m.fewFiles = len(files) <= maxStreams
	files = slices.Clone(files)
	// The largest come first, to be streamed. Small ones keep their order, so that a merge takes neighbours.
	slices.SortStableFunc(files, func(a, b File) int {
		return cmp.Compare(max(b.Size, wholeBytes), max(a.Size, wholeBytes))
	})
	var loads errgroup.Group
	loads.SetLimit(requestsInFlight)
	for i, file := range files {
		loads.Go(func() error {
			if m.ctx.Err() != nil || i >= 2 && m.outOfTime() {
				return nil
			}
			err := m.skipDamaged(file, a.withFile(m.ctx, file, o, m.add))
			if err != nil {
				m.cancel(err)
			}
			return nil
		})
	}
	_ = loads.Wait() // the first error is the context's cause
	return context.Cause(m.ctx)
}

// outOfTime reports whether the time that is left is needed to finish with the
// files taken so far: to write their rows, and for a few requests in a row.
func (m *merge) outOfTime() bool {
	const slowBytesPerSecond = 10 << 20
	const requestsToFinish = 4
	m.admitting.Lock()
	defer m.admitting.Unlock()
	writing := time.Duration(float64(m.takenBytes) / slowBytesPerSecond * float64(time.Second))
	return !m.limits.deadline.IsZero() && time.Until(m.limits.deadline) < writing+requestsToFinish*m.latency
}

// add streams a file, sorts its rows, or leaves it out.
func (m *merge) add(f *openFile) error {
	// While the sorter is busy, files that have been fetched wait as they are, and not ten times as large.
	if f.whole && !m.fewFiles {
		if err := m.copying.Acquire(m.ctx, 1); err != nil {
			return err
		}
		defer m.copying.Release(1)
	}
	size := f.content.UncompressedBytes()
	bounded := m.limits.spillBytes > 0
	large := f.Size > wholeBytes || bounded && size > m.limits.spillBytes/2

	m.admitting.Lock()
	streamed := large && !f.options.partial() && len(m.cursors) < maxStreams
	taken := streamed || !bounded || m.sorterBytes+size-m.sorter.Saved() <= m.limits.spillBytes
	m.latency = max(m.latency, f.openTime)
	if taken {
		m.taken = append(m.taken, f.File)
		m.takenBytes += size
	}
	if streamed {
		m.cursors = append(m.cursors, m.readAhead(func(send func([]*format.Row) error) error {
			return m.skipDamaged(f.File, f.read(m.ctx, send))
		}))
	} else if taken {
		m.sorterBytes += size
	}
	m.admitting.Unlock()

	if streamed || !taken {
		return nil
	}
	if m.fewFiles {
		return f.read(m.ctx, m.sorter.AddSorted)
	}
	return f.lend(m.ctx, m.sorter.Add)
}

// readAhead returns a cursor on what produce sends from a goroutine of its own,
// which stays one batch ahead.
func (m *merge) readAhead(produce func(send func([]*format.Row) error) error) rowsort.Cursor {
	var err error
	batches := make(chan []*format.Row)
	m.producers.Go(func() {
		defer close(batches)
		err = produce(func(rows []*format.Row) error {
			select {
			case batches <- rows:
				return nil
			case <-m.ctx.Done():
				return m.ctx.Err()
			}
		})
	})
	var rows []*format.Row
	return func() (*format.Row, error) {
		for len(rows) == 0 {
			batch, open := <-batches
			if !open {
				return nil, err
			}
			rows = batch
		}
		row := rows[0]
		rows = rows[1:]
		return row, nil
	}
}

// each calls use for the winning copy of every row, and lost, if it is not
// nil, for every other copy.
func (m *merge) each(use func(*format.Row) error, lost func(winner, loser *format.Row)) error {
	next := m.readAhead(m.sendSorted)
	var winner *format.Row
	for {
		row, err := next()
		switch {
		case row == nil:
			return err
		case winner == nil || format.Compare(winner, row) != 0:
			winner = row
			if err := use(row); err != nil {
				return err
			}
		case lost != nil:
			lost(winner, row)
		}
	}
}

// eachDeletion calls use with all the copies of each deletion, the winner first. The slice is used again.
func (m *merge) eachDeletion(use func(copies []*format.Row) error) error {
	var copies []*format.Row
	flush := func() error {
		if len(copies) == 0 {
			return nil
		}
		return use(copies)
	}
	err := m.each(func(winner *format.Row) error {
		err := flush()
		copies = append(copies[:0], winner)
		return err
	}, func(_, loser *format.Row) { copies = append(copies, loser) })
	if err != nil {
		return err
	}
	return flush()
}

func (m *merge) sendSorted(send func([]*format.Row) error) error {
	var batch []*format.Row
	size := 0
	cursors := slices.Concat(m.cursors, m.sorter.Cursors())
	err := rowsort.Merge(cursors, format.CompareCopies, func(row *format.Row) error {
		batch = append(batch, row)
		size += row.Size()
		if size < batchBytes {
			return nil
		}
		full := batch
		batch = make([]*format.Row, 0, len(full))
		size = 0
		return send(full)
	})
	return cmp.Or(send(batch), err)
}

// close stops all reading. It may be called more than once.
func (m *merge) close() {
	m.cancel(nil)
	m.producers.Wait()
	m.sorter.Close()
	m.cursors = nil
}

// mergeSlots is how many small merges run at a time. A large one takes all the slots.
const mergeSlots = 16

// reserveMerge waits until there is memory and temporary space to merge files,
// and returns the merge's share of them. Release may be called more than once.
func (a *Archive) reserveMerge(ctx context.Context, files []File) (_ mergeLimits, release func(), _ error) {
	const usualCompression = 10
	slots := min(1+SizeOf(files)*usualCompression*mergeSlots/int64(a.Limits.SortBytes), mergeSlots)
	if err := a.merging.Acquire(ctx, slots); err != nil {
		return mergeLimits{}, nil, err
	}
	limits := mergeLimits{
		memory:     a.Limits.SortBytes * int(slots) / mergeSlots,
		spillBytes: a.Limits.SpillBytes * slots / mergeSlots,
	}
	return limits, sync.OnceFunc(func() { a.merging.Release(slots) }), nil
}
