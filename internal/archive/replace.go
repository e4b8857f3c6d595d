package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Replacement asks that files of one day be replaced by new ones. The new files
// hold each row of the inputs once, as far as the rule keeps it.
type Replacement struct {
	Day    format.Day
	Inputs []File
	// Reason goes into the Step.
	Reason   string
	Erasures *Erasures
	// Columns are the typed columns that new files get.
	Columns format.Columns
	// OnlyColumns drops the inputs' other typed columns, and casts every value anew.
	OnlyColumns bool
	// Confirmed means that the user has agreed to drop what today's filters and exclusions leave out.
	Confirmed bool
	// Complete, if set, may add to each row before the rule takes anything out. It may decode the item into scratch.
	Complete func(row *format.Row, scratch *item.Item) error
	// Watch, if set, is called once for an input. Its result is shown each stored row in turn, before the rule.
	Watch func(File) func(context.Context, *query.Candidate) error
	// Thinning, if set, drops the rows that have outlived both this and the retention in archive.json.
	Thinning *settings.Retention
	// OnlyIfErased leaves the inputs as they are, unless one holds an erased row, or one that Thinning drops.
	OnlyIfErased bool
}

// Step describes one replacement, for a report.
type Step struct {
	Day         format.Day `json:"dt"`
	Reason      string     `json:"reason"`
	Inputs      int        `json:"input_files"`
	InputBytes  int64      `json:"input_bytes"`
	Outputs     int        `json:"output_files"`
	OutputBytes int64      `json:"output_bytes"`
	Rows        int64      `json:"rows"`
	Duplicates  int64      `json:"duplicates"`
}

// PlannedStep describes a replacement that has not been made yet.
func PlannedStep(reason string, inputs []File) Step {
	return Step{Day: inputs[0].Day, Reason: reason, Inputs: len(inputs), InputBytes: SizeOf(inputs)}
}

// Result is what a replacement has done.
type Result struct {
	Change
	Step Step
	Loss Loss
	// Copies counts, by input, the erased rows that only a tombstone has identified, and Erased all of them.
	Copies, Erased map[string]int64
	Thinned        Thinned
}

// SortSteps puts steps in the order of their days, and keeps the order within a day.
func SortSteps(steps []Step) {
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Day, b.Day) })
}

// Replace is the one way in which data files are replaced. It merges the inputs
// into new files, reads those back, commits them to the ledger, publishes them,
// and only then deletes the inputs.
//
// It may take only some of the inputs, to stay within its temporary space or to
// end before ctx does. Result.Removed names them. If an input is damaged or too
// new, nothing is removed, and the caller can try again without it.
//
// An output is never taken back. If the work fails half way, its rows are
// duplicates, which readers hide.
func (a *Archive) Replace(ctx context.Context, request Replacement) (Result, error) {
	r, err := a.replacerOfFiles(ctx, request)
	if err != nil {
		return Result{}, err
	}
	result, err := r.run(ctx, r.replaceInputs)
	if len(result.Removed) > 0 {
		r.noteChecked(result.Change)
	}
	return result, err
}

// replacer writes the rows of some files anew.
type replacer struct {
	Replacement
	archive *Archive
	// from holds the inputs. If it is not the archive itself, they are versions or a replica's files.
	from      *Archive
	decisions *rule.Day
	// keeps says whether a row with this verdict is written.
	keeps   func(*format.Row, *rule.Verdict) bool
	outputs *outputs

	tombstones marker.Tombstones
	removals   ledger.Removals
	layouts    layoutCache
	// lossy means that rows or attributes are left out which the settings could call back.
	lossy atomic.Bool
	// holdable means that something is left out which a new hold would keep.
	// waiting means that a hold keeps a row from an erasure.
	holdable, waiting atomic.Bool
	holds             *HoldCheck

	// These are for the goroutine that writes.
	combined                *rule.Rule
	candidate               query.Candidate
	scratch                 item.Item
	rows, duplicates, lives int64
	loss                    Loss

	mu     sync.Mutex
	inputs map[string]*input // by key
	// expired counts the rows that retention drops.
	expired ledger.File
	thinned Thinned
}

// input is what reading an input has shown.
type input struct {
	layout *format.Layout
	tally  marker.Tally
	copies int64
}

func (a *Archive) replacerOfFiles(ctx context.Context, request Replacement) (*replacer, error) {
	decisions, err := a.decisions(ctx, request.Day)
	if err != nil {
		return nil, err
	}
	if err := request.Erasures.Load(ctx, request.Day); err != nil {
		return nil, err
	}
	return a.newReplacer(request, a, decisions)
}

func (a *Archive) newReplacer(request Replacement, from *Archive, decisions *rule.Day) (*replacer, error) {
	generation, err := a.nextGeneration(request.Inputs)
	// A row that is put together from several copies can match a marker that none of them does.
	combined := sourceOf(File{Object: store.Object{Stored: time.Now()}}, request.Erasures.Pending(marker.Checked{}))
	combined.Confirmed = request.Confirmed
	return &replacer{
		Replacement: request,
		archive:     a,
		from:        from,
		decisions:   decisions,
		keeps:       func(_ *format.Row, v *rule.Verdict) bool { return v.Drop == rule.None },
		outputs:     newOutputs(a, format.DataName{Day: request.Day, Generation: generation}),
		holds:       a.CheckHolds(decisions.Holds.IDs()),
		combined:    decisions.For(combined),
		inputs:      map[string]*input{},
	}, err
}

// run stores the outputs and the tombstones, and then calls finish with the inputs that it has taken.
func (r *replacer) run(ctx context.Context, finish func(context.Context, []File) error) (Result, error) {
	// This comes first, or each try would leave another output.
	if err := cmp.Or(r.archive.MustHaveLedger(), r.archive.Ledger().Writable(r.Day)); err != nil {
		return Result{}, err
	}
	limits, release, err := r.archive.reserveMerge(ctx, r.Inputs)
	if err != nil {
		return Result{}, err
	}
	defer release()
	defer r.outputs.discard()
	limits.deadline, _ = ctx.Deadline()
	taken, problems, err := r.write(ctx, limits)
	if err != nil || len(problems) > 0 {
		return Result{Change: Change{Added: r.outputs.stored, Problems: problems}}, err
	}
	hasErased := func(file File) bool { return r.input(file).tally.Changed() > 0 }
	if r.OnlyIfErased && r.expired.Rows == 0 && r.outputs.stored == nil && !slices.ContainsFunc(taken, hasErased) {
		return Result{Thinned: r.thinned}, nil
	}
	if r.outputs.pendingBytes() <= wholeBytes {
		release() // what is left is waiting for the store, and needs little space
	}
	err = r.holdCheck().Confirm(ctx) // readers would prefer an output that lacks attributes of a held row
	if err == nil {
		err = r.outputs.putAll(ctx)
	}
	if err == nil {
		err = r.tombstones.Put(ctx, r.archive.store)
	}
	if err == nil {
		err = finish(ctx, taken)
	}
	if errors.Is(err, ErrHoldsChanged) {
		err = fmt.Errorf("%w: %w", err, store.ErrNotFound) // so that the day is planned again
	}
	if err != nil {
		return Result{Change: Change{Added: r.outputs.stored}}, err
	}
	return r.result(taken), nil
}

func (r *replacer) result(taken []File) Result {
	step := PlannedStep(r.Reason, taken)
	step.Outputs = len(r.outputs.stored)
	step.OutputBytes = SizeOf(r.outputs.stored)
	step.Rows = r.rows
	step.Duplicates = r.duplicates
	result := Result{
		Change:  Change{Added: r.outputs.stored, Removed: taken},
		Step:    step,
		Loss:    r.loss,
		Thinned: r.thinned,
		Copies:  map[string]int64{},
		Erased:  map[string]int64{},
	}
	for _, file := range taken {
		result.Copies[file.Key()] = r.input(file).copies
		result.Erased[file.Key()] = r.input(file).tally.Erased
	}
	return result
}

// nextGeneration makes an output's name sort after those of all its inputs.
func (a *Archive) nextGeneration(inputs []File) (int, error) {
	generation := 0
	for _, input := range inputs {
		if input.Generation >= format.MaxGeneration {
			return 0, fmt.Errorf("%s has been rewritten %d times, which is all that its name can count",
				a.store.URL(input.Key()), format.MaxGeneration)
		}
		generation = max(generation, input.Generation+1)
	}
	return generation, nil
}

// write merges the inputs into temporary files, and returns the inputs that it took.
func (r *replacer) write(ctx context.Context, limits mergeLimits) (taken []File, _ Problems, _ error) {
	m := newMerge(ctx, limits)
	err := m.open(r.from, r.Inputs, &ReadOptions{Thorough: true, OnOpen: r.opened, keepIn: r.watchAndAdmit})
	if err == nil && !m.any() {
		sortFiles(m.taken) // so that the same inputs give the same output
		err = r.writeRows(ctx, m)
	}
	m.close()
	if err == nil && len(m.problems) == 0 {
		err = r.outputs.closeAll()
	}
	return m.taken, m.problems, err
}

func (r *replacer) opened(file File, content *format.File) error {
	err := errors.Join(content.Rewritable(), r.layouts.share(file, content))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inputs[file.Key()] = &input{layout: content.Layout}
	return err
}

func (r *replacer) input(file File) *input {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inputs[file.Key()]
}

func (r *replacer) writeRows(ctx context.Context, m *merge) error {
	var layouts []*format.Layout
	for _, file := range m.taken {
		layouts = append(layouts, r.input(file).layout)
	}
	outputLayouts := r.outputLayouts(layouts)
	unreleased := 0
	return m.eachDeletion(func(copies []*format.Row) error {
		row, err := r.settle(ctx, copies)
		if row == nil || err != nil {
			return err
		}
		if r.OnlyColumns {
			row.CastErrors = nil // every value is cast anew
		}
		row.Layout = outputLayouts[row.Layout]
		if err := row.Rederive(&r.scratch); err != nil {
			return err
		}
		r.rows++
		if marker.StandsForLife(row) {
			r.lives++
		}
		if err := r.outputs.add(ctx, row); err != nil {
			return err
		}
		unreleased += row.Size()
		if unreleased >= batchBytes {
			m.sorter.ReleaseBefore(r.outputs.oldest(row))
			unreleased = 0
		}
		return nil
	})
}
