package metrics_test

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/ingest/metrics"
)

func TestAttrsAreInTheEmbeddedFormat(t *testing.T) {
	var line strings.Builder
	attrs := metrics.Attrs("orders", time.UnixMilli(1798232690123),
		[]metrics.Metric{metrics.Flag("Up", true), metrics.Flag("Down", false)})
	slog.New(slog.NewJSONHandler(&line, nil)).LogAttrs(t.Context(), slog.LevelInfo, "done", attrs...)

	const want = `"msg":"done","_aws":{"Timestamp":1798232690123,"CloudWatchMetrics":[{"Namespace":"TtlArchiver",` +
		`"Dimensions":[["Stack"]],` +
		`"Metrics":[{"Name":"Up","Unit":"Count"},{"Name":"Down","Unit":"Count"}]}]},` +
		`"Stack":"orders","Up":1,"Down":0}` + "\n"
	if got := line.String(); !json.Valid([]byte(got)) || !strings.HasSuffix(got, want) {
		t.Errorf("the line is %s, want it to end in %s", got, want)
	}
}

func TestAttrsNeedAStackAndAMetric(t *testing.T) {
	if attrs := metrics.Attrs("", time.Now(), []metrics.Metric{metrics.Count("Archived", 1)}); attrs != nil {
		t.Errorf("with no stack: got %v, want nothing", attrs)
	}
	if attrs := metrics.Attrs("orders", time.Now(), metrics.OfSummary(ingest.Summary{})); attrs != nil {
		t.Errorf("with every count at zero: got %v, want nothing", attrs)
	}
}

func TestOfSummaryNamesEachCount(t *testing.T) {
	got := metrics.OfSummary(ingest.Summary{
		Archived:      1,
		Quarantined:   2,
		Skipped:       ingest.Skipped{Insert: 3, Modify: 4, ApplicationDelete: 5, Filtered: 6, Erased: 7},
		CastErrors:    8,
		MissingImages: 9,
		Bytes:         10,
		ExpiryLag:     11900 * time.Millisecond,
	})
	want := []metrics.Metric{
		metrics.Count("Archived", 1),
		metrics.Count("Quarantined", 2),
		metrics.Count("SkippedInsert", 3),
		metrics.Count("SkippedModify", 4),
		metrics.Count("SkippedApplicationDelete", 5),
		metrics.Count("SkippedFiltered", 6),
		metrics.Count("SkippedErased", 7),
		metrics.Count("CastErrors", 8),
		metrics.Count("MissingImages", 9),
		{Name: "Bytes", Unit: "Bytes", Value: 10}, {Name: "ExpiryLag", Unit: "Seconds", Value: 11},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
