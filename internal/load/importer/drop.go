package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// maxIdleRounds may pass without a loser going, as when another job replaces the same files.
const maxIdleRounds = 5

// dropper replaces the files that hold superseded rows. It does not pick the rows:
// a replacement leaves out those that the ledger has a verdict on.
type dropper struct {
	*docket
	erasures *archive.Erasures
	report   Report
}

// dropLosers works on a day until a reading of it finds no loser.
func (j *dropper) dropLosers(ctx context.Context, day format.Day) error {
	fewest := math.MaxInt
	for idle := 0; idle < maxIdleRounds; idle++ {
		found, err := j.findLosers(ctx, day)
		if err != nil || found == nil {
			return err
		}
		if err := j.reprieve(ctx, day, found); err != nil || found.count() == 0 {
			return err
		}
		if found.count() < fewest {
			fewest = found.count()
			idle = 0
		}
		problems, err := j.replace(ctx, found.merges(j.archive.Limits))
		j.report.Problems = append(j.report.Problems, problems...)
		if err != nil && !errors.Is(err, store.ErrNotFound) || len(problems) > 0 {
			return err
		}
	}
	return fmt.Errorf("%s still has superseded rows: let other jobs on that day end",
		j.archive.Store().URL(day.Folder(format.DataPrefix)))
}

func (j *dropper) replace(ctx context.Context, merges [][]archive.File) ([]*store.Problem, error) {
	for _, inputs := range merges {
		request := archive.Replacement{Day: inputs[0].Day, Inputs: inputs, Reason: "supersede", Erasures: j.erasures}
		result, err := j.archive.Replace(ctx, request)
		if err != nil || len(result.Problems) > 0 {
			return result.Problems.Sorted(), err
		}
		j.report.Steps = append(j.report.Steps, result.Step)
	}
	return nil, nil
}

// losers is where the superseded rows of a day lie. A file is known by its index.
type losers struct {
	files     []archive.File
	outranked map[int]int // how many rows, by file
	outdated  []outdatedCopy
	standsIn  map[ledger.CopyID]int // the file of each imported row that has not lost, by its identity
}

type outdatedCopy struct {
	id, identity ledger.CopyID
	file         int
}

// findLosers returns nil if the day has no verdict, or cannot be read.
func (j *dropper) findLosers(ctx context.Context, day format.Day) (*losers, error) {
	if _, err := j.archive.Ledger().ReadDay(ctx, day); err != nil {
		return nil, err
	}
	verdictOn, err := j.archive.Ledger().Superseded(ctx, day)
	if err != nil || verdictOn == nil {
		return nil, err
	}
	listing, err := j.archive.List(ctx, format.OneDay(day))
	if err != nil {
		return nil, err
	}
	holds, err := j.archive.Holds(ctx)
	if err != nil {
		return nil, err
	}
	var candidate query.Candidate
	stays := func(row *format.Row) bool {
		return isFromStream(row) || verdictOn(row) == ledger.Outranked && holds.Keep(candidate.Stored(row))
	}
	found := &losers{outranked: map[int]int{}, standsIn: map[ledger.CopyID]int{}}
	var mu sync.Mutex
	everyRow := archive.ExpiryScan{From: item.NoTime, To: math.MaxInt64}
	everyRow.Use = func(file archive.File, rows []*format.Row) error {
		mu.Lock()
		defer mu.Unlock()
		found.add(file, slices.DeleteFunc(rows, stays), verdictOn)
		return nil
	}
	problems, err := j.archive.ExpiriesIn(ctx, listing.Days, everyRow)
	j.report.Problems = append(j.report.Problems, problems...)
	if err != nil || len(problems) > 0 {
		return nil, err
	}
	return found, nil
}

func isFromStream(row *format.Row) bool { return !archive.IsImported(row) }

func (l *losers) add(file archive.File, rows []*format.Row, verdictOn func(*format.Row) ledger.Verdict) {
	if len(rows) == 0 {
		return
	}
	index := slices.IndexFunc(l.files, file.Same)
	if index < 0 {
		index = len(l.files)
		l.files = append(l.files, file)
	}
	for _, row := range rows {
		switch verdictOn(row) {
		case ledger.Outranked:
			l.outranked[index]++
		case ledger.Outdated:
			loser := outdatedCopy{id: ledger.CopyOf(row), identity: identityOf(*row), file: index}
			l.outdated = append(l.outdated, loser)
		case ledger.Stands:
			l.standsIn[identityOf(*row)] = index
		}
	}
}

// identityOf is the same for all copies of a row.
func identityOf(row format.Row) ledger.CopyID {
	row.Item = nil
	row.ItemTypes = nil
	row.Excluded = nil
	return ledger.CopyOf(&row)
}

func (l *losers) count() int {
	count := len(l.outdated)
	for _, rows := range l.outranked {
		count += rows
	}
	return count
}

// reprieve lets an outdated row stand again if its better copy is gone.
// A merge can drop that copy before the verdict is recorded.
func (j *dropper) reprieve(ctx context.Context, day format.Day, found *losers) error {
	var alone []ledger.CopyID
	found.outdated = slices.DeleteFunc(found.outdated, func(c outdatedCopy) bool {
		_, hasBetter := found.standsIn[c.identity]
		if !hasBetter {
			alone = append(alone, c.id)
		}
		return !hasBetter
	})
	if alone == nil {
		return nil
	}
	standings, err := j.archive.Ledger().Standings(ctx, day)
	if err != nil {
		return err
	}
	reprieves := ledger.Rulings{}
	for _, id := range alone {
		reprieves.Note(day, id, ledger.Standing{Exported: standings[id].Exported})
	}
	j.report.reprieved += len(alone)
	return j.record(ctx, reprieves)
}

// merges returns the inputs of the next replacements. An outdated row goes only in a merge with its better copy, so
// their files come first, pair by pair, as many as one unit takes. The next round finds the rest.
func (l *losers) merges(limits archive.Limits) [][]archive.File {
	var due []archive.File
	if len(l.outdated) == 0 {
		for _, index := range slices.Sorted(maps.Keys(l.outranked)) {
			due = append(due, l.files[index])
		}
		return limits.Split(due)
	}
	taken := map[int]bool{}
	for _, c := range l.outdated {
		for _, index := range []int{c.file, l.standsIn[c.identity]} {
			if !taken[index] {
				taken[index] = true
				due = append(due, l.files[index])
			}
		}
	}
	first := limits.Split(due)[0]
	if len(first) < 2 {
		first = due[:min(2, len(due))]
	}
	return [][]archive.File{first}
}
