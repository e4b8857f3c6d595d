// Package watch does the work of the alarms in a stack with Monitoring=essential.
// It looks for each fault that has an alarm under Monitoring=full, with that
// alarm's thresholds, and turns what it finds into the maintainer's error.
package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
)

// Watcher looks at one stack.
type Watcher struct {
	Lambda     Lambda
	CloudWatch CloudWatch
	Logs       Logs
	// Archive holds what earlier runs saw.
	Archive store.Store

	Table, MappingID                     string
	ArchiverFunction, MaintainerFunction string
	ArchiverLogGroup                     string
}

// look is the Watcher's work after one run of the maintainer.
type look struct {
	*Watcher
	now    time.Time
	faults []error
	// foreignTable is set by checkMapping. A metric under its name would be that of another table.
	foreignTable bool
}

// Judge takes the outcome of a run that has just ended, and returns the stack's
// faults as one error with a line for each. The failure is runErr, together with
// what could not be looked at. It is among the faults only if it recurs.
func (w *Watcher) Judge(
	ctx context.Context, now time.Time, report maintain.Report, runErr error,
) (faults, failure error) {
	l := &look{Watcher: w, now: now.Truncate(time.Minute)}
	failure = errors.Join(
		l.checkMapping(ctx),
		l.checkArchiver(ctx),
		l.checkPolling(ctx, report),
		l.checkSkipping(ctx),
		l.checkReport(ctx, report),
		runErr,
	)
	if failure != nil && l.recurs(ctx, maintainerFailing) {
		l.found(maintainerFailing, "%v", failure)
	}
	return errors.Join(l.faults...), failure
}

func (l *look) found(section section, format string, args ...any) {
	l.faults = append(l.faults, fmt.Errorf("%s: %s. See %s", section, fmt.Sprintf(format, args...), section.link()))
}

const (
	// Retention deletes one day a day, or two after a pause.
	manyDays = 3
	// A backlog is a fault once this many of the last seven runs have left one.
	backlogRuns   = 6
	backlogWindow = 6*time.Hour + jitter
)

// checkReport finds the faults that the run itself has met.
func (l *look) checkReport(ctx context.Context, r maintain.Report) error {
	if r.StreamBroken != "" {
		l.found(streamBroken, "%s", r.StreamBroken)
	}
	if stuck := r.Replay.Stuck; len(stuck) > 0 {
		l.found(replayStuck, "objects that could not be replayed: %d, such as %v", len(stuck), stuck[0])
	}
	if len(r.Missing) > 0 {
		l.found(missingFiles, "files that are missing or changed: %d, such as %v", len(r.Missing), r.Missing[0])
	}
	if r.Expired.Days >= manyDays {
		l.found(manyDaysDeleted, "retention deleted %d days of rows in one run", r.Expired.Days)
	}
	if r.Shortfall > 0 {
		l.found(auditShort, "TTL deletions that the archive does not account for: %d", r.Shortfall)
	}
	if len(r.Damaged) > 0 {
		l.found(damagedFiles, "files that could not be read or removed: %d, such as %v", len(r.Damaged), r.Damaged[0])
	}
	if r.QuarantineObjects > 0 {
		l.found(quarantine, "objects with records that could not become rows: %d", r.QuarantineObjects)
	}
	if r.Backlog == 0 {
		return nil
	}
	runs, err := l.remember(ctx, backlog, backlogWindow)
	if runs >= backlogRuns {
		l.found(backlog, "%d runs in seven hours left files unmerged, and this one left %d", runs, r.Backlog)
	}
	return err
}
