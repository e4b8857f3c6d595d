package format

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"io"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"
)

const (
	// groupBytes is the text in a row group, the unit that a lookup reads.
	groupBytes = 4 << 20
	// maxHeldBytes ends a row group early, since its rows are in memory until it is encoded.
	// Only rows with very many typed values take that much.
	maxHeldBytes = 8 * groupBytes
	// maxReusedBytes is more text than a row group of ordinary rows has.
	maxReusedBytes = groupBytes * 5 / 4
	// blockBytes of rows stay in the processor's cache while each of their built-in columns is copied out.
	blockBytes = 32 << 10
	// groupsInBackground are encoded at a time.
	groupsInBackground = 2
	// maxWaitingBytes is the memory for a row group's rows, while they wait to be encoded in the background.
	// Rows with many typed columns take more, and are encoded at once.
	maxWaitingBytes = 4 * groupBytes
)

// magic starts and ends a Parquet file.
const magic = "PAR1"

// Writer writes one data file. Rows must come in SortUnique's order, with
// their cells derived, and must not change while the writer holds them.
//
// It copies the built-in columns into pages as the rows come, while they are in the processor's cache.
// It encodes a row group's typed columns one after another, so its memory does not grow with their number.
// A chunkWriter makes each column's pages, statistics and indexes, and Writer puts them in their places.
type Writer struct {
	columns []*columnWriter
	out     output
	footer  meta.FileMetaData
	// background is set for a merged file, whose row groups are encoded while the next ones fill.
	// That has no effect on its bytes.
	background bool

	block     []*Row // not yet in a row group's pages
	blockText int

	filling  *rowGroup
	encoding []*rowGroup // oldest first
	written  []*rowGroup
}

// rowGroup is first its rows, and then the chunks that they became.
type rowGroup struct {
	builtins  *[len(builtins)]chunkWriter
	blocks    [][]*Row // are kept only for typed columns
	first     *Row     // of the blocks, until the group is written
	rows      int64
	text      int
	rowBytes  int // the size of the rows, which is more than they take in the file
	heldBytes int // the same, but what cells share counts once

	pages  *bytes.Buffer // where they wait, if they are encoded in the background
	done   chan error    // has room for the result of that
	chunks []chunk
}

// NewWriter starts a file of generation 0. It gets no field ids, since those come from archive.json, which the
// archiver cannot read. Nor does it get a bloom filter, which costs Lambda time. Compaction soon replaces the file.
func NewWriter(to io.Writer, layout *Layout) (*Writer, error) {
	return newWriter(to, layout, make([]FieldID, len(builtins)+len(layout.Columns)))
}

// NewFormat2Writer starts a merged file of format 2. Declared is every typed column that the
// archive has ever declared, in the order of archive.json, and must include those of layout.
func NewFormat2Writer(to io.Writer, layout *Layout, declared Columns) (*Writer, error) {
	ids, err := FieldIDs(layout.Columns, declared)
	if err != nil {
		return nil, err
	}
	w, err := newWriter(to, layout, ids)
	if err != nil {
		return nil, err
	}
	w.columns[builtinIndex("pk")].hasBloomFilter = true
	w.background = true
	return w, nil
}

func newWriter(to io.Writer, layout *Layout, ids []FieldID) (*Writer, error) {
	columns := layout.Columns.All()
	options, err := layout.footer()
	if err != nil {
		return nil, err
	}
	// The footer starts as that of a file without rows.
	options = append(options, parquetSchema(columns, ids), parquet.WriteBufferSize(0))
	empty := parquet.NewWriter(io.Discard, options...)
	if err := empty.Close(); err != nil {
		return nil, err
	}
	w := &Writer{out: output{to: to, hash: sha256.New()}, footer: *empty.File().Metadata(), filling: new(rowGroup)}
	for position, column := range columns {
		w.columns = append(w.columns, newColumnWriter(column, position))
	}
	_, err = io.WriteString(&w.out, magic)
	return w, err
}

// Add appends a row.
func (w *Writer) Add(row *Row) error {
	text := row.textSize()
	size := row.Size()
	w.block = append(w.block, row)
	w.blockText += text
	g := w.filling
	g.rows++
	g.text += text
	g.rowBytes += size
	g.heldBytes += size - row.sharedBytes()
	switch {
	case g.text >= groupBytes || g.heldBytes >= maxHeldBytes:
		return w.endGroup()
	case w.blockText >= blockBytes:
		return w.endBlock()
	}
	return nil
}

// Oldest returns the first row that the writer still holds, or nil if it holds none.
func (w *Writer) Oldest() *Row {
	switch {
	case len(w.encoding) > 0 && w.encoding[0].first != nil:
		return w.encoding[0].first
	case w.filling.first == nil && len(w.block) > 0:
		return w.block[0]
	}
	return w.filling.first
}

// chunkWriters are used again, so that a warm function allocates little.
var chunkWriters = sync.Pool{New: func() any { return new([len(builtins)]chunkWriter) }}

// endBlock copies the built-in columns out of the last rows.
func (w *Writer) endBlock() error {
	if len(w.block) == 0 {
		return nil
	}
	g := w.filling
	if g.builtins == nil {
		g.builtins, _ = chunkWriters.Get().(*[len(builtins)]chunkWriter)
		for i := range g.builtins {
			g.builtins[i].begin(w.columns[i])
		}
	}
	for i := range g.builtins {
		g.builtins[i].add(w.block)
		if w.background {
			continue
		}
		if err := g.builtins[i].compress(); err != nil {
			return err
		}
	}
	if len(w.columns) > len(builtins) {
		g.blocks = append(g.blocks, slices.Clone(w.block))
		g.first = g.blocks[0][0]
	}
	clear(w.block)
	w.block = w.block[:0]
	w.blockText = 0
	return nil
}

// encode writes the pages of each column in turn, and lets go of the rows.
func (g *rowGroup) encode(pages io.Writer, columns []*columnWriter) error {
	for i := range g.builtins {
		if err := g.finishChunk(pages, &g.builtins[i]); err != nil {
			return err
		}
	}
	typed := &g.builtins[0]
	for _, column := range columns[len(builtins):] {
		typed.begin(column)
		for _, block := range g.blocks {
			typed.add(block)
			if err := typed.compress(); err != nil {
				return err
			}
		}
		if err := g.finishChunk(pages, typed); err != nil {
			return err
		}
	}
	if g.text < maxReusedBytes { // the memory for a huge row would be in the way of the next batch
		chunkWriters.Put(g.builtins)
	}
	g.builtins = nil
	g.blocks = nil
	return nil
}

func (g *rowGroup) finishChunk(pages io.Writer, writer *chunkWriter) error {
	written, err := writer.finish(pages)
	g.chunks = append(g.chunks, written)
	return err
}

// HasReached reports whether the row groups that are complete take at least that many bytes.
func (w *Writer) HasReached(size int64) (bool, error) {
	size += int64(len(magic))
	most := w.out.size
	for _, group := range w.encoding {
		most += int64(group.rowBytes)
	}
	if most < size {
		return false, nil
	}
	err := w.commitGroups(0)
	return w.out.size >= size, err
}

// pageBuffers are used again by later row groups.
var pageBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (w *Writer) endGroup() error {
	group := w.filling
	if group.rows == 0 {
		return nil
	}
	if err := w.endBlock(); err != nil {
		return err
	}
	w.filling = new(rowGroup)
	if w.background && group.rowBytes < maxWaitingBytes {
		group.pages, _ = pageBuffers.Get().(*bytes.Buffer)
		group.done = make(chan error, 1)
		go func() { group.done <- group.encode(group.pages, w.columns) }()
		w.encoding = append(w.encoding, group)
		return w.commitGroups(groupsInBackground)
	}

	if err := w.commitGroups(0); err != nil {
		return err
	}
	start := w.out.size
	if err := group.encode(&w.out, w.columns); err != nil {
		return err
	}
	return w.record(group, start)
}

// commitGroups writes out the oldest row groups, until no more than left are being encoded.
func (w *Writer) commitGroups(left int) error {
	for len(w.encoding) > left {
		group := w.encoding[0]
		w.encoding = w.encoding[1:]
		if err := <-group.done; err != nil {
			return err
		}
		start := w.out.size
		if _, err := group.pages.WriteTo(&w.out); err != nil {
			return err
		}
		pageBuffers.Put(group.pages) // which WriteTo has emptied
		group.pages = nil
		if err := w.record(group, start); err != nil {
			return err
		}
	}
	return nil
}

// record notes that a row group's pages were written from start on, and writes its bloom filter after them.
func (w *Writer) record(group *rowGroup, start int64) error {
	if len(w.written) == parquet.MaxRowGroups {
		return parquet.ErrTooManyRowGroups
	}
	for i := range group.chunks {
		c := &group.chunks[i]
		c.moveTo(start)
		start += c.metadata.MetaData.TotalCompressedSize
		if c.bloomFilter == nil {
			continue
		}
		c.metadata.MetaData.BloomFilterOffset = w.out.size
		if _, err := w.out.Write(c.bloomFilter); err != nil {
			return err
		}
		c.bloomFilter = nil
	}
	group.first = nil
	w.written = append(w.written, group)
	return nil
}

// Close ends the file and returns the hash for its name.
func (w *Writer) Close() (string, error) {
	if err := w.endGroup(); err != nil {
		return "", err
	}
	if err := w.commitGroups(0); err != nil {
		return "", err
	}
	if err := w.writeColumnIndexes(); err != nil {
		return "", err
	}
	if err := w.writeOffsetIndexes(); err != nil {
		return "", err
	}
	if err := w.writeFooter(); err != nil {
		return "", err
	}
	return ShortHash(w.out.hash.Sum(nil)), nil
}

func (w *Writer) writeColumnIndexes() error {
	for _, group := range w.written {
		for i := range group.chunks {
			c := &group.chunks[i]
			c.metadata.ColumnIndexOffset = w.out.size
			if _, err := w.out.Write(c.columnIndex); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) writeOffsetIndexes() error {
	for _, group := range w.written {
		for i := range group.chunks {
			c := &group.chunks[i]
			index, err := thrift.Marshal(new(thrift.CompactProtocol), &c.offsetIndex)
			if err != nil {
				return err
			}
			c.metadata.OffsetIndexOffset = w.out.size
			c.metadata.OffsetIndexLength = int32(len(index))
			if _, err := w.out.Write(index); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) writeFooter() error {
	for ordinal, group := range w.written {
		described := meta.RowGroup{
			NumRows:    group.rows,
			FileOffset: group.chunks[0].metadata.MetaData.DataPageOffset,
			// An empty list is stored, and a nil one is not. A file's name depends on it.
			SortingColumns: []meta.SortingColumn{},
			Ordinal:        int16(ordinal),
		}
		for i := range group.chunks {
			column := group.chunks[i].metadata
			described.Columns = append(described.Columns, column)
			described.TotalByteSize += column.MetaData.TotalUncompressedSize
			described.TotalCompressedSize += column.MetaData.TotalCompressedSize
		}
		w.footer.RowGroups = append(w.footer.RowGroups, described)
		w.footer.NumRows += group.rows
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &w.footer)
	if err != nil {
		return err
	}
	footer = binary.LittleEndian.AppendUint32(footer, uint32(len(footer)))
	_, err = w.out.Write(append(footer, magic...))
	return err
}

// output counts and hashes what passes through it.
type output struct {
	to   io.Writer
	hash hash.Hash
	size int64
}

func (o *output) Write(p []byte) (int, error) {
	o.hash.Write(p)
	o.size += int64(len(p))
	return o.to.Write(p)
}
