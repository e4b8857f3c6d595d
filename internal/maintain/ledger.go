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

// raise makes an archive format 2, and lets it become format 3, once its stack's deploy
// has settled. Until then the deploy can roll back to functions that know neither.
func (r *run) raise(ctx context.Context) error {
	a := r.archive
	stack := a.Manifest.Stack
	if stack != "" && (!a.HasLedger() || a.Manifest.StackReads < format.LatestVersion) {
		if reason := r.whyUnsettled(ctx, stack); reason != "" { // all works as before, so this is no failure of the run
			if !a.HasLedger() {
				r.report.NotRaised = reason
			}
			return nil
		}
		_, err := archive.UpdateManifest(ctx, r.Archive, func(m *archive.Manifest) error {
			if m.Stack == stack {
				m.StackReads = format.LatestVersion
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if a.HasLedger() || !a.Manifest.Stored() {
		return nil
	}
	err := a.Raise(ctx)
	r.report.Raised = a.HasLedger()
	return err
}

func (r *run) whyUnsettled(ctx context.Context, stack string) string {
	settled, err := r.DeploySettled(ctx, stack)
	switch {
	case err != nil:
		return fmt.Sprintf("the stack's status is unknown: %v", err)
	case !settled:
		return "the stack is being deployed"
	}
	return ""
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
	if err := r.archive.MendFormat(ctx); err != nil {
		return err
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
	keys := append(markers.Keys(), markers.Holds().Keys()...)
	if err := l.Register(ctx, keys); err != nil { // a command may have been killed before it could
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
