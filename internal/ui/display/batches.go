package display

import (
	"cmp"
	"io"
	"runtime"

	"ttlarchive/internal/format"
)

const (
	// batchBytes of rows, as Row.Size counts them, make lines that fit a core's cache.
	batchBytes = 256 << 10
	// maxBatches is more than one stream can take the lines of.
	maxBatches = 16
)

// Writer prints rows in one format. Its methods must not be called concurrently.
type Writer interface {
	// Write keeps the row, which must not change. The error may be that of an earlier row.
	Write(row *format.Row) error
	// Flush has the rows so far shown soon, as the next may be long in coming.
	Flush() error
	// Close ends the output, and waits for it. It does not close the stream below.
	Close() error
}

// An encoder appends a row's line, without the line feed. It serves one goroutine at a time.
type encoder func(dst []byte, row *format.Row) ([]byte, error)

// batchWriter encodes batches of rows on all cores, and prints them in order.
// Nothing is printed after the first row that fails.
type batchWriter struct {
	out        io.Writer
	newEncoder func() encoder

	filling *batch
	sent    []*batch     // the oldest first
	printed <-chan error // yields the first error so far, once the last batch that was sent is done with
	err     error
}

type batch struct {
	encode encoder
	rows   []*format.Row
	size   int
	lines  []byte
	done   chan error // like batchWriter.printed, for the one who would fill the batch again
}

// newBatchWriter prints header, which may be empty, and then a line for each row.
func newBatchWriter(out io.Writer, header []byte, newEncoder func() encoder) *batchWriter {
	printed := make(chan error, 1)
	printed <- nil
	first := &batch{encode: newEncoder(), lines: header}
	return &batchWriter{out: out, newEncoder: newEncoder, filling: first, printed: printed}
}

func (w *batchWriter) Write(row *format.Row) error {
	b := w.filling
	b.rows = append(b.rows, row)
	b.size += row.Size()
	if b.size < batchBytes {
		return w.err
	}
	return w.Flush()
}

func (w *batchWriter) Flush() error {
	b := w.filling
	if len(b.rows) == 0 && len(b.lines) == 0 {
		return w.err
	}
	before, printed := w.printed, make(chan error, 1)
	w.printed = printed
	b.done = make(chan error, 1)
	go func() {
		err := b.print(w.out, before)
		printed <- err
		b.done <- err
	}()
	w.sent = append(w.sent, b)
	if len(w.sent) < min(2*runtime.GOMAXPROCS(0), maxBatches) {
		w.filling = &batch{encode: w.newEncoder()}
		return w.err
	}
	w.filling = w.awaitOldest()
	return w.err
}

func (w *batchWriter) awaitOldest() *batch {
	oldest := w.sent[0]
	w.sent = w.sent[1:]
	w.err = <-oldest.done
	return oldest
}

func (w *batchWriter) Close() error {
	_ = w.Flush() // each batch passes the first error on to the next
	for len(w.sent) > 0 {
		w.awaitOldest()
	}
	return w.err
}

// print encodes the rows, writes their lines once the batch before has written its own, and empties the batch.
func (b *batch) print(out io.Writer, before <-chan error) error {
	lines, encodeErr := b.appendLines(b.lines)
	clear(b.rows)
	b.rows = b.rows[:0]
	b.lines = lines[:0]
	b.size = 0
	if err := <-before; err != nil {
		return err
	}
	_, err := out.Write(lines)
	return cmp.Or(err, encodeErr)
}

func (b *batch) appendLines(lines []byte) ([]byte, error) {
	for _, row := range b.rows {
		withRow, err := b.encode(lines, row)
		if err != nil {
			return lines, err
		}
		lines = withRow
		lines = append(lines, '\n')
	}
	return lines, nil
}
