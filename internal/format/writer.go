package format

import (
	"crypto/sha256"
	"hash"
	"io"
	"math/bits"
	"os"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"
)

const (
	// groupBytes is the text in a row group, the unit that a lookup reads.
	groupBytes = 4 << 20
	pageBytes  = 256 << 10
	// spillingPageBytes is smaller, because each of a hundred columns holds a page in memory.
	spillingPageBytes = 64 << 10
	// blockBytes of rows stay in the processor's cache while each of their
	// columns is copied out.
	blockBytes = 32 << 10
	// groupsInBackground are encoded at a time.
	groupsInBackground = 2
	// maxWaitingBytes is the memory for a row group's rows, while they wait to be encoded in the background.
	// Rows with many typed columns take more, and are encoded at once.
	maxWaitingBytes = 4 * groupBytes
	// bloomBits or more for each key give at most about one false hit in 200 row groups.
	bloomBits = 12
)

// Writer writes one data file. Rows must come in SortUnique's order, with
// their cells derived, and must not change until the writer is closed.
type Writer struct {
	columns Columns
	unit    timeUnit
	file    *parquet.GenericWriter[any]
	out     output
	// background is set for a merged file, whose row groups are encoded while the next ones fill.
	// That has no effect on its bytes.
	background bool

	block    []*Row
	group    *groupWriter   // that takes the next block, or nil
	encoding []*groupWriter // oldest first
	idle     []*groupWriter

	blockSize, groupSize int // in bytes of text
}

// NewWriter starts a file of generation 0. It gets no field ids, since those come from archive.json, which the
// archiver cannot read. Nor does it get a bloom filter, which costs Lambda time. Compaction soon replaces the file.
func NewWriter(to io.Writer, layout *Layout) (*Writer, error) {
	return newWriter(to, layout, 2, noFieldIDs(layout), parquet.PageBufferSize(pageBytes))
}

// NewFormat1Writer starts a file as earlier releases wrote it, for the tests of its readers.
func NewFormat1Writer(to io.Writer, layout *Layout, generation int) (*Writer, error) {
	if generation == 0 {
		return newWriter(to, layout, FirstVersion, noFieldIDs(layout), parquet.PageBufferSize(pageBytes))
	}
	return newMergedWriter(to, layout, FirstVersion, noFieldIDs(layout))
}

// NewFormat2Writer starts a merged file of format 2. Declared is every typed column that the
// archive has ever declared, in the order of archive.json, and must include those of layout.
func NewFormat2Writer(to io.Writer, layout *Layout, declared Columns) (*Writer, error) {
	ids, err := FieldIDs(layout.Columns, declared)
	if err != nil {
		return nil, err
	}
	return newMergedWriter(to, layout, 2, ids)
}

func newMergedWriter(to io.Writer, layout *Layout, version int, ids []FieldID) (*Writer, error) {
	bloomFilter := parquet.BloomFilters(powerOfTwoFilter{parquet.SplitBlockFilter(bloomBits, "pk")})
	w, err := newWriter(to, layout, version, ids, parquet.PageBufferSize(pageBytes), bloomFilter)
	if err != nil {
		return nil, err
	}
	w.background = true
	return w, nil
}

// NewSpillingWriter starts a file of generation 0 that is too large to hold in memory.
// Its pages are small, and wait in temporary files until their row group is complete.
func NewSpillingWriter(to io.Writer, layout *Layout) (*Writer, error) {
	pages := unlinkedFiles{parquet.NewFileBufferPool(os.TempDir(), "ttlarchive-pages-*")}
	return newWriter(to, layout, 2, noFieldIDs(layout),
		parquet.PageBufferSize(spillingPageBytes), parquet.ColumnPageBuffers(pages))
}

// unlinkedFiles removes the name of each temporary file at once, so that a killed process leaves no items on disk.
type unlinkedFiles struct{ parquet.BufferPool }

func (p unlinkedFiles) GetBuffer() io.ReadWriteSeeker {
	buffer := p.BufferPool.GetBuffer()
	if file, ok := buffer.(*os.File); ok {
		_ = os.Remove(file.Name()) // Windows refuses, and there PutBuffer removes it
	}
	return buffer
}

func noFieldIDs(layout *Layout) []FieldID { return make([]FieldID, len(builtins)+len(layout.Columns)) }

func newWriter(
	to io.Writer, layout *Layout, version int, ids []FieldID, extra ...parquet.WriterOption,
) (*Writer, error) {
	w := &Writer{columns: layout.Columns.All(), unit: unitOf(version), out: output{to: to, hash: sha256.New()}}
	options, err := layout.footer(version)
	if err != nil {
		return nil, err
	}
	// These are what every reader of Parquet understands. SkipPageBounds and
	// DictionaryMaxBytes look like savings, but make queries miss rows.
	options = append(options,
		parquetSchema(w.columns, ids, w.unit),
		parquet.DataPageVersion(1),
		parquet.DefaultEncoding(&parquet.Plain),
		parquet.Compression(codec),
		parquet.DataPageStatistics(false),
		parquet.WriteBufferSize(0),
	)
	options = append(options, extra...)
	w.file = parquet.NewGenericWriter[any](&w.out, options...)
	return w, nil
}

// Add appends a row.
func (w *Writer) Add(row *Row) error {
	size := row.textSize()
	w.block = append(w.block, row)
	w.blockSize += size
	w.groupSize += size
	switch {
	case w.groupSize >= groupBytes:
		return w.endGroup()
	case w.blockSize >= blockBytes:
		return w.endBlock()
	}
	return nil
}

// HasReached reports whether the row groups that are complete take at least that many bytes.
func (w *Writer) HasReached(size int64) (bool, error) {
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

func (w *Writer) endBlock() error {
	if w.group == nil {
		w.group = w.takeGroup()
	}
	w.group.add(w.block)
	w.block = make([]*Row, 0, len(w.block))
	w.blockSize = 0
	if w.background && w.group.rowBytes < maxWaitingBytes {
		return nil
	}
	return w.group.encodeBlocks()
}

func (w *Writer) takeGroup() *groupWriter {
	if len(w.idle) == 0 {
		return &groupWriter{columns: w.columns, unit: w.unit, target: w.file.BeginRowGroup(), done: make(chan error, 1)}
	}
	group := w.idle[0]
	w.idle = w.idle[1:]
	return group
}

func (w *Writer) endGroup() error {
	if err := w.endBlock(); err != nil {
		return err
	}
	group := w.group
	w.group = nil
	w.groupSize = 0
	w.encoding = append(w.encoding, group)
	if !w.background || group.rowBytes >= maxWaitingBytes {
		group.finish()
		return w.commitGroups(0)
	}
	go group.finish()
	return w.commitGroups(groupsInBackground)
}

// commitGroups writes out the oldest row groups, until no more than left are being encoded.
func (w *Writer) commitGroups(left int) error {
	for len(w.encoding) > left {
		group := w.encoding[0]
		w.encoding = w.encoding[1:]
		if err := group.commit(); err != nil {
			return err
		}
		w.idle = append(w.idle, group)
	}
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
	if err := w.file.Close(); err != nil {
		return "", err
	}
	return ShortHash(w.out.hash.Sum(nil)), nil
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
