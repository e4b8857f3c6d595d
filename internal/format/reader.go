package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/parquet-go/parquet-go"
)

// File is an open data file. Its methods may be called concurrently.
//
// Only the built-in columns are read: typed ones follow from them by Derive.
type File struct {
	Layout *Layout

	version int
	source  io.ReaderAt
	content []byte // all of source, or nil
	file    *parquet.File
	leaves  [len(builtins)]int // where each built-in column is
	pages   []pageIndex        // of each row group, once ReadPageIndex has run
}

// Open reads a file's footer. Later calls read source in few, large ranges.
func Open(source io.ReaderAt, size int64) (f *File, err error) {
	defer recoverDamage(&err)
	f = &File{source: source}
	f.file, err = parquet.OpenFile(source, size,
		parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		// The library's message may quote the file's bytes.
		return nil, errors.New("it does not end in a Parquet footer that can be read")
	}
	f.Layout, f.version, err = readFooter(f.file)
	if err != nil {
		return nil, err
	}
	for i, b := range builtins {
		f.leaves[i] = slices.IndexFunc(f.file.Schema().Columns(), func(path []string) bool { return path[0] == b.Name })
		if f.leaves[i] < 0 {
			return nil, fmt.Errorf("it lacks the column %s", b.Name)
		}
	}
	return f, nil
}

// UseContent lets the file be read straight from memory that holds all of it. Nil goes back to the source.
// No read may be under way.
func (f *File) UseContent(content []byte) { f.content = content }

// recoverDamage turns a panic of the Parquet library into an error. Damaged
// metadata can cause one, and must not take a whole run down.
func recoverDamage(err *error) {
	if recover() != nil {
		*err = errors.New("its Parquet metadata is inconsistent")
	}
}

// Version is the format that the file is in.
func (f *File) Version() int { return f.version }

// Rewritable returns an error if writing the file's rows again would lose a column.
func (f *File) Rewritable() error {
	known := f.Layout.Columns.All()
	var unknown []string
	for _, field := range f.file.Schema().Fields() {
		if known.Index(field.Name()) < 0 {
			unknown = append(unknown, field.Name())
		}
	}
	if unknown != nil {
		return fmt.Errorf("it has columns that this build cannot carry over (%q): upgrade ttlarchive and the stack",
			strings.Join(unknown, ", "))
	}
	return nil
}

// Rows counts the file's rows.
func (f *File) Rows() int64 { return f.file.NumRows() }

// UncompressedBytes is the size of the file's pages before compression.
func (f *File) UncompressedBytes() int64 {
	var size int64
	for _, group := range f.file.Metadata().RowGroups {
		size += group.TotalByteSize
	}
	return size
}

// Groups counts the file's row groups.
func (f *File) Groups() int { return len(f.file.RowGroups()) }

func (f *File) chunk(group, builtin int) *parquet.FileColumnChunk {
	chunk, _ := f.file.RowGroups()[group].ColumnChunks()[f.leaves[builtin]].(*parquet.FileColumnChunk)
	return chunk
}

// MayHold reports whether a row group can hold one of the sorted partition
// keys, judging by its bounds and its bloom filter.
func (f *File) MayHold(group int, keys [][]byte) (may bool, err error) {
	defer recoverDamage(&err)
	chunk := f.chunk(group, 0)
	if least, greatest, ok := chunk.Bounds(); ok {
		from, _ := slices.BinarySearchFunc(keys, least.ByteArray(), bytes.Compare)
		to, found := slices.BinarySearchFunc(keys, greatest.ByteArray(), bytes.Compare)
		if found {
			return true, nil
		}
		keys = keys[from:to]
	}
	metadata := &f.file.Metadata().RowGroups[group].Columns[f.leaves[0]].MetaData
	if len(keys) == 0 || metadata.BloomFilterLength == 0 {
		return len(keys) > 0, nil
	}
	section, err := f.fetch(metadata.BloomFilterOffset, int64(metadata.BloomFilterLength))
	if err != nil {
		return false, err
	}
	defer section.release()
	filter, err := chunk.BloomFilterFrom(section)
	for i := 0; i < len(keys) && err == nil && !may; i++ {
		may, err = filter.Check(parquet.ByteArrayValue(keys[i]))
	}
	return may, err
}

// Projection says which built-in columns to read. The others are null in the rows. The zero Projection reads all.
type Projection struct {
	omitted [len(builtins)]bool
}

var (
	// WithoutItems leaves out what makes up most of a file. It keeps all that orders rows, and picks among copies.
	WithoutItems = Only(slices.Concat(IdentityColumns,
		[]string{"reason", "expires_at", "source_table", "excluded_attributes", "cast_errors"})...)
	// ReasonAndTimes is enough to count the rows of one file.
	ReasonAndTimes = Only("reason", "deleted_at", "expires_at")

	partitionKeys = Only("pk")
)

// Only returns the projection of some built-in columns.
func Only(names ...string) (p Projection) {
	for i := range builtins {
		p.omitted[i] = !slices.Contains(names, builtins[i].Name)
	}
	return p
}

// With returns the columns that are in either projection.
func (p Projection) With(other Projection) Projection {
	for i := range other.columns {
		p.omitted[i] = false
	}
	return p
}

// columns yields the positions of the built-in columns to read.
func (p Projection) columns(yield func(int) bool) {
	for i, omitted := range p.omitted {
		if !omitted && !yield(i) {
			return
		}
	}
}

// Group is a row group that has been fetched, but not yet decoded.
type Group struct {
	file       *File
	index      int
	projection Projection
	sections   []section
	window     *Window // or nil for all the rows
}

// maxGapBytes between two columns are read and thrown away. S3 sends them sooner than it answers a second request.
const maxGapBytes = 2 << 20

// FetchColumns reads some of a row group's columns, with one call to the source unless they lie far apart.
func (f *File) FetchColumns(group int, projection Projection) (g Group, err error) {
	defer recoverDamage(&err)
	g = Group{file: f, index: group, projection: projection}
	for _, s := range f.spans(group, projection) {
		section, err := f.fetch(s.start, s.end-s.start)
		if err != nil {
			return Group{}, err
		}
		g.sections = append(g.sections, section)
	}
	return g, nil
}

// span is a range of a file's bytes.
type span struct{ start, end int64 }

// spans returns the ranges to read for some columns, in order.
func (f *File) spans(group int, projection Projection) []span {
	chunks := make([]span, 0, len(builtins))
	for column := range projection.columns {
		chunks = append(chunks, f.chunkSpan(group, column))
	}
	return joinSpans(chunks, maxGapBytes)
}

// joinSpans sorts spans, and makes one of those that lie close together.
func joinSpans(chunks []span, maxGap int64) []span {
	slices.SortFunc(chunks, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	first := min(len(chunks), 1)
	joined := chunks[:first]
	for _, chunk := range chunks[first:] {
		if last := &joined[len(joined)-1]; chunk.start-last.end <= maxGap {
			last.end = max(last.end, chunk.end)
		} else {
			joined = append(joined, chunk)
		}
	}
	return joined
}

func (f *File) chunkSpan(group, column int) span {
	metadata := &f.file.Metadata().RowGroups[group].Columns[f.leaves[column]].MetaData
	start := cmp.Or(metadata.DictionaryPageOffset, metadata.DataPageOffset)
	return span{start: start, end: start + metadata.TotalCompressedSize}
}

// section is a piece of a file, addressed by the file's own offsets.
type section struct {
	offset int64
	data   []byte
	buffer *[]byte // that data is in, if the section has its own
}

// sectionBuffers holds the memory of the sections that have been decoded.
var sectionBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s section) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(s.data).ReadAt(p, offset-s.offset)
}

func (f *File) fetch(offset, length int64) (section, error) {
	if offset < 0 || length < 0 || length > f.file.Size()-offset {
		return section{}, errors.New("its footer points outside the file")
	}
	if f.content != nil {
		return section{offset: offset, data: f.content[offset : offset+length]}, nil
	}
	buffer, _ := sectionBuffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], int(length))[:length]
	_, err := f.source.ReadAt(*buffer, offset)
	return section{offset: offset, data: *buffer, buffer: buffer}, err
}

func (s section) release() {
	if s.buffer != nil {
		sectionBuffers.Put(s.buffer)
	}
}

// sectionAt returns the section that holds the pages from an offset on.
func (g Group) sectionAt(start int64) section {
	i := len(g.sections) - 1
	for g.sections[i].offset > start {
		i--
	}
	return g.sections[i]
}
