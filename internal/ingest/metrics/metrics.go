// Package metrics publishes CloudWatch metrics by way of a log line, in the
// embedded metric format, which costs a function no request and no client.
package metrics

import (
	"log/slog"
	"time"

	"ttlarchive/internal/ingest"
)

// Namespace holds every metric, under the one dimension Stack.
const Namespace = "TtlArchiver"

// Essential reports whether a function's stack has Monitoring=essential.
func Essential(getenv func(string) string) bool { return getenv("MONITORING") == "essential" }

// Stack returns the dimension's value, or "" if a function is to publish nothing.
func Stack(getenv func(string) string) string {
	if Essential(getenv) {
		return ""
	}
	return getenv("STACK_NAME")
}

// Metric is one measurement.
type Metric struct {
	Name  string
	Unit  string
	Value int64 `json:"-"`
}

// Count returns a metric that counts.
func Count(name string, n int) Metric { return Metric{Name: name, Unit: "Count", Value: int64(n)} }

// Flag returns a metric that is 1 for true and 0 for false.
func Flag(name string, raised bool) Metric {
	if raised {
		return Count(name, 1)
	}
	return Count(name, 0)
}

// OfSummary returns the metrics of a stretch of ingesting. Those that are zero
// are left out, since a metric is paid for in each hour that it is sent.
func OfSummary(s ingest.Summary) (metrics []Metric) {
	for _, metric := range []Metric{
		Count("Archived", s.Archived),
		Count("Quarantined", s.Quarantined),
		Count("SkippedInsert", s.Skipped.Insert),
		Count("SkippedModify", s.Skipped.Modify),
		Count("SkippedApplicationDelete", s.Skipped.ApplicationDelete),
		Count("SkippedFiltered", s.Skipped.Filtered),
		Count("SkippedErased", s.Skipped.Erased),
		Count("CastErrors", s.CastErrors),
		Count("MissingImages", s.MissingImages),
		{Name: "Bytes", Unit: "Bytes", Value: s.Bytes},
		{Name: "ExpiryLag", Unit: "Seconds", Value: int64(s.ExpiryLag / time.Second)},
	} {
		if metric.Value != 0 {
			metrics = append(metrics, metric)
		}
	}
	return metrics
}

// Attrs returns what a JSON log line needs for CloudWatch to take these
// metrics from it. Outside a stack there is nothing to publish under.
func Attrs(stack string, at time.Time, metrics []Metric) []slog.Attr {
	if stack == "" || len(metrics) == 0 {
		return nil
	}
	type directive struct {
		Namespace  string
		Dimensions [][]string
		Metrics    []Metric
	}
	attrs := []slog.Attr{
		slog.GroupAttrs("_aws",
			slog.Int64("Timestamp", at.UnixMilli()),
			slog.Any("CloudWatchMetrics", []directive{{Namespace, [][]string{{"Stack"}}, metrics}}),
		),
		slog.String("Stack", stack),
	}
	for _, metric := range metrics {
		attrs = append(attrs, slog.Int64(metric.Name, metric.Value))
	}
	return attrs
}
