package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"ttlarchive/internal/item"
)

// Group is a row group that has been fetched, but not yet decoded.
type Group struct {
	file       *File
	index      int
	projection Projection
	sections   []section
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
	slices.SortFunc(chunks, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	joined := chunks[:1]
	for _, chunk := range chunks[1:] {
		if last := &joined[len(joined)-1]; chunk.start-last.end <= maxGapBytes {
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
	data   *[]byte
}

// sectionBuffers holds the memory of the sections that have been decoded.
var sectionBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s section) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(*s.data).ReadAt(p, offset-s.offset)
}

func (f *File) fetch(offset, length int64) (section, error) {
	if offset < 0 || length < 0 || length > f.file.Size()-offset {
		return section{}, errors.New("its footer points outside the file")
	}
	data, _ := sectionBuffers.Get().(*[]byte)
	*data = slices.Grow((*data)[:0], int(length))[:length]
	_, err := f.source.ReadAt(*data, offset)
	return section{offset: offset, data: data}, err
}

func (s section) release() { sectionBuffers.Put(s.data) }

// sectionOf returns the section that holds a column.
func (g Group) sectionOf(column int) io.ReaderAt {
	start := g.file.chunkSpan(g.index, column).start
	i := len(g.sections) - 1
	for g.sections[i].offset > start {
		i--
	}
	return g.sections[i]
}

// maxGroupRows is far above what groupBytes lets a writer put in a row group.
const maxGroupRows = 1 << 21

// Decode returns the group's rows, without their cells. It may be called only once.
func (g Group) Decode() (rows []Row, err error) {
	defer recoverDamage(&err)
	count := g.file.file.RowGroups()[g.index].NumRows()
	if count > maxGroupRows {
		return nil, errors.New("its footer claims too many rows")
	}
	rows = make([]Row, count)
	for i := range rows {
		row := &rows[i]
		row.Layout = g.file.Layout
		row.DeletedAt = item.NoTime
		row.ExpiresAt = item.NoTime
	}
	for i := range g.projection.columns {
		d := columnDecoder{column: &builtins[i], unit: unitOf(g.file.version), rows: rows}
		if err := d.decode(g.file.chunk(g.index, i).PagesFrom(g.sectionOf(i))); err != nil {
			return nil, fmt.Errorf("column %s of row group %d: %w", builtins[i].Name, g.index, err)
		}
	}
	for _, section := range g.sections {
		section.release()
	}
	return rows, nil
}
