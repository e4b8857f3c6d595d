// Package watch does the work of the alarms in a stack with Monitoring=essential.
// It looks for each fault that has an alarm under Monitoring=full, with the
// rules of package alarm, and turns what it finds into the maintainer's error.
package watch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
)

// Watcher looks at one stack.
type Watcher struct {
	Lambda     Lambda
	CloudWatch alarm.CloudWatch
	Logs       Logs
	// Archive holds what earlier runs saw.
	Archive store.Store

	Table, MappingID                  string
	ArchiverFunction, CatalogFunction string
	ArchiverLogGroup                  string
}

// look is the Watcher's work after one run of the maintainer.
type look struct {
	*Watcher
	ended  time.Time // tells this run from any other
	now    time.Time // whole minutes, as CloudWatch counts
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
	l := &look{Watcher: w, ended: now, now: now.Truncate(time.Minute)}
	failure = errors.Join(
		l.checkMapping(ctx),
		l.checkArchiver(ctx),
		l.checkPolling(ctx, report),
		l.checkSkipping(ctx),
		l.checkReport(ctx, report),
		runErr,
	)
	if failure != nil && l.recurs(ctx, alarm.MaintainerFailing) {
		l.found(alarm.MaintainerFailing, "%v", failure)
	}
	return errors.Join(l.faults...), failure
}

func (l *look) found(fault alarm.Fault, format string, args ...any) {
	l.faults = append(l.faults, fmt.Errorf("%s: %s. See %s", fault.Name, fmt.Sprintf(format, args...), fault.Link()))
}

// checkReport finds the faults that the run itself has met.
func (l *look) checkReport(ctx context.Context, r maintain.Report) error {
	if r.StreamBroken != "" {
		l.found(alarm.StreamBroken, "%s", r.StreamBroken)
	}
	if r.MissesExpiries {
		l.found(alarm.GlobalTable, "%v", catalog.ErrMissesExpiries)
	}
	if stuck := r.Replay.Stuck; len(stuck) > 0 {
		l.found(alarm.ReplayStuck, "objects that could not be replayed: %d, such as %v", len(stuck), stuck[0])
	}
	if len(r.Missing) > 0 {
		l.found(alarm.MissingFiles, "files that are missing or changed: %d, such as %v", len(r.Missing), r.Missing[0])
	}
	if alarm.ManyDaysDeleted.Breached(float64(r.Expired.Days)) {
		l.found(alarm.ManyDaysDeleted, "retention deleted %d days of rows in one run", r.Expired.Days)
	}
	if r.Shortfall > 0 {
		l.found(alarm.AuditShort, "TTL deletions that the archive does not account for: %d", r.Shortfall)
	}
	if len(r.Damaged) > 0 {
		l.found(alarm.DamagedFiles,
			"files that could not be read or removed: %d, such as %v", len(r.Damaged), r.Damaged[0])
	}
	if r.QuarantineObjects > 0 {
		l.found(alarm.Quarantine, "objects with records that could not become rows: %d", r.QuarantineObjects)
	}
	if r.Backlog == 0 {
		return nil
	}
	runs, err := l.remember(ctx, alarm.Backlog)
	if runs >= alarm.Backlog.Breaches {
		l.found(alarm.Backlog, "%d runs in seven hours left files unmerged, and this one left %d", runs, r.Backlog)
	}
	return err
}

// Lambda is the part of *lambda.Client that a Watcher needs.
type Lambda interface {
	GetEventSourceMapping(
		context.Context, *lambda.GetEventSourceMappingInput, ...func(*lambda.Options),
	) (*lambda.GetEventSourceMappingOutput, error)
}

// checkMapping stands in for the mapping's opt-in metrics, by looking for what
// stops its polls or makes it drop records.
func (l *look) checkMapping(ctx context.Context) error {
	mapping, err := l.Lambda.GetEventSourceMapping(ctx, &lambda.GetEventSourceMappingInput{UUID: &l.MappingID})
	if _, gone := errors.AsType[*types.ResourceNotFoundException](err); gone {
		l.found(alarm.StreamUnread, "the mapping %s was deleted", l.MappingID)
		return nil
	}
	if err != nil {
		return fmt.Errorf("look at the mapping %s: %w", l.MappingID, err)
	}

	tableAccount := livetable.AccountOf(aws.ToString(mapping.EventSourceArn))
	l.foreignTable = tableAccount != livetable.AccountOf(aws.ToString(mapping.FunctionArn))

	state := aws.ToString(mapping.State)
	result := aws.ToString(mapping.LastProcessingResult)
	// A failed call was polled for, and the archiver's metrics say whether such calls go on.
	cannotPoll := strings.HasPrefix(result, "PROBLEM") && !strings.Contains(result, "Function call failed")
	// A deploy passes through other states, and a poll can fail once.
	if state == "Disabled" || (state != "Enabled" || cannotPoll) && l.recurs(ctx, alarm.StreamUnread) {
		l.found(alarm.StreamUnread, "the mapping %s is %s, and its last result was %q", l.MappingID, state, result)
	}

	destinations := mapping.DestinationConfig
	if destinations == nil || destinations.OnFailure == nil || aws.ToString(destinations.OnFailure.Destination) == "" {
		l.found(alarm.RecordsDropped, "the mapping %s has no on-failure destination, "+
			"so Lambda drops each batch that it gives up on", l.MappingID)
	}
	return nil
}
