package archive

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"sort"
	"strconv"
	"sync/atomic"
	"unsafe"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// This file reads what a Reader keeps of a data file: its footer, and tables of its keys. It keeps no item.

// footer is an open file without a source.
type footer struct {
	File
	content *format.File
	groups  []rowGroup
	size    int
}

func (f *footer) memoryBytes() int { return f.size }

type rowGroup struct {
	file  *footer
	index int
	name  string // in the caches
	// least and greatest enclose its pks. Nil is open.
	least, greatest []byte
	// sortKeys is their span, once the group's keys have been read, and have all had one partition key.
	sortKeys atomic.Pointer[span]
}

func (g *rowGroup) mayHold(pk []byte) bool {
	return bytes.Compare(g.least, pk) <= 0 && (g.greatest == nil || bytes.Compare(pk, g.greatest) <= 0)
}

func (a *Archive) readFooter(ctx context.Context, listed *listedFile, keys format.Keys) (*footer, error) {
	file := listed.File
	opened := &footer{File: file}
	err := a.withFile(ctx, file, &ReadOptions{firstColumns: true}, func(f *openFile) error {
		defer f.dropTail()
		opened.content = f.content
		return f.wrapReadError(f.content.ReadPageIndex())
	})
	if err != nil {
		return nil, err
	}
	opened.size = opened.content.MemoryBytes()
	if opened.content.Layout.Keys != keys {
		// It has no item of the table, unless its footer is damaged. Only the hash can tell.
		return opened, a.eachStoredRow(ctx, file, &ReadOptions{Thorough: true, needsItems: never}, func(*format.Row) {})
	}
	opened.groups = make([]rowGroup, opened.content.Groups())
	for i := range opened.groups {
		g := &opened.groups[i]
		g.file = opened
		g.index = i
		g.name = listed.version + " " + strconv.Itoa(i)
		if i == 0 {
			continue
		}
		// A footer has no checksum. So it takes the bounds on both sides of a border to rule a key out.
		_, last := opened.content.KeyBounds(i - 1)
		first, _ := opened.content.KeyBounds(i)
		if border := [][]byte{last, first}; last != nil && first != nil {
			g.least = slices.MinFunc(border, bytes.Compare)
			opened.groups[i-1].greatest = slices.MaxFunc(border, bytes.Compare)
		}
	}
	return opened, nil
}

// withWindow lends use the rows of a window, as soon as there is memory for them. Its error is the file's fault.
func (a *Archive) withWindow(ctx context.Context, file *footer, w format.Window, use func([]format.Row) error) error {
	weight := min(max(file.content.WindowBytes(w), fetchedBytes/windowsInFlight), fetchedBytes)
	if err := a.fetching.Acquire(ctx, weight); err != nil {
		return err
	}
	defer a.fetching.Release(weight)
	f := &openFile{File: file.File, archive: a, source: store.NewReader(ctx, a.store, file.Object)}
	group, err := file.content.From(f.source).FetchWindow(w)
	if err != nil {
		return f.wrapReadError(err)
	}
	if err := a.decoding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.decoding.Release(1)
	batch, err := group.Lend()
	defer batch.Release()
	if err == nil {
		err = batch.Load(w.Columns)
	}
	if err == nil {
		err = use(batch.Rows)
	}
	return f.wrapReadError(err)
}

// keyTable says which rows of a row group each key has, in DynamoDB's order. It has no pointer for each key.
type keyTable struct {
	text []byte
	keys []tableKey
}

type tableKey struct {
	pk, order piece // of text
	rows      piece
}

type piece struct{ from, to uint32 }

func (t *keyTable) memoryBytes() int { return cap(t.text) + cap(t.keys)*int(unsafe.Sizeof(tableKey{})) }

func (t *keyTable) textOf(p piece) []byte { return t.text[p.from:p.to] }

func (t *keyTable) keep(text []byte) piece {
	t.text = append(t.text, text...)
	return piece{from: uint32(len(t.text) - len(text)), to: uint32(len(t.text))}
}

func (t *keyTable) compare(key tableKey, pk, order []byte) int {
	if c := bytes.Compare(t.textOf(key.pk), pk); c != 0 {
		return c
	}
	return bytes.Compare(t.textOf(key.order), order)
}

// within returns the keys of a partition that lie in a span.
func (t *keyTable) within(pk []byte, s span) []tableKey {
	keys := t.keys[sort.Search(len(t.keys), func(i int) bool { return t.compare(t.keys[i], pk, s.from) >= 0 }):]
	return keys[:sort.Search(len(keys), func(i int) bool {
		return !bytes.Equal(t.textOf(keys[i].pk), pk) || !s.has(t.textOf(keys[i].order))
	})]
}

// keyHashes has a hash of each row's key in a row group. It is far smaller than a keyTable, and spares
// the lookup of one item the groups that hold only other items of its partition.
type keyHashes []uint32

func (h keyHashes) memoryBytes() int { return 4 * len(h) }

var keySeed = maphash.MakeSeed()

func hashKey(pk, sk []byte) uint32 {
	return uint32(maphash.Bytes(keySeed, pk)>>32 ^ maphash.Bytes(keySeed, sk))
}

// readKeyTable reads the keys of one partition, or of all if pk is nil. It notes what it learns of the whole group.
func (r *Reader) readKeyTable(ctx context.Context, a *Archive, g *rowGroup, pk []byte) (table *keyTable, _ error) {
	window := format.Window{Group: g.index, To: g.file.content.GroupRows(g.index), Columns: format.KeyColumns}
	err := a.withWindow(ctx, g.file, window, func(rows []format.Row) error {
		hashes := make(keyHashes, len(rows))
		first, end := 0, 0
		for i := range rows {
			if i > 0 && format.CompareKeys(&rows[i-1], &rows[i]) > 0 {
				return errUnsorted
			}
			hashes[i] = hashKey(rows[i].PK, rows[i].SK)
			if pk != nil && !bytes.Equal(rows[i].PK, pk) {
				continue
			}
			if end == 0 {
				first = i
			}
			end = i + 1
		}
		r.hashes.add(g.name, hashes)
		table = newKeyTable(rows[first:end], first)
		if end > 0 && bytes.Equal(rows[0].PK, rows[len(rows)-1].PK) {
			least, greatest := table.keys[0].order, table.keys[len(table.keys)-1].order
			g.sortKeys.Store(&span{from: bytes.Clone(table.textOf(least)), before: successor(table.textOf(greatest))})
		}
		return nil
	})
	return table, err
}

// newKeyTable takes rows in the order of a file, and the number of the first.
func newKeyTable(rows []format.Row, first int) *keyTable {
	t := &keyTable{keys: make([]tableKey, 0, len(rows))}
	var pk piece
	for i := range rows {
		row := &rows[i]
		number := uint32(first + i)
		if i > 0 && format.CompareKeys(&rows[i-1], row) == 0 {
			t.keys[len(t.keys)-1].rows.to++
			continue
		}
		if !bytes.Equal(t.textOf(pk), row.PK) {
			pk = t.keep(row.PK)
		}
		order := t.keep(SortOrder(row.Layout.Keys.Sort.Type, row.SK))
		t.keys = append(t.keys, tableKey{pk: pk, order: order, rows: piece{from: number, to: number + 1}})
	}
	slices.SortFunc(t.keys, func(a, b tableKey) int {
		return cmp.Or(t.compare(a, t.textOf(b.pk), t.textOf(b.order)), cmp.Compare(a.rows.from, b.rows.from))
	})
	return t
}
