package importer

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// origin is where a new row is from.
type origin struct {
	keys     format.Keys
	exported item.Time // or 0 if it is not known
	copied   bool      // from another archive
}

// origins gives each origin a Layout of its own, since that is all that a row takes through the sorter besides
// its columns. A row that the archive holds already has no Layout.
type origins struct {
	mu      sync.Mutex
	layouts map[origin]*format.Layout
	of      map[*format.Layout]origin
}

func (o *origins) layoutFor(from origin) *format.Layout {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.layouts == nil {
		o.layouts = map[origin]*format.Layout{}
		o.of = map[*format.Layout]origin{}
	}
	if o.layouts[from] == nil {
		o.layouts[from] = &format.Layout{Keys: from.keys}
		o.of[o.layouts[from]] = from
	}
	return o.layouts[from]
}

// addStored adds rows of the archive to a sorter.
func addStored(sorter *rowsort.Sorter, rows []*format.Row) error {
	for _, row := range rows {
		row.Layout = nil
	}
	return sorter.Add(rows)
}

// compareLives returns zero for two rows with the same key and expiry. A row without a key stands for itself.
func compareLives(a, b *format.Row) int {
	if a.ExpiresAt != b.ExpiresAt {
		return cmp.Compare(a.ExpiresAt, b.ExpiresAt)
	}
	if a.PK == nil {
		return format.Compare(a, b)
	}
	return format.CompareKeys(a, b)
}

var byLife = rowsort.Order{Compare: compareLives, AppendKey: func(dst []byte, row *format.Row) []byte {
	return rowsort.AppendText(rowsort.AppendText(rowsort.AppendInt(dst, int64(row.ExpiresAt)), row.PK), row.SK)
}}

// witnessesAtOnce are allocated together.
const witnessesAtOnce = 32

// eachLife calls use with the rows of one life after another, in the order of expiry. Use may keep them.
func eachLife(sorter *rowsort.Sorter, use func(life) error) error {
	var l life
	var spare []witness
	err := rowsort.Merge(sorter.Cursors(), compareLives, func(row *format.Row) error {
		if len(l) > 0 && compareLives(l[0].Row, row) != 0 {
			if err := use(slices.Clip(l)); err != nil {
				return err
			}
			l = l[len(l):]
		}
		if len(spare) == 0 {
			spare = make([]witness, witnessesAtOnce)
			l = slices.Grow(l, witnessesAtOnce)
		}
		spare[0].Row = row
		l = append(l, &spare[0])
		spare = spare[1:]
		return nil
	})
	if err != nil || len(l) == 0 {
		return err
	}
	return use(l)
}

// life is what the archive and the sources have of one key and expiry.
type life []*witness

// isLoneNewRow is true of most lives of most imports.
func (l life) isLoneNewRow() bool { return len(l) == 1 && l[0].isNew() }

// witness is one row of a life.
type witness struct {
	*format.Row
	origin
	// These are set for an imported row, if the ledger has or gets anything of it.
	id       ledger.CopyID
	standing ledger.Standing

	fate fate
	// latest is the time of the latest export that had the row's item, if the row is kept or stored.
	latest item.Time
}

func (w *witness) isNew() bool    { return w.Layout != nil }
func (w *witness) isStored() bool { return w.Layout == nil }

// asOf is the time of the row's export, or 0. An item can change back, so a new row has only its own source's time.
func (w *witness) asOf() item.Time {
	if w.isNew() {
		return w.exported
	}
	return w.standing.Exported
}

// fate is what becomes of a witness.
type fate int

const (
	// Of a stored row:
	kept fate = iota
	outranked
	outdated
	// Of a new row:
	toStore
	redundant
	inConflict // with a stored row
	inRivalry  // with another new row
)

// judge gives each row its fate, so that each deletion is left with its best evidence: the stream's row, or else an
// incremental export's, or else the latest export's. With replace, a new item wins where nothing tells which is later.
func (l life) judge(replace bool) {
	if l.isLoneNewRow() {
		l[0].fate = toStore
		return
	}
	// The order is total, so the same sources give the same files, however they are read.
	slices.SortFunc(l, func(a, b *witness) int {
		return cmp.Or(
			format.Compare(a.Row, b.Row),
			cmp.Compare(len(a.Excluded), len(b.Excluded)),
			cmp.Compare(len(b.Item), len(a.Item)),
			bytes.Compare(b.SourceTable, a.SourceTable),
			bytes.Compare(a.Item, b.Item),
			bytes.Compare(b.ItemTypes, a.ItemTypes),
		)
	})
	for rest := l; len(rest) > 0; {
		n := 1
		for n < len(rest) && format.Compare(rest[0].Row, rest[n].Row) == 0 {
			n++
		}
		if archive.IsImported(rest[0].Row) {
			l.judgeImported(rest[:n], replace)
		} else {
			keepOne(rest[:n])
		}
		rest = rest[n:]
	}
}

// keepOne keeps copies that agree, and stores a new one only if it has what the archive lacks.
func keepOne(copies []*witness) {
	for _, w := range copies {
		w.fate = kept
	}
	for _, w := range copies {
		if w.isStored() {
			continue
		}
		isCovered := slices.ContainsFunc(copies, func(other *witness) bool {
			return (other.isStored() || other.fate == toStore) && isAsFull(other.Row, w.Row)
		})
		w.fate = toStore
		if isCovered {
			w.fate = redundant
		}
	}
}

// isAsFull reports whether a copy lacks nothing that another has.
func isAsFull(row, other *format.Row) bool {
	return (row.Item != nil || other.Item == nil) &&
		!slices.ContainsFunc(row.Excluded, func(path string) bool { return !slices.Contains(other.Excluded, path) })
}

// judgeImported judges the imported rows of one identity.
func (l life) judgeImported(copies []*witness, replace bool) {
	var versions []*version
	for _, w := range copies {
		switch {
		case w.isStored() && w.standing.Verdict == ledger.Outranked:
			w.fate = outranked
		case w.isStored() && w.standing.Verdict == ledger.Outdated:
			w.fate = outdated
		case w.isNew() && l.outranks(w):
			w.fate = redundant
		case w.ExpiresAt != item.NoTime && l.outranks(w): // a key alone does not show that the life is the same
			w.fate = outranked
		default:
			versions = addToVersion(versions, w)
		}
	}
	if len(versions) > 0 {
		chooseVersion(versions, replace)
	}
}

func (l life) outranks(w *witness) bool {
	return slices.ContainsFunc(l, func(other *witness) bool {
		return archive.Outranks(other.Row, w.Row) && (other.Item != nil || w.Item == nil)
	})
}

// version is the copies of an imported row that hold the same item.
type version struct {
	copies            []*witness
	exported          item.Time // the latest that is known, or 0
	hasNew, hasStored bool
}

func addToVersion(versions []*version, w *witness) []*version {
	i := slices.IndexFunc(versions, func(v *version) bool { return sameItem(v.copies[0].Row, w.Row) })
	if i < 0 {
		i = len(versions)
		versions = append(versions, new(version))
	}
	v := versions[i]
	v.copies = append(v.copies, w)
	v.exported = max(v.exported, w.asOf())
	v.hasNew = v.hasNew || w.isNew()
	v.hasStored = v.hasStored || w.isStored()
	return versions
}

// beats reports whether a version is known to be better than another.
func (v *version) beats(other *version) bool {
	hasItem := v.copies[0].Item != nil
	if otherHasItem := other.copies[0].Item != nil; hasItem != otherHasItem {
		return hasItem
	}
	return other.exported != 0 && v.exported > other.exported
}

// chooseVersion keeps one version of those that no other beats.
func chooseVersion(versions []*version, replace bool) {
	isBeaten := func(v *version) bool {
		return slices.ContainsFunc(versions, func(other *version) bool { return other.beats(v) })
	}
	preference := func(v *version) int {
		switch {
		case isBeaten(v):
			return 0
		case replace && v.hasNew && v.hasStored:
			return 4
		case replace && v.hasNew:
			return 3
		case v.hasStored:
			return 2
		}
		return 1
	}
	winner := slices.MaxFunc(versions, func(a, b *version) int { return preference(a) - preference(b) })
	keepOne(winner.copies)
	for _, w := range winner.copies {
		w.latest = winner.exported
	}
	for _, v := range versions {
		if v == winner {
			continue
		}
		for _, w := range v.copies {
			switch {
			case w.isStored() && (isBeaten(v) || replace && winner.hasNew && !v.hasNew):
				w.fate = outdated
			case w.isStored():
				w.fate = kept
			case isBeaten(v):
				w.fate = redundant
			case winner.hasNew:
				w.fate = inRivalry
			default:
				w.fate = inConflict
			}
		}
	}
}

// sameItem reports whether two rows hold the same attributes, in any order, apart from those excluded from either.
func sameItem(a, b *format.Row) bool {
	if bytes.Equal(a.Item, b.Item) && bytes.Equal(a.ItemTypes, b.ItemTypes) {
		return true
	}
	var first, second item.Item
	if first.DecodePlain(a.Item, a.ItemTypes) != nil || second.DecodePlain(b.Item, b.ItemTypes) != nil {
		return false
	}
	for path := range item.StoredPaths(slices.Concat(a.Excluded, b.Excluded)) {
		first.Remove(path)
		second.Remove(path)
	}
	return bytes.Equal(fingerprint(first.Root()), fingerprint(second.Root()))
}

func fingerprint(image item.Value) []byte {
	return format.AppendEventID(nil, nil, image, item.NoTime, nil)
}
