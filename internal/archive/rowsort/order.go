package rowsort

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"ttlarchive/internal/format"
)

// Order is an order of rows.
type Order struct {
	Compare func(a, b *format.Row) int
	// AppendKey appends bytes that decide most comparisons: a row with a lesser key must be less by Compare.
	// Compare is asked only about rows with the same key. Without it, they stay as they came.
	AppendKey func(dst []byte, row *format.Row) []byte
}

// ByIdentity is the order of a file, with the copy to keep before its duplicates.
var ByIdentity = Order{Compare: format.CompareCopies, AppendKey: func(dst []byte, row *format.Row) []byte {
	return AppendInt(AppendText(AppendText(dst, row.PK), row.SK), int64(row.DeletedAt))
}}

// AppendText appends a part of a key that orders texts by their bytes, with null first.
func AppendText(dst, text []byte) []byte {
	const null, end, zero = 0, 1, 2 // each follows a zero byte
	if text == nil {
		return append(dst, 0, null)
	}
	for i := bytes.IndexByte(text, 0); i >= 0; i = bytes.IndexByte(text, 0) {
		dst = append(append(dst, text[:i]...), 0, zero)
		text = text[i+1:]
	}
	return append(append(dst, text...), 0, end)
}

// AppendInt appends a part of a key that orders numbers.
func AppendInt(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
}

// keySort sorts rows as integers. Each has a few bytes of a row's key in its high bits, and the row's index
// in its low bits. Rows that tie are sorted again, by the next few bytes.
type keySort struct {
	key func(index uint64) []byte
	// breakTie sorts the indexes of rows with the same key.
	breakTie func(indexes []uint64)
	width    int    // of the piece of a key, in bytes
	mask     uint64 // of the index
}

// sortByKeys returns the indexes of so many rows, in order.
func sortByKeys(count int, key func(index uint64) []byte, breakTie func(indexes []uint64)) []uint64 {
	indexBytes := bits.Len(uint(count))/8 + 1
	s := keySort{key: key, breakTie: breakTie, width: 8 - indexBytes, mask: 1<<(8*indexBytes) - 1}
	indexes := make([]uint64, count)
	for i := range indexes {
		indexes[i] = uint64(i)
	}
	s.sort(indexes, 0)
	return indexes
}

// sort orders rows whose keys agree in the first depth bytes.
func (s *keySort) sort(indexes []uint64, depth int) {
	if len(indexes) < 2 {
		return
	}
	depth += s.shared(indexes, depth)
	ended := true
	for i, index := range indexes {
		rest := s.rest(index, depth)
		ended = ended && len(rest) == 0
		indexes[i] = firstBytes(rest)&^s.mask | index
	}
	if ended {
		s.breakTie(indexes)
		return
	}
	format.SortHighBits(indexes, bits.Len64(s.mask))
	tie := 0
	for i, entry := range indexes {
		indexes[i] &= s.mask
		if i+1 == len(indexes) || indexes[i+1]&^s.mask != entry&^s.mask {
			s.sort(indexes[tie:i+1], depth+s.width)
			tie = i + 1
		}
	}
}

func (s *keySort) rest(index uint64, depth int) []byte {
	key := s.key(index)
	return key[min(depth, len(key)):]
}

// shared counts the bytes from depth on that all the keys have in common, such as USER#.
func (s *keySort) shared(indexes []uint64, depth int) int {
	common := s.rest(indexes[0], depth)
	for i := 1; i < len(indexes) && len(common) > 0; i++ {
		rest := s.rest(indexes[i], depth)
		if bytes.HasPrefix(rest, common) {
			continue
		}
		n := 0
		for n < len(rest) && rest[n] == common[n] {
			n++
		}
		common = common[:n]
	}
	return len(common)
}

func firstBytes(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}
