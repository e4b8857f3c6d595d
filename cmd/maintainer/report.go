package main

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest/metrics"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
)

// problemsNamed keeps the line within what CloudWatch Logs accepts.
const problemsNamed = 20

// logRun writes the run's one line, with the metrics that the alarms watch.
func logRun(ctx context.Context, log *slog.Logger, stack string, report maintain.Report, err error) {
	level := slog.LevelInfo
	attrs := []slog.Attr{
		slog.Int("recovered_objects", report.Replay.Recovered),
		slog.Int("expired_objects", report.Expired.Objects),
		slog.Int("merges", report.Merges),
	}
	warn := func(attr slog.Attr) {
		level = slog.LevelWarn
		attrs = append(attrs, attr)
	}
	warnOfProblems := func(key string, problems []*store.Problem) {
		if len(problems) > 0 {
			warn(slog.Any(key, problems[:min(len(problems), problemsNamed)]))
		}
	}
	warnOfProblems("stuck_objects", report.Replay.Stuck)
	warnOfProblems("damaged_files", report.Damaged)
	warnOfProblems("missing_files", report.Missing)
	if report.Shortfall > 0 {
		level = slog.LevelWarn
	}
	if report.AuditWarning != "" {
		warn(slog.String("audit", report.AuditWarning))
	}
	if report.ExpiredRows > 0 {
		attrs = append(attrs, slog.Int64("expired_rows", report.ExpiredRows))
	}
	if report.Raised {
		attrs = append(attrs, slog.Int("raised_to_format", format.Version))
	}
	if report.NotRaised != "" {
		warn(slog.String("still_format_1", report.NotRaised))
	}
	if report.StreamBroken != "" {
		warn(slog.String("stream", report.StreamBroken))
	}
	if report.MissesExpiries {
		warn(slog.String("global_table", catalog.ErrMissesExpiries.Error()))
	}
	if report.Unfinished != nil {
		warn(slog.Any("unfinished", report.Unfinished))
	}
	if report.StartedJob != "" {
		attrs = append(attrs, slog.String("started_job", report.StartedJob))
	}
	if report.RunningJob != "" {
		attrs = append(attrs, slog.String("running_job", report.RunningJob))
	}
	if err != nil {
		level = slog.LevelError
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	measured := append(metrics.OfSummary(report.Replay.Summary),
		metrics.Count("MaintainerRuns", 1),
		metrics.Count("StuckObjects", len(report.Replay.Stuck)),
		metrics.Count("QuarantineObjects", report.QuarantineObjects),
		metrics.Count("Backlog", report.Backlog),
		metrics.Count("DamagedFiles", len(report.Damaged)),
		metrics.Flag("StreamBroken", report.StreamBroken != ""),
	)
	// CloudWatch charges for each hour in which a metric is sent, and most runs have none of these.
	if report.MissesExpiries {
		measured = append(measured, metrics.Count("GlobalTable", 1))
	}
	if report.Expired.Days > 0 {
		measured = append(measured, metrics.Count("ExpiredDays", report.Expired.Days))
	}
	if len(report.Missing) > 0 {
		measured = append(measured, metrics.Count("MissingFiles", len(report.Missing)))
	}
	if report.Shortfall > 0 {
		measured = append(measured, metrics.Count("AuditShortfall", int(report.Shortfall)))
	}
	log.LogAttrs(ctx, level, "maintainer ran", append(attrs, metrics.Attrs(stack, time.Now(), measured)...)...)
}

// logFaults writes the line that the alarm NeedsAttention sends its reader to.
func logFaults(ctx context.Context, log *slog.Logger, faults error) {
	if faults != nil {
		log.LogAttrs(ctx, slog.LevelError, "needs attention", slog.Any("faults", strings.Split(faults.Error(), "\n")))
	}
}
