package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/ingest/metrics"
	"ttlarchive/internal/ui"
)

// report is what became of one batch. It holds no key or value of any item.
type report struct {
	ui.Silent
	stack   string // to publish metrics under, if any
	started time.Time
	summary ingest.Summary
	causes  map[string]int // of quarantine
	err     error
}

// Problem counts a quarantined record by its cause.
func (r report) Problem(err error) {
	if bad, ok := errors.AsType[*ingest.BadRecord](err); ok {
		r.causes[bad.Cause]++
	}
}

// write logs the batch's one line, which carries its metrics too. A failed batch
// has none: it will come again, and be counted then.
func (r report) write(ctx context.Context, log *slog.Logger) {
	s := r.summary
	attrs := []slog.Attr{
		slog.Int("records", s.Records),
		slog.Int64("duration_ms", time.Since(r.started).Milliseconds()),
	}
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		attrs = append(attrs, slog.String("request_id", invocation.AwsRequestID))
	}
	if r.err != nil {
		log.LogAttrs(ctx, slog.LevelError, "batch failed", append(attrs, slog.String("error", r.err.Error()))...)
		return
	}

	attrs = append(attrs,
		slog.Int("archived", s.Archived),
		slog.Int("quarantined", s.Quarantined),
		slog.Int("files", s.Files),
		slog.Int64("bytes", s.Bytes),
		slog.Any("skipped", s.Skipped),
	)
	level := slog.LevelInfo
	if warnings := s.Warnings(); warnings != nil {
		level = slog.LevelWarn
		attrs = append(attrs, slog.Any("warnings", warnings))
	}
	if s.Quarantined > 0 {
		level = slog.LevelWarn
		attrs = append(attrs, slog.Any("quarantine_causes", r.causes))
	}
	attrs = append(attrs, metrics.Attrs(r.stack, time.Now(), metrics.OfSummary(s))...)
	log.LogAttrs(ctx, level, "batch archived", attrs...)
}
