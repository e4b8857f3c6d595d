package format

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Compare orders rows by identity. Zero means that they are the same deletion.
func Compare(a, b *Row) int {
	if c := CompareKeys(a, b); c != 0 {
		return c
	}
	return cmp.Or(
		cmp.Compare(a.DeletedAt, b.DeletedAt),
		cmp.Compare(len(a.SequenceNumber), len(b.SequenceNumber)),
		compareText(a.SequenceNumber, b.SequenceNumber),
		compareText(a.EventID, b.EventID),
	)
}

// CompareKeys is the first part of Compare: zero means the same item.
func CompareKeys(a, b *Row) int {
	if c := compareText(a.PK, b.PK); c != 0 {
		return c
	}
	return compareText(a.SK, b.SK)
}

// CompareCopies is Compare, but puts the copy to keep before its duplicates:
// the one with more excluded, so that a crash cannot undo a redaction, and
// then the one that names its table. Typed columns and then the content break any remaining
// tie, so that all readers show the same copy, and a merge keeps it.
func CompareCopies(a, b *Row) int {
	if c := Compare(a, b); c != 0 {
		return c
	}
	if c := cmp.Or(cmp.Compare(len(b.Excluded), len(a.Excluded)), compareText(b.SourceTable, a.SourceTable)); c != 0 {
		return c
	}
	if c := cmp.Or(compareLayouts(a.Layout, b.Layout), cmp.Compare(len(a.CastErrors), len(b.CastErrors))); c != 0 {
		return c
	}
	return compareContent(a, b)
}

// compareContent orders the copies that two exports, or two settings, have made of one row. The columns
// that WithoutItems reads decide first, so that a count picks as a search does. Then an item beats none.
func compareContent(a, b *Row) int {
	return cmp.Or(
		compareText(a.Reason, b.Reason),
		cmp.Compare(b.ExpiresAt, a.ExpiresAt),
		slices.Compare(a.Excluded, b.Excluded),
		compareText(b.Item, a.Item),
		compareText(b.ItemTypes, a.ItemTypes),
		compareText(b.SourceRegion, a.SourceRegion),
	)
}

// compareLayouts puts the layout with more typed columns first. Among equals the
// order means nothing, but is always the same.
func compareLayouts(a, b *Layout) int {
	if a == b || a == nil || b == nil {
		return 0
	}
	if c := cmp.Compare(len(b.Columns), len(a.Columns)); c != 0 {
		return c
	}
	return slices.CompareFunc(a.Columns, b.Columns, func(a, b Column) int {
		c := cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Path.String(), b.Path.String()))
		switch {
		case c != 0 || a.Deep == b.Deep:
			return c
		case a.Deep: // it may have a value where the other has null
			return -1
		}
		return 1
	})
}

// compareText orders by bytes, with null before the empty string.
func compareText(a, b []byte) int {
	if c := bytes.Compare(a, b); c != 0 || (a == nil) == (b == nil) {
		return c
	}
	if a == nil {
		return -1
	}
	return 1
}

// SortUnique puts rows in the order of a file and drops the duplicates.
//
// It sorts integers first, which is several times faster than following pointers. Each integer has the first bytes
// in which the keys differ in its high bits, and the row's index in its low bits. Only ties are compared in full.
func SortUnique(rows []*Row) []*Row {
	shared := sharedKeyBytes(rows)
	indexBits := bits.Len(uint(len(rows)))
	indexMask := uint64(1)<<indexBits - 1
	order := make([]uint64, len(rows))
	for i, row := range rows {
		var keyStart [8]byte
		copy(keyStart[:], row.PK[shared:])
		order[i] = binary.BigEndian.Uint64(keyStart[:])&^indexMask | uint64(i)
	}
	SortHighBits(order, indexBits)

	sorted := make([]*Row, 0, len(rows))
	tieStart := 0
	for i, entry := range order {
		sorted = append(sorted, rows[entry&indexMask])
		if i+1 < len(order) && order[i+1]&^indexMask == entry&^indexMask {
			continue
		}
		if tie := sorted[tieStart:]; len(tie) > 1 {
			slices.SortFunc(tie, CompareCopies)
			tie = slices.CompactFunc(tie, func(a, b *Row) bool { return Compare(a, b) == 0 })
			sorted = sorted[:tieStart+len(tie)]
		}
		tieStart = len(sorted)
	}
	return sorted
}

// sharedKeyBytes is the length of what every key starts with, such as USER#.
func sharedKeyBytes(rows []*Row) int {
	if len(rows) == 0 {
		return 0
	}
	shared := rows[0].PK
	for _, row := range rows {
		for !bytes.HasPrefix(row.PK, shared) {
			shared = shared[:len(shared)-1]
		}
	}
	return len(shared)
}

// SortHighBits sorts numbers whose lowest bits are in order already. It is a radix sort, a byte at a time.
func SortHighBits(numbers []uint64, lowBits int) {
	const few = 256
	if len(numbers) < few {
		slices.Sort(numbers)
		return
	}
	from := numbers
	to := make([]uint64, len(numbers))
	for shift := uint(lowBits &^ 7); shift < 64; shift += 8 {
		var places [256]int
		for _, n := range from {
			places[byte(n>>shift)]++
		}
		next := 0
		for digit, count := range places {
			places[digit] = next
			next += count
		}
		for _, n := range from {
			digit := byte(n >> shift)
			to[places[digit]] = n
			places[digit]++
		}
		from, to = to, from
	}
	copy(numbers, from)
}
