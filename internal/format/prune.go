package format

import (
	"bytes"
	"slices"

	"ttlarchive/internal/item"
)

// MayHavePrefix reports whether a row group can hold a row whose column, which is
// pk or sk, starts with one of the prefixes.
func (f *File) MayHavePrefix(group int, column string, prefixes []string) (may bool, err error) {
	defer recoverDamage(&err)
	least, greatest, known := f.chunk(group, builtinIndex(column)).Bounds()
	return !known || slices.ContainsFunc(prefixes, func(prefix string) bool {
		low := least.ByteArray()
		return bytes.Compare(low[:min(len(low), len(prefix))], []byte(prefix)) <= 0 &&
			bytes.Compare(greatest.ByteArray(), []byte(prefix)) >= 0
	}), nil
}

// HasKeyPrefix is MayHavePrefix for pk, made certain by reading that column alone.
// On each day some group's bounds enclose a prefix, and a bloom filter knows only whole keys.
func (f *File) HasKeyPrefix(group int, prefixes []string) (has bool, err error) {
	defer recoverDamage(&err)
	if may, err := f.MayHavePrefix(group, "pk", prefixes); !may {
		return false, err
	}
	keys, err := f.FetchColumns(group, partitionKeys)
	if err != nil {
		return false, err
	}
	batch, err := keys.Lend()
	defer batch.Release()
	if err == nil {
		err = batch.Load(partitionKeys)
	}
	return err == nil && slices.ContainsFunc(batch.Rows, func(row Row) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool {
			return bytes.HasPrefix(row.PK, []byte(prefix))
		})
	}), err
}

// MayOverlap reports whether a row group can hold a row whose Time is between
// two times, both included. If to is item.NoTime, that end is open.
func (f *File) MayOverlap(group int, from, to item.Time) (may bool, err error) {
	defer recoverDamage(&err)
	chunk := f.chunk(group, builtinIndex("deleted_at"))
	if chunk.NullCount() > 0 { // such rows go by expires_at
		return true, nil
	}
	earliest, latest, known := chunk.Bounds()
	unit := unitOf(f.version)
	return !known || unit.decode(latest) >= from && (to == item.NoTime || unit.decode(earliest) <= to), nil
}

// MayPredate reports whether a row group can hold a row that is undated, or was
// deleted no later than a time.
func (f *File) MayPredate(group int, t item.Time) (may bool, err error) {
	defer recoverDamage(&err)
	chunk := f.chunk(group, builtinIndex("deleted_at"))
	earliest, _, known := chunk.Bounds()
	return !known || chunk.NullCount() > 0 || unitOf(f.version).decode(earliest) <= t, nil
}

// MayExpireWithin reports whether a row group can hold a row whose expires_at lies between two
// times, both included. A null counts as item.NoTime, which is before every time.
func (f *File) MayExpireWithin(group int, from, to item.Time) (may bool, err error) {
	defer recoverDamage(&err)
	chunk := f.chunk(group, builtinIndex("expires_at"))
	earliest, latest, known := chunk.Bounds()
	unit := unitOf(f.version)
	if !known || from == item.NoTime && chunk.NullCount() > 0 {
		return true, nil
	}
	return unit.decode(latest) >= from && unit.decode(earliest) <= to, nil
}

// KeyBounds returns the least and the greatest pk of a row group. Both are nil if they are not known, or a pk is null.
func (f *File) KeyBounds(group int) (least, greatest []byte) {
	var damage error
	defer recoverDamage(&damage) // which reading the group will report
	chunk := f.chunk(group, builtinIndex("pk"))
	low, high, known := chunk.Bounds()
	if !known || chunk.NullCount() > 0 {
		return nil, nil
	}
	return bytes.Clone(low.ByteArray()), bytes.Clone(high.ByteArray())
}

// Latest returns the latest deleted_at in the file, or if no row has one the latest expires_at, or item.NoTime.
func (f *File) Latest() (latest item.Time, err error) {
	defer recoverDamage(&err)
	latest = item.NoTime
	for _, column := range []string{"deleted_at", "expires_at"} {
		for group := range f.Groups() {
			chunk := f.chunk(group, builtinIndex(column))
			if _, last, known := chunk.Bounds(); known && chunk.NullCount() < chunk.NumValues() {
				latest = max(latest, unitOf(f.version).decode(last))
			}
		}
		if latest != item.NoTime {
			break
		}
	}
	return latest, nil
}
