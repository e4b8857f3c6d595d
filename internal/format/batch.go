package format

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/item"
)

// maxGroupRows is far above what groupBytes lets a writer put in a row group.
const maxGroupRows = 1 << 21

// Batch is the rows of a row group, without their cells. A column is null until Load has decoded it.
type Batch struct {
	Rows []Row

	group   Group
	pending Projection     // the columns that were fetched and are not loaded
	lent    bool           // so that Rows point into pages
	pages   []parquet.Page // to give back
}

// lentBatches holds the memory of the batches that have been released.
var lentBatches = sync.Pool{New: func() any { return &Batch{lent: true} }}

// Decode returns the group's rows with all that was fetched. They are the caller's to keep.
func (g Group) Decode() ([]Row, error) {
	b, err := g.Give()
	defer b.Release()
	if err != nil {
		return nil, err
	}
	return b.Rows, b.Load(Projection{})
}

// Give returns a batch whose rows outlast its Release. A group yields only one batch.
func (g Group) Give() (*Batch, error) {
	b := new(Batch)
	return b, b.begin(g)
}

// Lend is Give for a caller that keeps few rows or none. It copies no text and allocates no row,
// so the rows are valid only until Release.
func (g Group) Lend() (*Batch, error) {
	b, _ := lentBatches.Get().(*Batch)
	return b, b.begin(g)
}

func (b *Batch) begin(g Group) error {
	b.group = g
	b.pending = g.projection
	count := g.file.file.Metadata().RowGroups[g.index].NumRows
	if count < 0 || count > maxGroupRows {
		return errors.New("its footer claims too many rows")
	}
	if g.window != nil {
		count = int64(g.window.To - g.window.From)
	}
	clear(b.Rows)
	b.Rows = slices.Grow(b.Rows[:0], int(count))[:count]
	for i := range b.Rows {
		row := &b.Rows[i]
		row.Layout = g.file.Layout
		row.DeletedAt = item.NoTime
		row.ExpiresAt = item.NoTime
	}
	return nil
}

// Load decodes those of some columns that were fetched, unless it already has.
func (b *Batch) Load(columns Projection) (err error) {
	defer recoverDamage(&err)
	g := b.group
	for i := range columns.columns {
		if b.pending.omitted[i] {
			continue
		}
		b.pending.omitted[i] = true
		d := columnDecoder{batch: b, column: &builtins[i], unit: unitOf(g.file.version)}
		if g.window != nil {
			err = g.eachPage(i, d.decodePage)
		} else {
			err = d.decode(g.file.chunk(g.index, i).PagesFrom(g.sectionAt(g.file.chunkSpan(g.index, i).start)))
		}
		if err != nil {
			return fmt.Errorf("column %s of row group %d: %w", builtins[i].Name, g.index, err)
		}
	}
	return nil
}

// SpoilLentRows makes Release overwrite the rows that were lent. Tests set it, so that a caller which keeps one fails.
var SpoilLentRows bool

func (b *Batch) spoil() {
	for _, page := range b.pages {
		data := page.Data()
		text, _ := data.ByteArray()
		clear(text)
	}
	clear(b.Rows)
}

// Release lets the batch's memory be used again.
func (b *Batch) Release() {
	if b.lent && SpoilLentRows {
		b.spoil()
	}
	for _, section := range b.group.sections {
		section.release()
	}
	for _, page := range b.pages {
		parquet.Release(page)
	}
	clear(b.pages)
	b.pages = b.pages[:0]
	b.group = Group{}
	if b.lent {
		lentBatches.Put(b)
	}
}

// hold returns a page's text in memory that lasts as long as the rows. It is never nil, which would be null.
func (b *Batch) hold(page parquet.Page, text []byte) []byte {
	if !b.lent || text == nil {
		return append([]byte{}, text...)
	}
	parquet.Retain(page)
	b.pages = append(b.pages, page)
	return text
}

// CloneRows returns copies without cells, which share no text with the rows. They take three allocations in all.
func CloneRows(rows []*Row) []*Row {
	size := 0
	for _, row := range rows {
		size += row.textSize()
	}
	text := make([]byte, 0, size)
	copies := make([]Row, len(rows))
	clones := make([]*Row, len(rows))
	for i, row := range rows {
		copies[i] = *row
		copies[i].Cells = nil
		copies[i].moveTo(text)
		text = text[row.textSize():row.textSize()]
		clones[i] = &copies[i]
	}
	return clones
}

// columnDecoder fills in one column of a row group's rows, which start out null.
// It panics if the pages hold too many rows, or values of another type.
type columnDecoder struct {
	batch  *Batch
	column *builtin
	unit   timeUnit
	done   int // rows that the pages so far have begun
}

func (d *columnDecoder) decode(pages *parquet.FilePages) error {
	defer pages.Close()
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) && d.done == len(d.batch.Rows) {
			return nil
		}
		if err != nil {
			return err
		}
		err = d.decodePage(page)
		parquet.Release(page)
		if err != nil {
			return err
		}
	}
}

func (d *columnDecoder) decodePage(page parquet.Page) error {
	levels := page.DefinitionLevels()
	switch {
	case page.NumNulls() == page.NumValues():
		d.take(int(page.NumRows()))
	case d.column.list != nil || page.Dictionary() != nil || len(levels) == 0:
		return d.decodeValues(page.Values())
	case d.column.time != nil:
		data := page.Data()
		d.assignTimes(levels, data.Int64())
	default:
		data := page.Data()
		text, offsets := data.ByteArray()
		d.assignTexts(levels, d.batch.hold(page, text), offsets)
	}
	return nil
}

// take returns the next rows.
func (d *columnDecoder) take(count int) []Row {
	d.done += count
	return slices.Clip(d.batch.Rows)[d.done-count : d.done]
}

func (d *columnDecoder) assignTimes(levels []byte, times []int64) {
	rows := d.take(len(levels))
	for i, level := range levels {
		if level != levelNull {
			*d.column.time(&rows[i]) = d.unit.decode(parquet.Int64Value(times[0]))
			times = times[1:]
		}
	}
}

// assignTexts makes the rows point into text, in which each value lies between two offsets.
func (d *columnDecoder) assignTexts(levels, text []byte, offsets []uint32) {
	rows := d.take(len(levels))
	for i, level := range levels {
		if level != levelNull {
			*d.column.text(&rows[i]) = text[offsets[0]:offsets[1]:offsets[1]]
			offsets = offsets[1:]
		}
	}
}

// decodeValues is the slow way, for lists and for the kinds of page that only other writers make.
func (d *columnDecoder) decodeValues(reader parquet.ValueReader) error {
	values := make([]parquet.Value, 128)
	for {
		n, err := reader.ReadValues(values)
		for _, value := range values[:n] {
			d.assignValue(value)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (d *columnDecoder) assignValue(value parquet.Value) {
	if value.RepetitionLevel() == 0 {
		d.done++
	}
	row := &d.batch.Rows[d.done-1]
	switch {
	case value.IsNull():
	case d.column.time != nil:
		*d.column.time(row) = d.unit.decode(value)
	case d.column.list != nil:
		*d.column.list(row) = append(*d.column.list(row), string(value.ByteArray()))
	default:
		*d.column.text(row) = append([]byte{}, value.ByteArray()...)
	}
}
