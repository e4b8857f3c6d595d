package compact

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
)

// maxCompared is how many older files one unit looks into.
const maxCompared = 8

// distinct plans the work that leaves each deletion in only one file of its day.
// An Iceberg table would show each copy, and other readers may choose one that lacks an attribute.
type distinct struct {
	ledger *ledger.Ledger
	// through holds, by day, a revision of the ledger. The files that were added
	// up to that revision share no row.
	through *archive.Progress[int64]
	// shares holds what is known of later files, by pairKey, until their day is finished.
	shares *archive.Progress[bool]
}

func openDistinct(ctx context.Context, a *archive.Archive, preview bool) (d *distinct, err error) {
	d = &distinct{ledger: a.Ledger(), through: archive.NewProgress[int64](), shares: archive.NewProgress[bool]()}
	if preview {
		return d, nil
	}
	d.through, err = archive.OpenProgress[int64](ctx, a, "distinct-days", "")
	if err != nil {
		return nil, err
	}
	d.shares, err = archive.OpenProgress[bool](ctx, a, "distinct-files", "")
	return d, err
}

// pairKey goes by the hashes, which fix the files' rows.
func pairKey(a, b archive.File) string {
	return a.Day.String() + " " + min(a.Hash, b.Hash) + " " + max(a.Hash, b.Hash)
}

// plan returns the merges of the files that are known to share rows, or else the
// units that compare each new file with the older ones whose times overlap its own.
func (d *distinct) plan(day archive.Day) []archive.Unit {
	entries, provable := d.entriesOf(day)
	through, _ := d.through.Get(day.Day.String())
	var merges, comparisons []archive.Unit
	merging := map[string]bool{}
	for i, entry := range entries {
		if entry.Added <= through {
			continue
		}
		newer := archive.FileOf(entry)
		var unknown []archive.File
		for _, other := range entries[:i] {
			if !archive.MayShareRows(day.Day, entry, other) {
				continue
			}
			older := archive.FileOf(other)
			shares, known := d.shares.Get(pairKey(newer, older))
			if !known {
				unknown = append(unknown, older)
			}
			if shares && !merging[entry.Name] && !merging[other.Name] {
				merging[entry.Name] = true
				merging[other.Name] = true
				merges = append(merges, unitOf(kindDuplicates, newer, older))
			}
		}
		for group := range slices.Chunk(unknown, maxCompared) {
			comparisons = append(comparisons, unitOf(kindCompare, newer, group...))
		}
	}
	if merges != nil {
		return merges
	}
	if comparisons == nil && provable > through {
		d.through.Set(day.Day.String(), provable)
		if provable == entries[len(entries)-1].Added { // no pair of the day will be asked about again
			d.shares.DeleteFunc(func(key string) bool { return strings.HasPrefix(key, day.Day.String()) })
		}
	}
	return comparisons
}

// entriesOf returns the ledger's entries of the day's files, the oldest first, and the
// last revision up to which the ledger has no others. Those are damaged, or another process's.
func (d *distinct) entriesOf(day archive.Day) (entries []ledger.File, provable int64) {
	present := map[string]bool{}
	for _, file := range day.Files {
		present[file.Name()] = true
	}
	firstAbsent := int64(math.MaxInt64)
	for _, entry := range d.ledger.Cached(day.Day).Files {
		if present[entry.Name] {
			entries = append(entries, entry)
			provable = max(provable, entry.Added)
		} else {
			firstAbsent = min(firstAbsent, entry.Added)
		}
	}
	slices.SortStableFunc(entries, func(a, b ledger.File) int { return cmp.Compare(a.Added, b.Added) })
	return entries, min(provable, firstAbsent-1)
}

// lacksFiles reports whether the ledger has files of the day that the job does not know.
func (d *distinct) lacksFiles(day archive.Day) bool {
	entries, _ := d.entriesOf(day)
	return len(entries) < len(d.ledger.Cached(day.Day).Files)
}

func unitOf(kind archive.Kind, first archive.File, others ...archive.File) archive.Unit {
	return archive.Unit{Kind: kind, Day: first.Day, Inputs: append([]archive.File{first}, others...)}
}

// record takes in the receipt of a comparison.
func (d *distinct) record(receipt archive.Receipt) {
	newer := receipt.Unit.Inputs[0]
	for _, older := range receipt.Unit.Inputs[1:] {
		if found, compared := receipt.Result.Found[older.Key()]; compared {
			d.shares.Set(pairKey(newer, older), found.Rows > 0)
		}
	}
}

// forget drops what is known of the days that no longer exist.
func (d *distinct) forget(gone func(day string) bool) {
	d.through.DeleteFunc(gone)
	d.shares.DeleteFunc(func(key string) bool {
		day, _, _ := strings.Cut(key, " ")
		return gone(day)
	})
}

// upgrades returns a unit for each file that Iceberg's readers would get wrong.
func (d *distinct) upgrades(day archive.Day) []archive.Unit {
	record := d.ledger.Cached(day.Day)
	var units []archive.Unit
	for _, file := range day.Files {
		if entry, listed := record.File(file.Name()); listed && entry.Format < format.Version {
			units = append(units, unitOf(kindUpgrade, file))
		}
	}
	return units
}
