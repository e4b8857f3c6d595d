// Package format defines what an archive holds: rows, typed columns, Parquet
// files, quarantine objects and their names. docs/format.md is its reference.
//
// Everything here is permanent once released. A file is self-describing, its
// rows are sorted by identity and unique, and its name fixes its content.
package format

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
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
