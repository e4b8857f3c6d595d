package sink

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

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
	content, err := store.NewTempFile()
	if err != nil {
		return 0, fmt.Errorf("a file is too large to build in memory, and TMPDIR cannot be written: %w", err)
	}
	defer content.Remove()

	key, err := encode(content, day, rows)
	if err != nil {
		return 0, err
	}
	return content.Size(), to.Create(ctx, key, content)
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
