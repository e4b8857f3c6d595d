package archive

import (
	"bytes"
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

// keyTable says which rows of a row group each key of one partition has, in DynamoDB's order.
// It has no pointer for each key.
type keyTable struct {
	text []byte
	keys []tableKey
}

type tableKey struct {
	order piece // of text
	rows  piece
}

type piece struct{ from, to uint32 }

func (t *keyTable) memoryBytes() int { return cap(t.text) + cap(t.keys)*int(unsafe.Sizeof(tableKey{})) }

func (t *keyTable) orderOf(key tableKey) []byte { return t.text[key.order.from:key.order.to] }

// within returns the keys that lie in a span.
func (t *keyTable) within(s span) []tableKey {
	first := sort.Search(len(t.keys), func(i int) bool { return bytes.Compare(t.orderOf(t.keys[i]), s.from) >= 0 })
	keys := t.keys[first:]
	return keys[:sort.Search(len(keys), func(i int) bool { return !s.has(t.orderOf(keys[i])) })]
}

// newKeyTable takes all the rows of a group.
func newKeyTable(rows []format.Row, pk []byte) (*keyTable, error) {
	t := new(keyTable)
	for i := range rows {
		row := &rows[i]
		switch step := format.CompareKeys(&rows[max(i-1, 0)], row); {
		case step > 0:
			return nil, errUnsorted
		case !bytes.Equal(row.PK, pk):
		case step == 0 && i > 0:
			t.keys[len(t.keys)-1].rows.to++
		default:
			order := piece{from: uint32(len(t.text))}
			t.text = append(t.text, SortOrder(row.Layout.Keys.Sort.Type, row.SK)...)
			order.to = uint32(len(t.text))
			t.keys = append(t.keys, tableKey{order: order, rows: piece{from: uint32(i), to: uint32(i + 1)}})
		}
	}
	slices.SortStableFunc(t.keys, func(a, b tableKey) int { return bytes.Compare(t.orderOf(a), t.orderOf(b)) })
	return t, nil
}

// keyHashes has the sorted hashes of a row group's keys, and of its partition keys alone. It spares a lookup
// the files that the key index lacks, and a lookup of one item the groups with only other items of its partition.
type keyHashes []uint32

func (h keyHashes) memoryBytes() int { return 4 * cap(h) }

var keySeed = maphash.MakeSeed()

func hashKey(pk, sk []byte) uint32 {
	return uint32(maphash.Bytes(keySeed, pk)>>32 ^ maphash.Bytes(keySeed, sk))
}

func newKeyHashes(rows []format.Row) keyHashes {
	hashes := make(keyHashes, 0, 2*len(rows))
	for i := range rows {
		hashes = append(hashes, hashKey(rows[i].PK, nil), hashKey(rows[i].PK, rows[i].SK))
	}
	slices.Sort(hashes)
	return slices.Clone(slices.Compact(hashes))
}

// mayHave takes a nil sk for any.
func (h keyHashes) mayHave(pk, sk []byte) bool {
	_, found := slices.BinarySearch(h, hashKey(pk, sk))
	return found
}

// readKeyTable shows see all the rows of the group, and notes the span of its sort keys.
func (a *Archive) readKeyTable(
	ctx context.Context, g *rowGroup, pk []byte, see func([]format.Row),
) (table *keyTable, _ error) {
	window := format.Window{Group: g.index, To: g.file.content.GroupRows(g.index), Columns: format.KeyColumns}
	err := a.withWindow(ctx, g.file, window, func(rows []format.Row) (err error) {
		if table, err = newKeyTable(rows, pk); err != nil {
			return err
		}
		see(rows)
		if bytes.Equal(rows[0].PK, pk) && bytes.Equal(rows[len(rows)-1].PK, pk) {
			least, greatest := table.orderOf(table.keys[0]), table.orderOf(table.keys[len(table.keys)-1])
			g.sortKeys.Store(&span{from: bytes.Clone(least), before: successor(greatest)})
		}
		return nil
	})
	return table, err
}
