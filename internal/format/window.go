package format

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"
)

// This file reads a few rows of a row group, at the cost of one page of each column.

// maxWindowGapBytes is maxGapBytes for a window. Its requests run side by side, so a second one costs no time.
const maxWindowGapBytes = 128 << 10

// KeyColumns is the projection of pk and sk.
var KeyColumns = Only("pk", "sk")

var errPageIndex = errors.New("its page index does not match its pages")

// Window is some columns of the rows From..To-1 of a row group.
type Window struct {
	Group, From, To int
	Columns         Projection
}

// pageStart is where a page begins, or the last one ends.
type pageStart struct{ offset, row int64 }

// pageIndex has the pages of each built-in column in one row group, and then their end.
type pageIndex [len(builtins)][]pageStart

// ReadPageIndex must come before any use of a Window. It makes one call to the source.
func (f *File) ReadPageIndex() (err error) {
	defer recoverDamage(&err)
	all := span{start: math.MaxInt64}
	for _, group := range f.file.Metadata().RowGroups {
		for _, c := range group.Columns {
			if c.OffsetIndexLength > 0 {
				all.start = min(all.start, c.OffsetIndexOffset)
				all.end = max(all.end, c.OffsetIndexOffset+int64(c.OffsetIndexLength))
			}
		}
	}
	all.start = min(all.start, all.end)
	indexes, err := f.fetch(all.start, all.end-all.start)
	if err != nil {
		return err
	}
	defer indexes.release()
	f.pages = make([]pageIndex, f.Groups())
	for group := range f.pages {
		for column := range builtins {
			f.pages[group][column], err = f.pageStarts(group, column, indexes)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// pageStarts takes a column for one page if it has no index, or a dictionary that its pages need.
func (f *File) pageStarts(group, column int, indexes section) ([]pageStart, error) {
	c := &f.file.Metadata().RowGroups[group].Columns[f.leaves[column]]
	whole := f.chunkSpan(group, column)
	starts := []pageStart{{offset: whole.start}}
	if c.OffsetIndexLength > 0 && c.MetaData.DictionaryPageOffset == 0 {
		var index meta.OffsetIndex
		encoded := indexes.data[c.OffsetIndexOffset-indexes.offset:][:c.OffsetIndexLength]
		if thrift.Unmarshal(new(thrift.CompactProtocol), encoded, &index) != nil {
			return nil, errPageIndex
		}
		for _, page := range index.PageLocations[1:] {
			starts = append(starts, pageStart{offset: page.Offset, row: page.FirstRowIndex})
		}
	}
	starts = append(starts, pageStart{offset: whole.end, row: int64(f.GroupRows(group))})
	for i, next := range starts[1:] {
		if next.offset <= starts[i].offset || next.row <= starts[i].row {
			return nil, errPageIndex
		}
	}
	return starts, nil
}

// From returns the same file, to be read from another source.
func (f *File) From(source io.ReaderAt) *File {
	other := *f
	other.source = source
	other.content = nil
	return &other
}

// MemoryBytes estimates what the open file holds in memory.
func (f *File) MemoryBytes() int {
	const perColumn, perChunk = 1 << 10, 1 << 10
	size := perColumn * len(f.file.Schema().Columns())
	for _, group := range f.file.Metadata().RowGroups {
		for i := range group.Columns {
			bounds := &group.Columns[i].MetaData.Statistics
			size += perChunk + len(bounds.MinValue) + len(bounds.MaxValue)
		}
	}
	return size
}

// GroupRows counts the rows of a row group.
func (f *File) GroupRows(group int) int { return int(f.file.Metadata().RowGroups[group].NumRows) }

// MeanItemBytes is the size of a row group's average item.
func (f *File) MeanItemBytes(group int) int {
	items := f.file.Metadata().RowGroups[group].Columns[f.leaves[builtinIndex("item")]]
	return int(items.MetaData.TotalUncompressedSize) / f.GroupRows(group)
}

// pagesOf returns the start and the end of the pages of a column that hold a window's rows.
func (f *File) pagesOf(w Window, column int) (start, end pageStart) {
	pages := f.pages[w.Group][column]
	byRow := func(page pageStart, row int) int { return cmp.Compare(page.row, int64(row)) }
	second, _ := slices.BinarySearchFunc(pages, w.From+1, byRow)
	last, _ := slices.BinarySearchFunc(pages, w.To, byRow)
	return pages[second-1], pages[last]
}

func (f *File) windowSpans(w Window) []span {
	var spans []span
	for column := range w.Columns.columns {
		start, end := f.pagesOf(w, column)
		spans = append(spans, span{start: start.offset, end: end.offset})
	}
	return joinSpans(spans, maxWindowGapBytes)
}

// WindowBytes is how much FetchWindow reads.
func (f *File) WindowBytes(w Window) (size int64) {
	for _, s := range f.windowSpans(w) {
		size += s.end - s.start
	}
	return size
}

// FetchWindow is FetchColumns for a window that has rows, in one round of calls to the source.
func (f *File) FetchWindow(w Window) (Group, error) {
	spans := f.windowSpans(w)
	g := Group{file: f, index: w.Group, projection: w.Columns, window: &w, sections: make([]section, len(spans))}
	var fetches errgroup.Group
	for i, s := range spans {
		fetches.Go(func() (err error) {
			g.sections[i], err = f.fetch(s.start, s.end-s.start)
			return err
		})
	}
	return g, fetches.Wait()
}

// eachPage shows use the parts of a column's pages that lie in the group's window.
func (g Group) eachPage(column int, use func(parquet.Page) error) error {
	from, to := int64(g.window.From), int64(g.window.To)
	start, end := g.file.pagesOf(*g.window, column)
	fetched := g.sectionAt(start.offset)
	// The library reads a column from its start, so it is shown these pages there.
	pages := g.file.chunk(g.index, column).PagesFrom(section{
		offset: g.file.chunkSpan(g.index, column).start,
		data:   fetched.data[start.offset-fetched.offset : end.offset-fetched.offset],
	})
	defer pages.Close()
	for row := start.row; ; {
		page, err := pages.ReadPage()
		// The index has no checksum, and an error in it would give a key another row's item.
		if errors.Is(err, io.EOF) && row != end.row {
			return errPageIndex
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		count := page.NumRows()
		if row < to && row+count > from {
			part := page.Slice(max(from-row, 0), min(to-row, count))
			err = use(part)
			parquet.Release(part)
		}
		parquet.Release(page)
		if err != nil {
			return err
		}
		row += count
	}
}
