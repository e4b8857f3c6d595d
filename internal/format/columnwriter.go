package format

import (
	"bytes"
	"io"
	"math"
	"math/bits"
	"slices"
	"sync"
	"unicode/utf8"
	"unsafe"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"ttlarchive/internal/item"
)

const (
	pageBytes = 256 << 10
	// fullPageBytes ends a page.
	fullPageBytes = pageBytes * 98 / 100
	// elementsAtOnce is the most elements of arrays that are handed to parquet-go in one call.
	elementsAtOnce = 1024
	// bloomBits or more for each key give at most about one false hit in 200 row groups.
	bloomBits = 12
)

// columnWriter encodes one column of a file, a row group at a time. It may be used by several goroutines.
//
// Each chunk gets a parquet.Writer of its own, for a file of that column alone. A parquet.Writer keeps memory for
// every element of each column's longest array, and has no call that frees it. One writer for a hundred columns of
// the longest list that DynamoDB allows would take more than the function has.
type columnWriter struct {
	column   Column
	position int
	options  []parquet.WriterOption
}

func newColumnWriter(column Column, position int) *columnWriter {
	// These are what every reader of Parquet understands. SkipPageBounds and
	// DictionaryMaxBytes look like savings, but make queries miss rows.
	return &columnWriter{column: column, position: position, options: []parquet.WriterOption{
		parquetSchema(Columns{column}, []FieldID{{}}),
		parquet.DataPageVersion(1),
		parquet.DefaultEncoding(&parquet.Plain),
		parquet.Compression(codec),
		parquet.DataPageStatistics(false),
		parquet.PageBufferSize(math.MaxInt32), // chunkWriter.add ends the pages
		parquet.WriteBufferSize(0),
	}}
}

func (c *columnWriter) addBloomFilter() {
	c.options = append(c.options,
		parquet.BloomFilters(powerOfTwoFilter{parquet.SplitBlockFilter(bloomBits, c.column.Name)}),
		parquet.DeferBloomFiltersWithBuffers(parquet.NewBufferPool()), // so that it does not go out with the pages
	)
}

// chunk describes the pages of one column in one row group.
type chunk struct {
	metadata    meta.ColumnChunk
	bloomFilter []byte // encoded; empty if there is none
	columnIndex []byte // likewise
	offsetIndex meta.OffsetIndex
}

// moveTo makes the chunk say that its pages start at offset.
func (c *chunk) moveTo(offset int64) {
	distance := offset - c.metadata.MetaData.DataPageOffset
	c.metadata.MetaData.DataPageOffset = offset
	for i := range c.offsetIndex.PageLocations {
		c.offsetIndex.PageLocations[i].Offset += distance
	}
}

// chunkWriter encodes one column in one row group.
type chunkWriter struct {
	*columnWriter
	file      *parquet.GenericWriter[any]
	out       pagesOnly
	pageStart int64 // the size of the file before the page that is filling
}

func (c *columnWriter) beginChunk(pages io.Writer) *chunkWriter {
	w := &chunkWriter{columnWriter: c, out: pagesOnly{to: pages, skip: len(magic)}}
	w.file = parquet.NewGenericWriter[any](&w.out, c.options...)
	w.pageStart = w.file.Size()
	return w
}

// add appends a block of rows. A page ends only after a block, and so never within a row.
func (w *chunkWriter) add(block []*Row, values *valueBuffer) error {
	to := w.file.ColumnWriters()[0]
	if err := w.writeBlock(to, block, values); err != nil {
		return err
	}
	if w.file.Size()-w.pageStart < fullPageBytes {
		return nil
	}
	err := to.Flush()
	w.pageStart = w.file.Size()
	return err
}

// finish writes the pages, which have waited in memory until now.
func (w *chunkWriter) finish() (chunk, error) {
	if err := w.file.Flush(); err != nil {
		return chunk{}, err
	}

	// What Close writes belongs further on in the real file.
	var trailer bytes.Buffer
	w.out.to = &trailer
	trailerStart := w.file.File().Size()
	if err := w.file.Close(); err != nil {
		return chunk{}, err
	}
	section := func(offset int64, length int32) []byte {
		if length == 0 {
			return nil
		}
		return bytes.Clone(trailer.Bytes()[offset-trailerStart:][:length])
	}
	metadata := w.file.File().Metadata().RowGroups[0].Columns[0]
	written := chunk{
		metadata:    metadata,
		bloomFilter: section(metadata.MetaData.BloomFilterOffset, metadata.MetaData.BloomFilterLength),
		columnIndex: section(metadata.ColumnIndexOffset, metadata.ColumnIndexLength),
	}
	offsetIndex := section(metadata.OffsetIndexOffset, metadata.OffsetIndexLength)
	err := thrift.Unmarshal(new(thrift.CompactProtocol), offsetIndex, &written.offsetIndex)
	return written, err
}

func (c *columnWriter) writeBlock(to *parquet.ColumnWriter, block []*Row, values *valueBuffer) error {
	if c.column.Type.Kind == Strings {
		return c.writeArrays(to, block, values)
	}
	*values = c.column.appendValues(*values, block, c.position)
	if c.column.Type.Kind == Timestamp {
		toMicroseconds(*values)
	}
	return values.drain(to)
}

// writeArrays hands over a long array in pieces, since a value takes 24 bytes here and as many in parquet-go.
// WriteRowValues asks for whole rows because it may end a page, which this writer's page size rules out.
func (c *columnWriter) writeArrays(to *parquet.ColumnWriter, block []*Row, values *valueBuffer) error {
	for _, row := range block {
		list, valid := c.arrayOf(row)
		switch {
		case !valid:
			*values = append(*values, parquet.Value{}.Level(0, levelNull, 0))
		case len(list) == 0:
			*values = append(*values, parquet.Value{}.Level(0, levelPresent, 0))
		}
		for i, element := range list {
			if len(*values) >= elementsAtOnce {
				if err := values.drain(to); err != nil {
					return err
				}
			}
			text := unsafe.Slice(unsafe.StringData(element), len(element)) // the column buffer only reads it
			*values = append(*values, parquet.ByteArrayValue(text).Level(min(i, 1), levelElement, 0))
		}
	}
	return values.drain(to)
}

func (c *columnWriter) arrayOf(row *Row) (list []string, valid bool) {
	if c.position < len(builtins) {
		list = *builtins[c.position].list(row)
		return list, list != nil
	}
	cell := &row.Cells[c.position-len(builtins)]
	if !cell.valid {
		return nil, false
	}
	return cell.list, true
}

// valueBuffer holds values on their way to parquet-go.
type valueBuffer []parquet.Value

// valueBuffers are used again, so that a warm function allocates little.
var valueBuffers = sync.Pool{New: func() any { return new(valueBuffer) }}

// drain writes the values, and empties the buffer.
func (b *valueBuffer) drain(to *parquet.ColumnWriter) error {
	_, err := to.WriteRowValues(*b)
	clear(*b) // or the pool would keep the rows alive
	*b = (*b)[:0]
	return err
}

// pagesOnly leaves out the magic number that starts a file.
type pagesOnly struct {
	to   io.Writer
	skip int
}

func (p *pagesOnly) Write(content []byte) (int, error) {
	skipped := min(p.skip, len(content))
	p.skip -= skipped
	n, err := p.to.Write(content[skipped:])
	return skipped + n, err
}

// Parquet's definition levels, for an optional value and an optional list.
const (
	levelNull    = 0
	levelPresent = 1 // of a list: present, but empty
	levelElement = 3
)

// appendValues appends the rows' values in this column, which is at position and holds no arrays.
func (c *Column) appendValues(values []parquet.Value, rows []*Row, position int) []parquet.Value {
	if position >= len(builtins) {
		for _, row := range rows {
			values = c.Type.appendCell(values, &row.Cells[position-len(builtins)])
		}
		return values
	}
	b := &builtins[position]
	// Most values are built-in texts and times: one a row, and no Cell on the way.
	start := len(values)
	values = slices.Grow(values, len(rows))[:start+len(rows)]
	if b.text != nil {
		b.fillTexts(values[start:], rows)
	} else {
		b.fillTimes(values[start:], rows)
	}
	return values
}

func (b *builtin) fillTexts(values []parquet.Value, rows []*Row) {
	null := parquet.Value{}.Level(0, levelNull, 0)
	var last []byte // most rows have the same reason, table and Region, and comparing is cheaper than a new value
	for i, row := range rows {
		text := *b.text(row)
		switch {
		case text == nil:
			values[i] = null
		case last != nil && bytes.Equal(text, last):
			values[i] = values[i-1]
		default:
			values[i] = parquet.ByteArrayValue(text).Level(0, levelPresent, 0)
		}
		last = text
	}
}

func (b *builtin) fillTimes(values []parquet.Value, rows []*Row) {
	null := parquet.Value{}.Level(0, levelNull, 0)
	for i, row := range rows {
		if t := *b.time(row); t == item.NoTime {
			values[i] = null
		} else {
			values[i] = parquet.Int64Value(int64(t)).Level(0, levelPresent, 0)
		}
	}
}

func (t Type) appendCell(values []parquet.Value, cell *Cell) []parquet.Value {
	var value parquet.Value
	switch {
	case !cell.valid:
		return append(values, value.Level(0, levelNull, 0))
	case t.Kind == String:
		value = parquet.ByteArrayValue(cell.text)
	case t.Kind == Double:
		value = parquet.DoubleValue(math.Float64frombits(cell.low))
	case t.Kind == Boolean:
		value = parquet.BooleanValue(cell.low == 1)
	case t.Kind == Decimal && t.Precision > maxInt64Precision:
		value = parquet.FixedLenByteArrayValue(cell.text)
	case t.Kind == Decimal && t.Precision <= maxInt32Precision:
		value = parquet.Int32Value(int32(cell.low))
	default:
		value = parquet.Int64Value(int64(cell.low))
	}
	return append(values, value.Level(0, levelPresent, 0))
}

// powerOfTwoFilter rounds a bloom filter's size up to a power of two. Arrow C++,
// and the engines that are built on it, refuse any other size.
type powerOfTwoFilter struct{ parquet.BloomFilterColumn }

func (f powerOfTwoFilter) Size(values int64) int {
	needed := f.BloomFilterColumn.Size(values)
	if needed == 0 {
		return 0
	}
	return 1 << bits.Len(uint(needed-1))
}

// fastZSTD is parquet-go's codec with an encoder option that it does not offer:
// entropy coding even where nothing repeats, which shrinks ids and base64.
type fastZSTD struct{ parquetzstd.Codec }

var codec = new(fastZSTD)

var encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithAllLitEntropyCompression(true),
		zstd.WithWindowSize(pageBytes),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false), // each page has its own
		zstd.WithZeroFrames(true),
	)
})

func (*fastZSTD) Encode(dst, src []byte) ([]byte, error) {
	e, err := encoder()
	if err != nil {
		return nil, err
	}
	return e.EncodeAll(src, dst[:0]), nil
}

const (
	// exactBoundBytes is a partition key of 2,048 bytes, in base64.
	exactBoundBytes = 2732
	cutBoundBytes   = 64
)

// stringType is Parquet's string, with short bounds for long values. Left to
// itself, parquet-go copies each page's least and greatest value whole, and
// writes them to the footer uncompressed: for large items, that is most of a
// batch's memory and a footer of many megabytes.
type stringType struct{ parquet.Type }

func (t stringType) NewColumnBuffer(column, values int) parquet.ColumnBuffer {
	return stringBuffer{t.Type.NewColumnBuffer(column, values)}
}

type stringBuffer struct{ parquet.ColumnBuffer }

func (b stringBuffer) Page() parquet.Page { return stringPage{b.ColumnBuffer.Page()} }

type stringPage struct{ parquet.Page }

// Bounds returns two strings of UTF-8 that every value of the page lies between.
func (p stringPage) Bounds() (least, greatest parquet.Value, ok bool) {
	least, greatest, ok = p.Page.Bounds()
	if prefix := boundPrefix(least.ByteArray()); prefix != nil {
		least = parquet.ByteArrayValue(prefix)
	}
	if prefix := boundPrefix(greatest.ByteArray()); prefix != nil {
		last, size := utf8.DecodeLastRune(prefix)
		greatest = parquet.ByteArrayValue(utf8.AppendRune(slices.Clone(prefix[:len(prefix)-size]), last+1))
	}
	return least, greatest, ok
}

// boundPrefix returns the start of a long text, ending in a character that has a successor: an ASCII one
// if possible. It returns nil if the text is to stay whole.
func boundPrefix(text []byte) []byte {
	if len(text) <= exactBoundBytes {
		return nil
	}
	for n := cutBoundBytes; n > 0; n-- {
		if text[n-1] < 0x7f {
			return text[:n]
		}
	}
	for n := 0; n < len(text); {
		r, size := utf8.DecodeRune(text[n:])
		n += size
		if n >= cutBoundBytes && utf8.ValidRune(r+1) {
			return text[:n]
		}
	}
	return nil
}
