package rule

import (
	"slices"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Combine returns the one row that a merge keeps of a deletion's copies, which come in the readers'
// order, and which it may change. The row has every attribute that any copy has, except those that
// one lacks and the settings still exclude, unless it is held. Lossy means that such an attribute was given up.
func (d *Day) Combine(copies []*format.Row) (row *format.Row, lossy bool, _ error) {
	if best := slices.DeleteFunc(slices.Clone(copies), d.IsOutdated); len(best) > 0 {
		copies = best
	}
	exclude := d.Settings.Exclude
	var candidate query.Candidate
	isHeld := func(row *format.Row) bool { return d.Holds.Keep(candidate.Stored(row)) }
	if exclude != nil && slices.ContainsFunc(copies, isHeld) {
		exclude = nil
	}
	for _, other := range copies[1:] {
		gaveUp, err := combine(copies[0], other, exclude)
		if err != nil {
			return nil, false, err
		}
		lossy = lossy || gaveUp
	}
	return copies[0], lossy, nil
}

// IsOutdated reports whether a later export has replaced this copy of an imported row. A merge
// takes no attribute from such a copy, so any other copy of the row stands in for it.
func (d *Day) IsOutdated(row *format.Row) bool { return d.evidenceOf(row) == ledger.Outdated }

func combine(row, other *format.Row, exclude []item.Path) (lossy bool, _ error) {
	switch {
	case other.Item == nil, row.Item != nil && slices.Equal(row.Excluded, other.Excluded):
		return false, nil
	case row.Item == nil:
		row.Item = other.Item
		row.ItemTypes = other.ItemTypes
		row.Excluded = other.Excluded
		return Remove(row, exclude)
	}
	stillExcluded := overlaps(parsePaths(slices.Concat(row.Excluded, other.Excluded)), exclude)
	for _, stored := range []*format.Row{row, other} {
		removed, err := Remove(stored, stillExcluded)
		if err != nil {
			return false, err
		}
		lossy = lossy || removed
	}
	return lossy, fill(row, other)
}

// fill gives row the attributes that were excluded from it, and not from donor.
func fill(row, donor *format.Row) error {
	var own, donated item.Item
	if err := own.DecodePlain(row.Item, row.ItemTypes); err != nil {
		return err
	}
	if err := donated.DecodePlain(donor.Item, donor.ItemTypes); err != nil {
		return err
	}
	lacking := parsePaths(row.Excluded)
	for _, path := range lacking {
		own.Fill(path, donated.Root())
	}
	setItem(row, &own)
	row.Excluded = nil
	for _, path := range overlaps(lacking, parsePaths(donor.Excluded)) {
		row.Excluded = append(row.Excluded, path.String())
	}
	return nil
}

// Remove takes paths out of a row's item, and reports whether it had any of them.
func Remove(row *format.Row, paths []item.Path) (removed bool, _ error) {
	if len(paths) == 0 {
		return false, nil
	}
	var image item.Item
	if err := image.DecodePlain(row.Item, row.ItemTypes); err != nil {
		return false, err
	}
	for _, path := range paths {
		if !image.Remove(path) {
			continue
		}
		removed = true
		if !slices.Contains(row.Excluded, path.String()) {
			row.Excluded = append(slices.Clip(row.Excluded), path.String())
		}
	}
	if removed {
		setItem(row, &image)
	}
	return removed, nil
}

// Redact is Remove for an erasure. It also forgets that a value there did not fit its typed column.
func Redact(row *format.Row, paths []item.Path) error {
	if row.Item == nil || paths == nil {
		return nil
	}
	for _, column := range row.Layout.Columns {
		if at := slices.Index(row.CastErrors, column.Name); at >= 0 && slices.ContainsFunc(paths, column.Path.Within) {
			row.CastErrors = slices.Concat(row.CastErrors[:at], row.CastErrors[at+1:])
		}
	}
	_, err := Remove(row, paths)
	return err
}

func setItem(row *format.Row, image *item.Item) {
	row.Item = image.Root().AppendPlain(nil)
	row.ItemTypes = image.Root().AppendTypes(nil)
}

// HoldsFully reports whether a current row stands in for another copy of its deletion: it lacks
// nothing that the copy has, other than what the settings exclude. Each is given by its excluded paths.
func (d *Day) HoldsFully(current, other []string) bool {
	for _, path := range parsePaths(current) {
		if !path.WithinAny(other) && !slices.ContainsFunc(d.Settings.Exclude, path.Within) {
			return false
		}
	}
	return true
}

// AlsoLacking returns as much of some paths as lies within those that a row has had excluded.
func AlsoLacking(paths []item.Path, excluded []string) []item.Path {
	return overlaps(paths, parsePaths(excluded))
}

// parsePaths reads the paths that a row or the ledger stores. Only this product writes those.
func parsePaths(texts []string) []item.Path { return slices.Collect(item.StoredPaths(texts)) }

// overlaps returns the paths to what lies within both one of a and one of b.
func overlaps(a, b []item.Path) (both []item.Path) {
	for _, first := range a {
		for _, second := range b {
			overlap, found := first.Overlap(second)
			if found && !slices.ContainsFunc(both, overlap.Within) {
				both = append(both, overlap)
			}
		}
	}
	return both
}
