package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"ttlarchive/internal/restore"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// restorePrinter shows a restore's progress, its preview and its result.
type restorePrinter struct {
	app       *app
	request   *restore.Request
	selection *selection
	asJSON    bool
	bar       *progress // of the checking, and then of the writing
}

func (a *app) newRestorePrinter(request *restore.Request, s *selection, asJSON bool) *restorePrinter {
	return &restorePrinter{app: a, request: request, selection: s, asJSON: asJSON, bar: a.progress("items checked", -1)}
}

func (p *restorePrinter) progress() restore.Progress {
	return restore.Progress{
		OnChecked: func() { _ = p.bar.Add(1) },
		OnProblem: func(problem *store.Problem) { p.app.say("%v", problem) },
		OnWarning: func(warning string) {
			p.bar.finish()
			p.app.say("warning: %s", warning)
		},
		OnPlan: p.printPlan,
		OnItem: p.printItem,
		OnThrottle: sync.OnceFunc(func() {
			p.app.say("the table is throttling, so this slows down; --rate leaves capacity for other writers")
		}),
	}
}

func (p *restorePrinter) printPlan(plan restore.Plan) error {
	p.bar.finish()
	if plan.Items == 0 && len(plan.Refused) == 0 {
		p.app.say("no rows match")
		p.app.explainEmpty(p.selection, &p.request.Selector)
	}
	p.app.warnOfUnmetKeys(&p.request.Selector)
	if !p.request.Write {
		return p.app.result(p.asJSON, restorePreview{Plan: plan, options: p.request.Options})
	}
	if plan.Items > 0 {
		p.bar = p.app.progress("items", plan.Items)
	}
	return nil
}

func (p *restorePrinter) printItem(rejected *restore.Rejection) error {
	_ = p.bar.Add(1)
	if rejected == nil {
		return nil
	}
	_ = p.bar.Clear()
	line, err := json.Marshal(rejected)
	if err != nil {
		return err
	}
	return p.app.println(line)
}

// printResult prints what was written, and returns the verb's error.
func (p *restorePrinter) printResult(ctx context.Context, result restore.Result, err error) error {
	summary := restoreSummary{result}
	printErr := p.app.result(p.asJSON, summary)
	switch {
	case err != nil:
		if p.request.Overwrite {
			p.app.say("warning: with --overwrite another run starts from the first key, " +
				"and undoes what has been written to those items since")
		}
		done := fmt.Sprintf("The restore is unfinished: %v, %d still to do", summary, result.Left)
		return stoppedRestore(ctx, err, done)
	case result.Rejected > 0:
		return fmt.Errorf("%s rejected, %d restored, %d skipped: "+
			"stdout has a line with the cause for each rejected item. "+
			"Deal with the causes, then run the command again with those lines as --keys",
			ui.Count(result.Rejected, "item"), result.Restored, result.Skipped)
	case printErr != nil:
		return fmt.Errorf("%w\nThe restore is finished, and need not be run again: %v", printErr, summary)
	}
	return nil
}

// stoppedBeforeWriting returns the verb's error for a restore that wrote nothing, or nil if err is nil.
func stoppedBeforeWriting(ctx context.Context, err error) error {
	if _, misused := errors.AsType[restore.UsageError](err); misused {
		return usageError{err}
	}
	if _, misused := errors.AsType[usageError](err); misused || err == nil {
		return err
	}
	return stoppedRestore(ctx, err, "Nothing was written")
}

// stoppedRestore ends an error with a line that says what was done, and what to run.
func stoppedRestore(ctx context.Context, err error, done string) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s. Run the same command again", done)
	}
	return fmt.Errorf("%w\n%s. Deal with the cause above, then run the command again", err, done)
}

type restorePreview struct {
	restore.Plan
	options restore.Options
}

func (p restorePreview) String() string {
	if p.Items == 0 && len(p.Refused) > 0 {
		return "Every selected row is refused."
	}
	if p.Items == 0 {
		return "Nothing was written, and there is nothing to restore."
	}
	lead := "With --yes, this would restore"
	if len(p.Refused) > 0 {
		lead = "Without the refused rows, this would restore"
	}
	days := fmt.Sprintf("from %v to %v", p.FirstDay, p.LastDay)
	if *p.FirstDay == *p.LastDay {
		days = fmt.Sprintf("on %v", p.FirstDay)
	}
	text := fmt.Sprintf(`Nothing was written. %s to %s:
  %s, deleted %s
  about %s, and more for any indexes
  the TTL attribute %q %s
  %s`,
		lead, p.Table,
		ui.Count(p.Items, "item"), days,
		ui.Count(p.WriteUnits, "write unit"),
		p.TTLAttribute, describeTTL(p.options.TTL),
		p.describeExisting())
	if p.ReplicaItems > 0 {
		text += "\n  the aws:rep:* attributes of an old global table are left out of " +
			ui.Count(p.ReplicaItems, "item")
	}
	return text
}

func describeTTL(ttl restore.TTL) string {
	const day = 24 * time.Hour
	switch {
	case ttl.Keep:
		return "is kept as it was"
	case ttl.Extend%day != 0:
		return "is each item's own, plus " + ui.Count(int64(ttl.Extend/time.Hour), "hour")
	case ttl.Extend > 0:
		return "is each item's own, plus " + ui.Count(int64(ttl.Extend/day), "day")
	case !ttl.Until.IsZero():
		return "is set to " + ttl.Until.Format(time.RFC3339)
	}
	return "is removed"
}

func (p restorePreview) describeExisting() string {
	text := "items that are in the table are skipped"
	if p.options.Overwrite {
		text = "items that are in the table are overwritten"
	}
	switch {
	case p.InTable == nil:
		return text
	case p.InTableEstimated:
		return fmt.Sprintf("%s: about %d of the %d, an estimate from %d keys",
			text, *p.InTable, p.Items, restore.SampleKeys)
	}
	return fmt.Sprintf("%s: %d of the %d", text, *p.InTable, p.Items)
}

type restoreSummary struct{ restore.Result }

func (s restoreSummary) String() string {
	return fmt.Sprintf("%s restored, %d skipped as already in the table, %d rejected",
		ui.Count(s.Restored, "item"), s.Skipped, s.Rejected)
}
