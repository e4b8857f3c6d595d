package archive

import (
	"context"
	"errors"
	"slices"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
)

// This file says whether the most recent row that a Reader finds of a key still stands for its item.

// The causes for which a key's most recent row may not hold its most recent item.
var (
	ErrImportInDoubt = errors.New("its last row was imported, and another row of the key may hold a newer item")
	ErrQuarantined   = errors.New("a later deletion of its key is in quarantine: run ttlarchive replay")
	ErrDeleteInDoubt = errors.New("the application may have deleted it since, and an erasure or retention has " +
		"removed the row that would tell: ttlarchive find shows the item")
)

// Newest is the most recent row of a key, whatever its Reason. It may lack its Item, or have Excluded attributes.
type Newest struct {
	// Row is the caller's to keep, but not to change.
	Row *format.Row
	// Doubt, if set, is one of the causes above. Only the row's keys can then be relied on.
	Doubt error
	// Gone means that the key has no item. An application's delete came later and was erased,
	// or retention has taken the rows of that time, and would have taken this one.
	Gone bool
}

// newest judges all the finds of one key. The result has no Row if all are erased.
func (v *fileView) newest(ctx context.Context, finds []find) (Newest, error) {
	rows := rowsOf(finds, storedRow)
	if rows == nil {
		if waiting := rowsOf(finds, quarantinedRow); waiting != nil {
			return Newest{Row: waiting[0], Doubt: ErrQuarantined}, nil
		}
		return Newest{}, nil
	}
	slices.SortFunc(rows, format.CompareCopies)
	key := keyRowsOf(slices.CompactFunc(rows, func(a, b *format.Row) bool { return format.Compare(a, b) == 0 }))
	isLater := func(erased *format.Row) bool {
		return erased.Time() >= key.last.Time() && format.Compare(erased, key.last) > 0
	}
	switch {
	case v.quarantine.HasLater(key.last):
		return Newest{Row: key.last, Doubt: ErrQuarantined}, nil
	case key.inDoubt():
		return Newest{Row: key.last, Doubt: ErrImportInDoubt}, nil
	case marker.IsDelete(key.last):
		return Newest{Row: key.last}, nil
	case slices.ContainsFunc(rowsOf(finds, erasedDelete), isLater):
		return Newest{Row: key.last, Gone: true}, nil
	}
	deleted, err := v.erasures.DeletedSince(ctx, key.last)
	if err != nil {
		return Newest{}, err
	}
	outlived, err := v.hasOutlived(ctx, key.last)
	gone := max(deleted, outlived)
	if gone == query.Unknown {
		return Newest{Row: key.last, Doubt: ErrDeleteInDoubt}, err
	}
	return Newest{Row: key.last, Gone: gone == query.Yes}, err
}

func rowsOf(finds []find, kind findKind) (rows []*format.Row) {
	for _, f := range finds {
		if f.kind == kind {
			rows = append(rows, f.row)
		}
	}
	return rows
}

// hasOutlived says whether retention has left a row behind while it took later ones, which may have been deletes.
// The settings alone cannot tell: nothing may be applying them, as in a copy of the archive.
func (v *fileView) hasOutlived(ctx context.Context, row *format.Row) (query.Verdict, error) {
	if v.settings.Deletes != settings.DeletesAll {
		return query.No, nil
	}
	candidate := new(query.Candidate).Stored(row)
	days := v.settings.Retention().DaysOf(candidate)
	isUndated := row.Day() == format.Undated && days > 0
	holds := v.erasures.Holds()
	if !isUndated && !rule.Expires(row.Day(), format.Today(time.Now()), days) || holds.KeepLater(candidate) {
		return query.No, nil
	}
	records, err := v.ledger.get(ctx, nil)
	switch {
	case err != nil || !hasExpiredSince(records, row.Day()):
		return query.No, err
	case isUndated || holds.Keep(candidate):
		return query.Unknown, nil
	}
	return query.Yes, nil
}

// hasExpiredSince reports whether retention has taken rows from a day or a later one.
func hasExpiredSince(records *ledger.Snapshot, first format.Day) bool {
	for day, record := range records.Days {
		if day >= first && (record.Retention != nil || record.Thinning != nil) {
			return true
		}
	}
	return false
}
