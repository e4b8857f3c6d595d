// Package format defines what an archive holds: rows, typed columns, Parquet
// files, quarantine objects and their names. docs/format.md is its reference.
//
// Everything here is permanent once released. A file is self-describing, its
// rows are sorted by identity and unique, and its name fixes its content.
package format

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"unsafe"

	"ttlarchive/internal/item"
)

// Row is one deletion. A nil field is null.
type Row struct {
	PK, SK         []byte
	Reason         []byte
	DeletedAt      item.Time
	ExpiresAt      item.Time
	Item           []byte
	ItemTypes      []byte
	SourceTable    []byte
	SourceRegion   []byte
	EventID        []byte
	SequenceNumber []byte
	Excluded       []string
	CastErrors     []string

	Layout *Layout // of the file that the row is from, or is meant for
	Cells  []Cell  // one for each typed column of Layout, once Derive has run
}

// Layout is what the rows of one file have in common.
type Layout struct {
	Keys    Keys
	Columns Columns
}

// Equal reports whether two layouts describe the same keys and columns.
func (l *Layout) Equal(other *Layout) bool {
	return l.Keys == other.Keys && slices.EqualFunc(l.Columns, other.Columns, Column.Equal)
}

// Keys says which attributes pk and sk are.
type Keys struct {
	Partition Key `json:"partition,omitzero"`
	Sort      Key `json:"sort,omitzero"`
}

// Describe gives the names and types, for a message.
func (k Keys) Describe() string {
	text := fmt.Sprintf("%q (%v)", k.Partition.Name, k.Partition.Type)
	if k.Sort != (Key{}) {
		text += fmt.Sprintf(" and %q (%v)", k.Sort.Name, k.Sort.Type)
	}
	return text
}

// Key is a key attribute. The zero Key means that there is none.
type Key struct {
	Name string    `json:"name"`
	Type item.Type `json:"type"`
}

// Time is when the row was deleted or, if that is not known, when it expired. It may be item.NoTime.
func (r *Row) Time() item.Time {
	if r.DeletedAt != item.NoTime {
		return r.DeletedAt
	}
	return r.ExpiresAt
}

// Day is the partition that the row belongs in. It never depends on the clock.
func (r *Row) Day() Day {
	t := r.Time()
	// An imported item's TTL of -1 means "never", and is no day in 1969.
	if t == item.NoTime || t < 0 && Reason(r.Reason) == ReasonImported {
		return Undated
	}
	return DayOf(t)
}

// Texts lists the row's string columns, for code that treats them all alike.
func (r *Row) Texts() [9]*[]byte {
	return [...]*[]byte{
		&r.PK, &r.SK, &r.Reason, &r.Item, &r.ItemTypes, &r.SourceTable, &r.SourceRegion, &r.EventID, &r.SequenceNumber,
	}
}

// Clone returns a copy without cells, which shares no text with r.
func (r *Row) Clone() *Row {
	clone := *r
	clone.Cells = nil
	clone.moveTo(make([]byte, 0, r.textSize()))
	return &clone
}

// moveTo copies the row's text into buffer, which has the capacity for it.
func (r *Row) moveTo(buffer []byte) {
	for _, text := range r.Texts() {
		if *text != nil {
			buffer = append(buffer, *text...)
			*text = slices.Clip(buffer)
			buffer = buffer[len(buffer):]
		}
	}
}

// Size estimates the memory that the row holds. Cells that share memory each count in full.
func (r *Row) Size() int {
	return int(unsafe.Sizeof(*r)) + r.textSize() + len(r.Cells)*int(unsafe.Sizeof(Cell{})) + r.CellBytes()
}

// CellBytes is the size of the strings and arrays in the row's typed columns.
func (r *Row) CellBytes() int {
	size := 0
	for i := range r.Cells {
		size += r.Cells[i].size()
	}
	return size
}

// sharedBytes is the part of CellBytes that takes no memory, since it is shared with another cell.
func (r *Row) sharedBytes() int {
	size := 0
	for i := range r.Cells {
		if r.Cells[i].shared {
			size += r.Cells[i].size()
		}
	}
	return size
}

func (r *Row) textSize() int {
	return len(r.PK) + len(r.SK) + len(r.Reason) + len(r.Item) + len(r.ItemTypes) +
		len(r.SourceTable) + len(r.SourceRegion) + len(r.EventID) + len(r.SequenceNumber)
}

// Reason is why an item was removed: a value of the column reason.
type Reason string

// The reasons.
const (
	ReasonTTL         Reason = "ttl"
	ReasonTTLInferred Reason = "ttl_inferred"
	ReasonApplication Reason = "application"
	// ReasonImported is an item that had no stream record, as in an export.
	ReasonImported Reason = "imported"
)

// Reasons lists them all.
var Reasons = []Reason{ReasonTTL, ReasonTTLInferred, ReasonApplication, ReasonImported}

// AppendEventID appends the id of a record that has none to rely on. The image
// must be whole, with nothing excluded yet.
func AppendEventID(dst []byte, keys, image item.Value, deletedAt item.Time, sequenceNumber []byte) []byte {
	hash := sha256.New()
	keys.HashFingerprint(hash)
	image.HashFingerprint(hash)
	hash.Write(binary.BigEndian.AppendUint64(nil, uint64(deletedAt)))
	hash.Write(sequenceNumber)
	return hex.AppendEncode(dst, hash.Sum(nil)[:hashBytes])
}

// AppendImportedID appends the id of a row that had no stream record. With the keys, it says which life of an
// item the row is, so two imports that race store one row.
func (r *Row) AppendImportedID(dst []byte) []byte {
	dst = append(dst, ReasonImported...)
	if r.ExpiresAt == item.NoTime {
		return dst
	}
	return strconv.AppendInt(append(dst, '-'), int64(r.ExpiresAt), 10)
}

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

// Arena holds the text of many rows in a few large blocks, so that a row
// costs no allocation of its own. The zero Arena is ready to use.
type Arena struct {
	blocks [][]byte
	full   int // blocks that have no space left
}

const arenaBlock = 1 << 20

// Keep returns a copy of text. Nil stays nil, and empty stays empty.
func (a *Arena) Keep(text []byte) []byte {
	if text == nil {
		return nil
	}
	return append(a.allocate(len(text)), text...)
}

// allocate returns an empty slice with exactly that capacity.
func (a *Arena) allocate(size int) []byte {
	for a.full < len(a.blocks) && cap(a.blocks[a.full])-len(a.blocks[a.full]) < size {
		a.full++
	}
	if a.full == len(a.blocks) {
		// Blocks start small, since most files hold few rows.
		a.blocks = append(a.blocks, make([]byte, 0, max(arenaBlock>>max(8-len(a.blocks), 0), size)))
	}
	block := a.blocks[a.full]
	start := len(block)
	end := len(block) + size
	a.blocks[a.full] = block[:end]
	return block[start:start:end]
}

// KeepRow makes the row independent of the memory that its text points into.
func (a *Arena) KeepRow(row *Row) {
	row.moveTo(a.allocate(row.textSize()))
	for i := range row.Cells {
		cell := &row.Cells[i]
		if cell.shared {
			cell.text = row.Cells[cell.owner].text
		} else {
			cell.text = a.Keep(cell.text)
		}
	}
}

// Reset discards everything kept. Up to 24 MB of blocks are used again.
func (a *Arena) Reset() {
	reusable := a.blocks[:0]
	budget := 24 * arenaBlock
	for _, block := range a.blocks {
		budget -= cap(block)
		if budget >= 0 {
			reusable = append(reusable, block[:0])
		}
	}
	clear(a.blocks[len(reusable):])
	a.blocks = reusable
	a.full = 0
}
