package rowsort

import (
	"encoding/binary"
	"iter"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

const (
	// bytesPerRow is what a row takes besides its record and its key: two slices, and its place in the order.
	bytesPerRow = 32
	// chunkBytes of records are allocated at a time.
	chunkBytes = 1 << 20
	// slabRows are unpacked at a time.
	slabRows = 100
)

// buffer holds rows in the order in which they came, each as a record and a key.
type buffer struct {
	records, keys byteList
	scratch       []byte
	size          int
}

func (b *buffer) add(row *format.Row, layout int, order Order) {
	b.size += b.records.add(appendRecord(b.records.room(maxRecordBytes(row)), row, layout))
	b.scratch = order.AppendKey(b.scratch[:0], row)
	b.size += b.keys.add(append(b.keys.room(len(b.scratch)), b.scratch...))
	b.size += bytesPerRow
}

// reset empties the buffer, and keeps its memory.
func (b *buffer) reset() {
	b.records.reset()
	b.keys.reset()
	b.size = 0
}

// sort returns the indexes of the records, in order.
func (b *buffer) sort(order Order, layouts []*format.Layout) []uint64 {
	if order.Compare == nil {
		return sortByKeys(len(b.keys.places), b.keys.at, func([]uint64) {})
	}
	var first, second format.Row
	compare := func(i, j uint64) int {
		parseRecord(&first, b.records.at(i), layouts)
		parseRecord(&second, b.records.at(j), layouts)
		return order.Compare(&first, &second)
	}
	return sortByKeys(len(b.keys.places), b.keys.at, func(indexes []uint64) { slices.SortFunc(indexes, compare) })
}

// sorted yields the records in order.
func (b *buffer) sorted(order Order, layouts []*format.Layout) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, index := range b.sort(order, layouts) {
			if !yield(b.records.at(index)) {
				return
			}
		}
	}
}

// cursor returns the rows in order. They point into the buffer, which must not be used again.
func (b *buffer) cursor(slabs *slabPool, order Order, layouts []*format.Layout) Cursor {
	indexes := b.sort(order, layouts)
	records := b.records
	return slabs.cursor(func(s *slab) error {
		s.rows = resized(s.rows, min(len(indexes), slabRows))
		for i := range s.rows {
			parseRecord(&s.rows[i], records.at(indexes[i]), layouts)
		}
		indexes = indexes[len(s.rows):]
		return nil
	})
}

// byteList is a list of byte strings in a few large chunks.
type byteList struct {
	chunks [][]byte
	last   int // the chunk that is being filled
	places []place
}

type place struct{ chunk, start, end uint32 }

// room returns an empty slice with at least that capacity, to be filled and given to add.
func (l *byteList) room(size int) []byte {
	for l.last < len(l.chunks) && cap(l.chunks[l.last])-len(l.chunks[l.last]) < size {
		l.last++
	}
	if l.last == len(l.chunks) {
		// Chunks start small, since most sorts are.
		l.chunks = append(l.chunks, make([]byte, 0, max(chunkBytes>>max(8-len(l.chunks), 0), size)))
	}
	chunk := l.chunks[l.last]
	return chunk[len(chunk):]
}

// add returns the size of what it has added.
func (l *byteList) add(filled []byte) int {
	start := len(l.chunks[l.last])
	end := start + len(filled)
	l.chunks[l.last] = l.chunks[l.last][:end]
	l.places = append(l.places, place{chunk: uint32(l.last), start: uint32(start), end: uint32(end)})
	return len(filled)
}

func (l *byteList) at(index uint64) []byte {
	p := l.places[index]
	return l.chunks[p.chunk][p.start:p.end]
}

func (l *byteList) reset() {
	// A chunk of another size might be passed over from now on.
	l.chunks = slices.DeleteFunc(l.chunks, func(chunk []byte) bool { return cap(chunk) != chunkBytes })
	for i := range l.chunks {
		l.chunks[i] = l.chunks[i][:0]
	}
	l.last = 0
	l.places = l.places[:0]
}

// layoutTable numbers layouts, so that a record needs no pointer.
type layoutTable struct {
	all     []*format.Layout // only grows
	indexes map[*format.Layout]int
	last    int
}

func (t *layoutTable) indexOf(layout *format.Layout) int {
	if t.all != nil && t.all[t.last] == layout {
		return t.last
	}
	if t.indexes == nil {
		t.indexes = map[*format.Layout]int{}
	}
	index, known := t.indexes[layout]
	if !known {
		index = len(t.all)
		t.indexes[layout] = index
		t.all = append(t.all, layout)
	}
	t.last = index
	return index
}

// A record is a row's two times in 8 bytes each, the index of its layout in 4, its texts, and its two lists.
// A text is a varint of its length plus one, or 0 for null, and then its bytes. A list is texts, and then a null.
const recordHeadBytes = 20

func maxRecordBytes(row *format.Row) int {
	size := recordHeadBytes + 2
	for _, text := range row.Texts() {
		size += binary.MaxVarintLen32 + len(*text)
	}
	for _, list := range [...][]string{row.Excluded, row.CastErrors} {
		for _, element := range list {
			size += binary.MaxVarintLen32 + len(element)
		}
	}
	return size
}

func appendRecord(dst []byte, row *format.Row, layout int) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(row.DeletedAt))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(row.ExpiresAt))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(layout))
	for _, text := range row.Texts() {
		if *text == nil {
			dst = append(dst, 0)
		} else {
			dst = append(binary.AppendUvarint(dst, uint64(len(*text))+1), *text...)
		}
	}
	for _, list := range [...][]string{row.Excluded, row.CastErrors} {
		for _, element := range list {
			dst = append(binary.AppendUvarint(dst, uint64(len(element))+1), element...)
		}
		dst = append(dst, 0)
	}
	return dst
}

// parseRecord makes row point into the first of some records, and returns the others.
func parseRecord(row *format.Row, records []byte, layouts []*format.Layout) (rest []byte) {
	row.DeletedAt = item.Time(binary.LittleEndian.Uint64(records))
	row.ExpiresAt = item.Time(binary.LittleEndian.Uint64(records[8:]))
	row.Layout = layouts[binary.LittleEndian.Uint32(records[16:])]
	row.Cells = nil
	rest = records[recordHeadBytes:]
	for _, text := range row.Texts() {
		if end := int(rest[0]); 0 < end && end < 0x80 { // the usual text, without the cost of a call
			*text, rest = rest[1:end:end], rest[end:]
		} else {
			*text, rest = cutText(rest)
		}
	}
	row.Excluded, rest = cutList(rest)
	row.CastErrors, rest = cutList(rest)
	return rest
}

func cutText(data []byte) (text, rest []byte) {
	n, width := binary.Uvarint(data)
	if n == 0 {
		return nil, data[1:]
	}
	end := width + int(n) - 1
	return data[width:end:end], data[end:]
}

func cutList(data []byte) (list []string, rest []byte) {
	for data[0] != 0 {
		var element []byte
		element, data = cutText(data)
		list = append(list, string(element))
	}
	return list, data[1:]
}
