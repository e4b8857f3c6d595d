package compact

import (
	"cmp"
	"context"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
)

// The kinds of task. Reports give those that merge as the reason.
const (
	kindFresh      = "new files"
	kindRewrite    = "rewrite"
	kindUpgrade    = "format 2"
	kindSimilar    = "similar sizes"
	kindDuplicates = "duplicates"

	kindLoss    = "loss"
	kindAdopt   = "adopt"
	kindSizes   = "sizes"
	kindCompare = "compare"
)

// markSought is the mark of a file that addRivals has looked for.
const markSought = "sought"

func isFresh(file archive.File) bool { return file.Generation == 0 }

// isUnlisted reports whether a file must be merged before the ledger can list its rows. Besides a
// new one, that is a retired one, which a crash has left or a user has put back, and another archive's.
func isUnlisted(record *ledger.Day, file archive.File) bool {
	_, listed := record.File(file.Name())
	_, expiring := record.Retention.File(file.Name())
	return isFresh(file) || !listed && !expiring
}

// needsUpgrade reports whether Iceberg's readers would get a file wrong.
func (c *compaction) needsUpgrade(record *ledger.Day, file archive.File) bool {
	entry, listed := record.File(file.Name())
	return c.archive.WantsTable() && listed && entry.Format < format.Version
}

func (c *compaction) needsWork(day archive.Day) bool {
	record := c.archive.Ledger().Cached(day.Day)
	distinct := c.archive.Distinct(day.Day)
	return slices.ContainsFunc(day.Files, func(file archive.File) bool {
		return !slices.Contains(distinct, file.Name()) || isUnlisted(record, file) || c.needsUpgrade(record, file)
	})
}

// plan returns a day's next tasks. First the ledger comes to list every file. Then the merged files
// are merged again, for as long as that is worth its cost, and until no two share a row.
func (c *compaction) plan(ctx context.Context, day *job.Day) ([]job.Task, error) {
	record, err := c.recordOf(ctx, day.Day)
	if err != nil {
		return nil, err
	}
	unknown := day.Usable(func(file archive.File) bool {
		return archive.IsUnknown(record, file) && !day.Has(kindAdopt, file)
	})
	if unknown != nil {
		return job.Split(c.archive, kindAdopt, unknown), nil
	}
	if tasks := c.firstMerges(day, record, isUnlisted); tasks != nil {
		return tasks, nil
	}
	if err := c.addRivals(ctx, day, record); err != nil {
		return nil, err
	}
	if len(day.Proposed) > 0 && day.Proposed[0].Kind == kindDuplicates {
		c.noteUninvolved(day)
	}
	tasks := c.laterTasks(day, record)
	if len(tasks) == 0 {
		c.archive.NoteDistinct(day.Day, day.Usable(nil))
	}
	return tasks, nil
}

// addRivals tells the day of the files that another compaction has merged meanwhile. So the one that
// commits last sees both outputs, and compares them. A file that is missing is for verify to report.
func (c *compaction) addRivals(ctx context.Context, day *job.Day, record *ledger.Day) error {
	var unseen []archive.File
	for _, entry := range record.Files {
		file := archive.FileOf(entry)
		if !day.Has(markSought, file) && !slices.ContainsFunc(day.Files, file.Same) {
			day.Mark(markSought, file)
			unseen = append(unseen, file)
		}
	}
	if unseen == nil || c.Rewrite {
		return nil
	}
	listing, err := c.archive.List(ctx, format.OneDay(day.Day))
	for _, file := range listing.Files() {
		if slices.ContainsFunc(unseen, file.Same) {
			day.Add(file)
		}
	}
	return err
}

func (c *compaction) recordOf(ctx context.Context, day format.Day) (*ledger.Day, error) {
	if err := c.archive.State.Load(ctx, day); err != nil {
		return nil, err
	}
	return c.archive.Ledger().Recent(ctx, day)
}

// firstMerges returns the merges that the listing and the ledger call for.
func (c *compaction) firstMerges(
	day *job.Day, record *ledger.Day, isNew func(*ledger.Day, archive.File) bool,
) []job.Task {
	if c.Rewrite {
		rewritten := c.rewritten()
		stale := day.Usable(func(file archive.File) bool {
			_, done := rewritten.Get(day.Day, file.Name())
			return !done && !day.Made(file)
		})
		return job.Split(c.archive, kindRewrite, stale)
	}
	if fresh := day.Usable(func(file archive.File) bool { return isNew(record, file) }); fresh != nil {
		// A retry follows its first try closely. So they meet in one merge, and large outputs need not be merged again.
		slices.SortStableFunc(fresh, func(a, b archive.File) int { return a.Stored.Compare(b.Stored) })
		return job.Split(c.archive, kindFresh, fresh)
	}
	var tasks []job.Task
	for _, file := range day.Usable(func(file archive.File) bool { return c.needsUpgrade(record, file) }) {
		tasks = append(tasks, job.Task{Kind: kindUpgrade, Day: day.Day, Files: []archive.File{file}})
	}
	return tasks
}

// laterTasks returns the merges that the last tasks have proposed, or else the tasks that look for more.
func (c *compaction) laterTasks(day *job.Day, record *ledger.Day) []job.Task {
	files := day.Usable(nil)
	if merges := apart(day.Proposed, files); merges != nil {
		return merges
	}
	small := archive.Pick(files, func(file archive.File) bool { return file.Size < c.archive.Limits.FullBytes })
	if sizes := (job.Task{Kind: kindSizes, Day: day.Day, Files: small}); len(small) > 1 && !day.HasRun(sizes) {
		return []job.Task{sizes}
	}
	return slices.DeleteFunc(c.comparisons(day.Day, files, record), day.HasRun)
}

// noteUninvolved spares the files that share no row from the comparison after the merges.
func (c *compaction) noteUninvolved(day *job.Day) {
	if day.Failed || len(day.Problems) > 0 { // a part of the comparison may be missing
		return
	}
	c.archive.NoteDistinct(day.Day, day.Usable(func(file archive.File) bool {
		involves := func(task job.Task) bool { return slices.ContainsFunc(task.Files, file.Same) }
		wasKnown := day.Has(kindCompare, file) || slices.Contains(c.archive.Distinct(day.Day), file.Name())
		return wasKnown && !slices.ContainsFunc(day.Proposed, involves)
	}))
}

// apart returns those of some merges that can be made side by side.
func apart(merges []job.Task, usable []archive.File) (picked []job.Task) {
	free := map[string]bool{}
	for _, file := range usable {
		free[file.Key()] = true
	}
	for _, merge := range merges {
		if slices.ContainsFunc(merge.Files, func(file archive.File) bool { return !free[file.Key()] }) {
			continue
		}
		for _, file := range merge.Files {
			delete(free, file.Key())
		}
		picked = append(picked, merge)
	}
	return picked
}

// comparisons returns the tasks that compare the new merged files with each other, and with the older
// ones whose times overlap theirs. Many rows are split by key, so that no task takes long.
func (c *compaction) comparisons(day format.Day, files []archive.File, record *ledger.Day) (tasks []job.Task) {
	distinct := c.archive.Distinct(day)
	entries := make([]ledger.File, len(files))
	isNew := make([]bool, len(files))
	for i, file := range files {
		entries[i], _ = record.File(file.Name())
		isNew[i] = !slices.Contains(distinct, file.Name())
	}
	var newer, older []archive.File
	var rows int64
	for i, file := range files {
		overlaps := false
		for j := range files {
			overlaps = overlaps || i != j && (isNew[i] || isNew[j]) && archive.MayShareRows(day, entries[i], entries[j])
		}
		switch {
		case overlaps && isNew[i]:
			newer = append(newer, file)
			rows += entries[i].Rows
		case overlaps:
			older = append(older, file)
		}
	}
	if newer == nil {
		return nil
	}
	slices.SortStableFunc(newer, func(a, b archive.File) int { return cmp.Compare(b.Size, a.Size) })
	parts := int(1 + rows/c.archive.Limits.ComparedRows)
	for part := range parts {
		args := []int{len(newer), part, parts}
		tasks = append(tasks, job.Task{Kind: kindCompare, Day: day, Files: slices.Concat(newer, older), Args: args})
	}
	return tasks
}

func comparisonOf(task job.Task) archive.Comparison {
	newer := task.Args[0]
	return archive.Comparison{New: task.Files[:newer], Old: task.Files[newer:], Part: task.Args[1], Parts: task.Args[2]}
}

// similar returns a merge of the smallest files, up to the largest that has no more rows
// than all before it. So each merge at least doubles the file that a row is in,
// and a day that is compacted n times rewrites no row more than 1 + log2(n) times.
// It picks only files that fit one output: others would come out as they went in.
func similar(files []archive.Footer, fullBytes int64) []job.Task {
	slices.SortFunc(files, func(a, b archive.Footer) int {
		return cmp.Or(cmp.Compare(a.Rows, b.Rows), cmp.Compare(a.Key(), b.Key()))
	})
	for _, smallest := range files {
		var candidates, picked []archive.File
		var rows int64
		merged := *smallest.Layout
		for _, f := range files {
			enough := picked != nil && archive.SizeOf(candidates) >= fullBytes
			if enough || !archive.FitOneFile(&merged, f.Layout) {
				continue
			}
			merged.Columns = merged.Columns.Union(f.Layout.Columns)
			candidates = append(candidates, f.File)
			if len(candidates) > 1 && f.Rows <= rows {
				picked = candidates
			}
			rows += f.Rows
		}
		if picked != nil {
			return []job.Task{{Kind: kindSimilar, Day: smallest.Day, Files: picked}}
		}
	}
	return nil
}

// planPreview is plan without its merges. It runs the tasks that only read, and leaves
// the day's first merges for endPreview to report.
func (c *compaction) planPreview(ctx context.Context, day *job.Day) ([]job.Task, error) {
	record, err := c.recordOf(ctx, day.Day)
	if err != nil {
		return nil, err
	}
	// The unknown files would be adopted, and not merged.
	isNew := func(record *ledger.Day, file archive.File) bool {
		return isFresh(file) || record.IsRetired(file.Name())
	}
	tasks := c.firstMerges(day, record, isNew)
	if tasks == nil {
		tasks = c.laterTasks(day, record)
	}
	if len(tasks) > 0 && tasks[0].Kind != kindSizes && tasks[0].Kind != kindCompare {
		day.Unrun = tasks
		return nil, nil
	}
	return tasks, nil
}

func endPreview(day *job.Day, report *Report) {
	for _, task := range day.Unrun {
		report.Steps = append(report.Steps, archive.PlannedStep(task.Kind, task.Files))
	}
	endDay(day, report)
}
