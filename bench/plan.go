//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
)

// planRounds is how many rounds it takes to give each made-up file to a unit.
const planRounds = 40

// planning is one job on a made-up listing.
type planning struct {
	*session
	name    string
	archive madeUp
}

func planSuite(ctx context.Context, s *session) error {
	s.row("job", "step", "files", "units due", "CPU", "peak memory")
	for _, job := range []struct {
		name    string
		newTask taskMaker
	}{
		{"compact", compactTask(compact.Options{})},
		{"rewrite", rewriteTask},
		{"erase", eraseTask("a key")},
		{"verify", verifyTask},
	} {
		dir := filepath.Join(s.dir, "archive")
		p := planning{s, job.name, madeUp{Store: unsynced{store.Dir(dir)}, files: planRounds * s.scaled(10_000)}}
		err := p.run(ctx, job.newTask)
		discard(dir)
		if err != nil {
			return fmt.Errorf("%s: %w", job.name, err)
		}
	}
	return nil
}

func (p *planning) run(ctx context.Context, newTask taskMaker) error {
	_, err := archive.UpdateManifest(ctx, p.archive.Store, func(*archive.Manifest) error { return nil })
	if err != nil {
		return err
	}
	if err := errors.Join(storeTask(ctx, p.archive.Store, newTask), p.archive.writeLedger(ctx)); err != nil {
		return err
	}
	if p.name == "compact" { // It samples each day, and has no later round.
		days := (p.archive.files + p.archive.perDay() - 1) / p.archive.perDay()
		if p.archive.perDay() == 1 {
			return nil
		}
		return errors.Join(p.measureRound(ctx, 0, days-1, days), p.measureLedgerWrite(ctx))
	}
	if err := p.measureRound(ctx, 0, p.archive.files, p.archive.files); err != nil {
		return err
	}
	if err := p.skipToLastRound(ctx); err != nil {
		return err
	}
	left := p.archive.files / planRounds
	if p.name == "rewrite" { // The days that it has finished are sampled.
		return p.measureRound(ctx, planRounds-1, left, left+madeUpDays)
	}
	return p.measureRound(ctx, planRounds-1, left, left)
}

func (p *planning) plan(ctx context.Context, round int) (stepfn.Status, outcome, error) {
	self, err := os.Executable()
	if err != nil {
		return stepfn.Status{}, outcome{}, err
	}
	m := p.archive
	return measureJSON[stepfn.Status](ctx, self, plannerRole, m.URL(""),
		strconv.Itoa(m.files), strconv.Itoa(m.replaced), strconv.Itoa(round))
}

func (p *planning) measureRound(ctx context.Context, round, fewestUnits, mostUnits int) error {
	status, process, err := p.plan(ctx, round)
	if err != nil {
		return err
	}
	if status.Round != round || status.Due.Units < fewestUnits || status.Due.Units > mostUnits {
		return fmt.Errorf("round %d should have %d to %d units due, and has %+v", round, fewestUnits, mostUnits, status)
	}
	p.row(p.name, fmt.Sprint("plan round ", round+1), strconv.Itoa(p.archive.files), strconv.Itoa(status.Due.Units),
		seconds(process.CPU), atMost(process.PeakBytes, workerPeakTarget))
	return nil
}

// measureLedgerWrite shows for how long a writer of a full month's part can be overtaken.
func (p *planning) measureLedgerWrite(ctx context.Context) error {
	before := ownCPU()
	err := ledger.Open(p.archive).Update(ctx, madeUpStart, func(record *ledger.Day) error {
		return record.Replace([]string{p.archive.file(0, 1).Key()}, nil)
	})
	cpu := ownCPU() - before
	part, _, getErr := p.archive.Get(ctx, ledger.PartKey(madeUpStart))
	p.row("any", "write a ledger part of "+megabytes(int64(len(part))), "", "", milliseconds(cpu), "")
	return errors.Join(err, getErr)
}

// skipToLastRound makes up the journal and the receipts of all other rounds. The
// last but one is really planned, so that the job's progress is stored too.
func (p *planning) skipToLastRound(ctx context.Context) error {
	model, err := getFirst[plannedUnit](ctx, p.archive, roundFolder(0)+"units.jsonl")
	if err != nil {
		return err
	}
	if p.name == "rewrite" {
		p.archive.replaced = p.archive.files / planRounds * (planRounds - 1)
		if err := p.archive.writeLedger(ctx); err != nil {
			return err
		}
	}
	for round := range planRounds - 3 {
		var events []archive.Event
		for _, receipt := range p.receipts(model.Unit, round) {
			events = append(events, archive.Event{Receipt: &receipt})
		}
		key := fmt.Sprintf("%sjournal/%s/%06d.jsonl", jobFolder, model.Journal, round+1)
		if err := putLines(ctx, p.archive, key, events...); err != nil {
			return err
		}
	}
	if err := p.endRound(ctx, model, planRounds-3); err != nil {
		return err
	}
	if _, _, err := p.plan(ctx, planRounds-2); err != nil {
		return err
	}
	return p.endRound(ctx, model, planRounds-2)
}

// endRound stores a round's units, and a receipt for each.
func (p *planning) endRound(ctx context.Context, model plannedUnit, round int) error {
	var units []plannedUnit
	for i, receipt := range p.receipts(model.Unit, round) {
		units = append(units, plannedUnit{Journal: model.Journal, Unit: receipt.Unit})
		key := fmt.Sprintf("%sreceipts/%06d.json", roundFolder(round), i)
		if err := putLines(ctx, p.archive, key, receipt); err != nil {
			return err
		}
	}
	return putLines(ctx, p.archive, roundFolder(round)+"units.jsonl", units...)
}

// receipts are those of a round in which all went well, and no row was found to erase.
func (p *planning) receipts(unit archive.Unit, round int) []archive.Receipt {
	receipts := make([]archive.Receipt, p.archive.files/planRounds)
	for i := range receipts {
		number := round*len(receipts) + i
		file := p.archive.file(number, 1)
		unit.Day = file.Day
		unit.Inputs = []archive.File{file}
		result := archive.Result{Found: map[string]archive.Finding{file.Key(): {Rows: 24 * madeUpHourRows}}}
		if p.name == "rewrite" {
			result.Added = []archive.File{p.archive.file(number, 2)}
			result.Removed = unit.Inputs
			result.Step = unit.Step()
		}
		receipts[i] = archive.NewReceipt(unit, result, nil)
	}
	return receipts
}

const plannerRole = "-as-planner"

// runPlanner plans one round as the worker does, and prints the job's status.
func runPlanner(ctx context.Context, args []string) error {
	debug.SetMemoryLimit(maintain.SoftMemoryLimit)
	files, filesErr := strconv.Atoi(args[1])
	replaced, replacedErr := strconv.Atoi(args[2])
	round, roundErr := strconv.Atoi(args[3])
	if err := errors.Join(filesErr, replacedErr, roundErr); err != nil {
		return err
	}
	worker := stepfn.Worker{Archive: madeUp{Store: store.Dir(args[0]), files: files, replaced: replaced}}
	if _, err := worker.Handle(ctx, stepfn.Request{Step: stepfn.StepPlan, Job: jobName, Round: round}); err != nil {
		return err
	}
	status, err := getFirst[stepfn.Status](ctx, worker.Archive, jobFolder+"status.json")
	if err != nil {
		return err
	}
	return json.MarshalWrite(os.Stdout, status)
}
