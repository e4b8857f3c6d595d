package compact

import (
	"cmp"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
)

// The kinds of unit. Reports give them as the reason for a merge.
const (
	kindFresh      archive.Kind = "new files"
	kindRewrite    archive.Kind = "rewrite"
	kindLoss       archive.Kind = "loss"
	kindSample     archive.Kind = "sample"
	kindSimilar    archive.Kind = "similar sizes"
	kindDuplicates archive.Kind = "duplicates"
	kindUpgrade    archive.Kind = "format 2"
	kindCompare    archive.Kind = "compare"
)

// dayState is what the job remembers of a day between its units.
type dayState struct {
	// sampled is a digest of the files that were last sampled, and next the merge
	// that they call for, if any.
	sampled string
	next    []archive.Unit
}

func isFresh(file archive.File) bool { return file.Generation == 0 }

// isUnlisted reports whether a file must be merged before the ledger can list its rows. Besides a
// new one, that is a retired one, which a crash has left or a user has put back, and another archive's.
func (j *job) isUnlisted(file archive.File) bool {
	l := j.archive.Ledger()
	if isFresh(file) || l == nil {
		return isFresh(file)
	}
	record := l.Cached(file.Day)
	if j.report.Preview { // it has adopted nothing
		return record.IsRetired(file.Name())
	}
	_, listed := record.File(file.Name())
	_, expiring := record.Retention.File(file.Name())
	return !listed && !expiring
}

func (j *job) wantsTable() bool { return j.settings.Iceberg && j.distinct != nil }

func (j *job) day(day format.Day) *dayState {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.days[day] == nil {
		j.days[day] = new(dayState)
	}
	return j.days[day]
}

// Plan implements archive.Job. A preview notes the day's first merges, and so no
// worker is ever given one to run.
func (j *job) Plan(day archive.Day) []archive.Unit {
	units := j.due(day)
	if !j.report.Preview || len(units) > 0 && (units[0].Kind == kindSample || units[0].Kind == kindCompare) {
		return units
	}
	for _, unit := range units {
		j.noteStep(unit.Step(), Loss{})
	}
	return nil
}

// due returns a day's next units. The new files go first. Then the merged files
// are sampled, and merged again for as long as that is worth its cost. No two may
// share a row, and for an Iceberg table none may stay in format 1.
func (j *job) due(day archive.Day) []archive.Unit {
	state := j.day(day.Day)
	if units := j.reconciler.Plan(day); len(units) > 0 && !j.report.Preview {
		return units
	}
	units := j.archive.Limits.Units(kindFresh, archive.Pick(day.Files, j.isUnlisted))
	if j.options.Rewrite {
		units = j.archive.Limits.Units(kindRewrite, archive.Pick(day.Files, j.needsRewrite))
	}
	if len(units) == 0 && j.wantsTable() {
		units = j.distinct.upgrades(day)
	}
	switch {
	case len(units) > 0:
		return units
	case len(day.Files) < 2:
	case state.sampled != digestOf(day.Files):
		return []archive.Unit{{Kind: kindSample, Day: day.Day, Inputs: day.Files}}
	case state.next != nil:
		return state.next
	}
	if j.distinct != nil {
		return j.distinct.plan(day)
	}
	return nil
}

func (d *dayState) noteSample(receipt archive.Receipt) {
	isSound := func(file archive.File) bool { return receipt.Result.Problems[file.Key()] == nil }
	d.sampled = digestOf(archive.Pick(receipt.Unit.Inputs, isSound))
	d.next = receipt.Result.Next
}

// nextMerge returns the one merge that the samples call for, or none.
func nextMerge(samples []*archive.Sample, limits archive.Limits) []archive.Unit {
	slices.SortFunc(samples, func(a, b *archive.Sample) int {
		return cmp.Or(cmp.Compare(a.Rows, b.Rows), cmp.Compare(a.Key(), b.Key()))
	})
	kind := kindSimilar
	inputs := similar(samples, limits.FullBytes)
	if inputs == nil {
		kind = kindDuplicates
		inputs = overlapping(samples, limits.FullBytes)
	}
	if inputs == nil {
		return nil
	}
	return []archive.Unit{{Kind: kind, Day: inputs[0].Day, Inputs: inputs}}
}

// similar returns the smallest files, up to the largest that has no more rows
// than all before it. So each merge at least doubles the file that a row is in,
// and a day that is compacted n times rewrites no row more than 1 + log2(n) times.
// It picks only files that fit one output: others would come out as they went in.
func similar(byRows []*archive.Sample, fullBytes int64) []archive.File {
	for _, smallest := range byRows {
		var candidates, picked []archive.File
		var rows int64
		merged := *smallest.Layout
		for _, s := range byRows {
			enough := picked != nil && archive.SizeOf(candidates) >= fullBytes
			if enough || s.Size >= fullBytes || !archive.FitOneFile(&merged, s.Layout) {
				continue
			}
			merged.Columns = merged.Columns.Union(s.Layout.Columns)
			candidates = append(candidates, s.File)
			if len(candidates) > 1 && s.Rows <= rows {
				picked = candidates
			}
			rows += s.Rows
		}
		if picked != nil {
			return picked
		}
	}
	return nil
}

// overlapping returns two files that share rows, as a crash or a second
// compactor leaves them. A few repeats are not worth rewriting a full file.
func overlapping(byRows []*archive.Sample, fullBytes int64) []archive.File {
	worthRewriting := func(s *archive.Sample, shared int) bool {
		return shared > 0 && (s.Size < fullBytes || shared*10 >= s.Read)
	}
	for i, a := range byRows {
		for _, b := range byRows[i+1:] {
			shared := a.Shared[b]
			if worthRewriting(a, shared) && worthRewriting(b, shared) {
				return []archive.File{a.File, b.File}
			}
		}
	}
	return nil
}
