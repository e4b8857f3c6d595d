package check

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

const (
	// maxListed bounds the count of waiting objects, and maxRead the quarantine objects whose records are counted.
	maxListed = 1000
	maxRead   = 32
)

// Jobs is what other jobs know of an archive. The caller hands it in, since a job imports no other.
type Jobs struct {
	// Losses is verify.Losses.
	Losses func(context.Context, *archive.Archive, *archive.Survey) ([]*store.Problem, error)
	// Audit is audit.Recent.
	Audit func(context.Context, *archive.Archive, *archive.Survey, Stack) (Audit, error)
}

// Audit has the fields of audit.Standing.
type Audit struct {
	Compared, Uncompared int
	Short                []format.Day
	Missing              int64
	Earlier              []format.Day
}

// checkArchive lists the archive and reads its ledger once, for all of its lines.
func (c Checker) checkArchive(ctx context.Context, r *Report, s Stack) {
	// Glue is left out: what it says has no bearing on the rows.
	withoutGlue := iceberg.With(func(context.Context, *archive.Archive) (iceberg.Catalog, error) { return nil, nil })
	a, err := archive.Open(ctx, s.Archive, withoutGlue)
	var survey *archive.Survey
	if err == nil {
		survey, err = a.Survey(ctx, format.Days{})
	}
	if err != nil {
		for _, check := range []string{"newest", "files", "audit", "erasures"} {
			r.lookUpFailed(check, Unknown, archiveRights, err)
		}
		return
	}
	if !a.HasLedger() && len(survey.Days) > 0 {
		checkNewest(ctx, r, a, survey)
		for _, check := range []string{"files", "audit", "erasures"} {
			r.add(check, Unknown, "not checked: the archive has no ledger yet. "+
				"Deploy this release, and run this again after the maintainer's next run")
		}
		return
	}
	r.together(
		func(r *Report) { checkNewest(ctx, r, a, survey) },
		func(r *Report) { c.checkFiles(ctx, r, a, survey) },
		func(r *Report) { c.checkAudit(ctx, r, a, survey, s) },
		func(r *Report) { checkErasures(ctx, r, a) },
	)
}

const archiveRights = "s3:ListBucket and s3:GetObject"

// checkNewest does not judge the row's age, since a table may be quiet. The audit and the alarms know what expired.
func checkNewest(ctx context.Context, r *Report, a *archive.Archive, survey *archive.Survey) {
	newest, problems, err := a.NewestRow(ctx, survey, format.Today(time.Now()))
	switch {
	case err != nil:
		r.lookUpFailed("newest", Unknown, archiveRights, err)
	case len(problems) > 0:
		r.add("newest", Finding, "%s of the last day could not be read: run ttlarchive verify (%v)",
			ui.Count(len(problems), "file"), problems[0])
	case newest == item.NoTime:
		r.add("newest", OK, "the archive has no dated row up to today")
	default:
		r.State.NewestRow = new(time.UnixMilli(int64(newest)).UTC())
		r.add("newest", OK, "the newest row is of %s", moment(*r.State.NewestRow))
	}
}

func (c Checker) checkFiles(ctx context.Context, r *Report, a *archive.Archive, survey *archive.Survey) {
	losses, err := c.Jobs.Losses(ctx, a, survey)
	if err != nil {
		r.lookUpFailed("files", Unknown, archiveRights, err)
		return
	}
	r.State.MissingFiles = new(len(losses))
	if len(losses) > 0 {
		r.add("files", Finding, "%s missing or changed, such as %v. See %s",
			ui.Count(len(losses), "file"), losses[0], alarm.MissingFiles.Link())
	} else {
		r.add("files", OK, "all that the ledger lists is there")
	}
}

func (c Checker) checkAudit(ctx context.Context, r *Report, a *archive.Archive, survey *archive.Survey, s Stack) {
	audit, err := c.Jobs.Audit(ctx, a, survey, s)
	if err != nil {
		r.lookUpFailed("audit", Unknown, "cloudwatch:GetMetricData, "+archiveRights, err)
		return
	}
	r.State.ShortDays = append([]format.Day{}, audit.Short...)
	switch {
	case len(audit.Short) > 0:
		r.add("audit", Finding, "short of %s, on %s: run ttlarchive audit --from %v. See %s",
			ui.Count(audit.Missing, "deletion"), ui.Count(len(audit.Short), "day"), audit.Short[0],
			alarm.AuditShort.Link())
	case audit.Uncompared > 0:
		r.add("audit", Advice, "no day is known to be short, but %d of the last %s cannot be compared with "+
			"DynamoDB's count: ttlarchive audit says why",
			audit.Uncompared, ui.Count(audit.Compared+audit.Uncompared, "settled day"))
	case audit.Compared > 0:
		r.add("audit", OK, "no short day in the last %s", ui.Count(audit.Compared, "settled day"))
	default:
		r.add("audit", OK, "no day has settled yet")
	}
	if len(audit.Earlier) > 0 {
		r.add("audit", Advice, "the maintainer found %s short: ttlarchive audit --from %v says if that still holds",
			ui.Count(len(audit.Earlier), "earlier day"), audit.Earlier[0])
	}
}

func checkErasures(ctx context.Context, r *Report, a *archive.Archive) {
	markers, err := a.Erasures(ctx)
	if err != nil {
		r.lookUpFailed("erasures", Unknown, archiveRights, err)
		return
	}
	register, err := a.Ledger().Erasures(ctx)
	if err != nil {
		r.lookUpFailed("erasures", Unknown, archiveRights, err)
		return
	}
	var moments []time.Time
	for _, key := range markers.Keys() {
		if register[key].Finished.IsZero() {
			moments = append(moments, markers.Header(key).Moment)
		}
	}
	r.State.UnfinishedErasures = new(len(moments))
	if len(moments) == 0 {
		r.add("erasures", OK, "none is unfinished")
		return
	}
	r.add("erasures", Finding, "%s unfinished, the oldest of %s, so Athena may still show erased rows: "+
		"run the same ttlarchive erase again, or wait for the maintainer; ttlarchive erasures lists them, "+
		"and those that wait for a hold",
		ui.Count(len(moments), "erasure"), moment(slices.MinFunc(moments, time.Time.Compare)))
}

func checkFailures(ctx context.Context, r *Report, failures store.Store) {
	switch objects, err := listWaiting(ctx, failures, ""); {
	case err != nil:
		r.lookUpFailed("failures", Finding, "s3:ListBucket", err)
	case len(objects) == 0:
		r.add("failures", OK, "nothing is waiting")
	default:
		r.add("failures", Finding, "objects waiting in %s: %s; "+
			"run ttlarchive replay, which names any that it cannot recover", failures.URL(""), countOf(objects))
	}
}

func checkQuarantine(ctx context.Context, r *Report, stored store.Store) {
	objects, err := listWaiting(ctx, stored, format.QuarantinePrefix)
	if err != nil {
		r.lookUpFailed("quarantine", Finding, "s3:ListBucket", err)
		return
	}
	if len(objects) == 0 {
		r.State.QuarantinedRecords = new(0)
		r.add("quarantine", OK, "nothing is waiting")
		return
	}
	var records, counted atomic.Int64
	count := func(_ context.Context, content store.Content) error {
		if entries, err := format.DecodeQuarantine(content.Bytes); content.Err == nil && err == nil {
			records.Add(int64(len(entries)))
			counted.Add(1)
		}
		return nil
	}
	// The line is a finding whatever the objects hold, so one that cannot be read only lowers the count.
	_ = store.ReadEach(ctx, stored, objects[:min(len(objects), maxRead)], count)
	r.State.QuarantinedRecords = new(int(records.Load()))
	holding := ui.Count(records.Load(), "record")
	if int(counted.Load()) < len(objects) {
		holding = "at least " + holding
	}
	r.add("quarantine", Finding, "objects waiting in %s: %s, with %s; each gives its cause: "+
		"fix that, then run ttlarchive replay", stored.URL(format.QuarantinePrefix), countOf(objects), holding)
}

func listWaiting(ctx context.Context, place store.Store, prefix string) (objects []store.Object, _ error) {
	for object, err := range place.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
		if len(objects) == maxListed {
			break
		}
	}
	return objects, nil
}

func countOf(waiting []store.Object) string {
	if len(waiting) == maxListed {
		return strconv.Itoa(maxListed) + " or more"
	}
	return strconv.Itoa(len(waiting))
}
