package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/verify"
	"ttlarchive/internal/verify/audit"
)

// raise makes an archive format 2 once its stack's deploy has settled. Until
// then the deploy can roll back to functions that know only format 1.
func (r *run) raise(ctx context.Context) error {
	a := r.archive
	if a.HasLedger() || !a.Manifest.Stored() {
		return nil
	}
	if stack := a.Manifest.Stack; stack != "" {
		settled, err := r.DeploySettled(ctx, stack)
		if err != nil { // the archiver works as before, so this is no failure of the run
			r.report.NotRaised = fmt.Sprintf("the stack's status is unknown: %v", err)
			return nil
		}
		if !settled {
			r.report.NotRaised = "the stack is being deployed"
			return nil
		}
	}
	err := a.Raise(ctx)
	r.report.Raised = a.HasLedger()
	return err
}

// checkLedger compares all the days with the ledger and the versions, once a day. While something
// is missing it does so in every run, so that the alarm lasts until that is mended.
func (r *run) checkLedger(ctx context.Context) error {
	l := r.archive.Ledger()
	if !r.archive.HasLedger() {
		return nil
	}
	today := format.Today(time.Now())
	lastSound := state.NewTable[format.Day](r.archive.State, "ledger check", "")
	if err := r.archive.State.Load(ctx, state.NoDay); err != nil {
		return err
	}
	if last, _ := lastSound.Get(state.NoDay, ""); last == today {
		return nil
	}
	if r.archive.WantsTable() { // compaction publishes only the days that it works on
		if _, err := r.archive.SyncTable(ctx, archive.SyncOptions{AllDays: true}); err != nil {
			return err
		}
	}
	markers, err := r.archive.Erasures(ctx)
	if err != nil {
		return err
	}
	if err := l.Register(ctx, markers.Keys()); err != nil { // an erasure may have been killed before it could
		return err
	}
	if err := r.expireKept(ctx); err != nil {
		return err
	}
	found, err := verify.Run(ctx, r.archive, verify.Options{Quick: true, Versions: true})
	if err != nil {
		return err
	}
	r.report.Missing = found.Losses()
	if len(r.report.Missing) > 0 || found.Files == 0 {
		return nil // an archive without rows gets no state, so that its stack can roll back
	}
	lastSound.Set(state.NoDay, "", today)
	l.NameAll()
	return cmp.Or(r.archive.SaveProgress(ctx), r.archive.TidyState(ctx))
}

// lastWarning is a reporter that keeps a warning for the run's report.
type lastWarning struct {
	ui.Silent
	text *string
}

func (w lastWarning) Warn(message string) { *w.text = message }

// audit compares the days that have settled with DynamoDB's own count.
func (r *run) audit(ctx context.Context) (err error) {
	options := r.Audit
	if options.CloudWatch == nil {
		return nil
	}
	ctx = ui.With(ctx, lastWarning{text: &r.report.AuditWarning})
	r.report.Shortfall, err = audit.Settled(ctx, r.archive, options)
	// The next run asks again, and a day is audited for two weeks.
	if failed, ok := errors.AsType[*smithy.OperationError](err); ok && failed.ServiceID == cloudwatch.ServiceID {
		r.report.AuditWarning = err.Error()
		return nil
	}
	return err
}
