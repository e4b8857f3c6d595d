package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/ingest/metrics"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// replyMargin is subtracted from the deadline, so that the handler can report
// a stalled write before Lambda ends it with a time-out.
const replyMargin = 500 * time.Millisecond

var errDeadline = errors.New(
	"the batch was not stored before the function's deadline, and Lambda will deliver it again")

// handler is a lambda.Handler: it takes the event as raw bytes.
type handler struct {
	log      *slog.Logger
	settings *settings.Settings
	archive  store.Store
	stack    string // empty where no metrics are wanted
	table    string // set if the source is a Kinesis stream, which others may share
	local    bool   // under sam local invoke
	broken   error  // a bad setting; it fails every batch, so that the owner sees it
}

func newHandler(getenv func(string) string, logs io.Writer) *handler {
	h := &handler{log: slog.New(slog.NewJSONHandler(logs, nil)), local: getenv("AWS_SAM_LOCAL") == "true"}
	h.table = getenv("SOURCE_TABLE")
	if !h.local {
		h.stack = metrics.Stack(getenv)
	}
	h.settings, h.broken = settings.FromEnvironment(getenv)
	if h.broken == nil {
		h.archive, h.broken = openArchive(getenv, h.local)
	}
	return h
}

// Invoke archives a batch. It sends no partial reply: any error makes Lambda
// deliver the records again, whatever the mapping's options are.
func (h *handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-replyMargin))
		defer cancel()
	}
	report := report{stack: h.stack, started: time.Now(), causes: map[string]int{}}
	ctx = ui.With(ctx, &report)
	options := ingest.Options{Table: h.table, Shared: h.table != ""}
	if h.local && h.broken == nil {
		options.Paths = pathcheck.ForSettings(h.settings)
		options.Sample = new(ingest.Sample)
	}

	report.err = h.broken
	if report.err == nil {
		report.summary, report.err = ingest.New(h.archive, h.settings, options).Batch(ctx, payload)
	}
	if report.err != nil && ctx.Err() != nil {
		report.err = fmt.Errorf("%w: %w", errDeadline, report.err)
	}
	report.write(ctx, h.log)

	switch {
	case report.err != nil:
		return nil, report.err
	case h.local:
		return preview(report, options, h.archive)
	}
	return json.Marshal(report.summary)
}

// preview is the reply under sam local invoke, where the files vanish with the container and the reply is all that
// the caller gets to see. It has each item as a string too: SAM parses the reply and prints it anew, which rounds
// long numbers outside strings.
func preview(r report, watched ingest.Options, archive store.Store) ([]byte, error) {
	var reply bytes.Buffer
	encoder := json.NewEncoder(&reply)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		ingest.Summary
		Message          string           `json:"message"`
		Archive          string           `json:"archive"`
		Warnings         []string         `json:"warnings,omitempty"`
		QuarantineCauses map[string]int   `json:"quarantine_causes,omitempty"`
		Rows             []jsontext.Value `json:"rows"`
		ItemTexts        []*string        `json:"item_texts"`
	}{
		Summary:          r.summary,
		Message:          r.summary.String(),
		Archive:          archive.URL(""),
		Warnings:         append(r.summary.Warnings(), watched.Paths.Warnings()...),
		QuarantineCauses: r.causes,
		Rows:             append([]jsontext.Value{}, watched.Sample.Rows...),
		ItemTexts:        append([]*string{}, watched.Sample.Items...),
	})
	return reply.Bytes(), err
}
