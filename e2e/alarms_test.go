//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	ingesting "ttlarchive/internal/ingest"
	"ttlarchive/internal/ingest/metrics"
)

func ownMetric(name string) metricID { return metricID{metrics.Namespace, name, "Stack", "My-Stack"} }

func functionMetric(function, name string) metricID {
	return metricID{"AWS/Lambda", name, "FunctionName", function + "Function"}
}

func mappingMetric(name string) metricID {
	return metricID{"AWS/Lambda", name, "EventSourceMappingUUID", "ArchiverMapping"}
}

func checkoutText(t *testing.T, pattern string) string {
	files, err := filepath.Glob(filepath.Join(checkout, pattern))
	check(t, err)
	var all []byte
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			text, err := os.ReadFile(file)
			check(t, err)
			all = append(all, text...)
		}
	}
	return string(all)
}

// publishedMetrics are those of a summary, and those that the maintainer's source names.
func publishedMetrics(t *testing.T) (ids []metricID) {
	for _, metric := range metrics.OfSummary(ingesting.Summary{
		Archived: 1, Quarantined: 1, CastErrors: 1, MissingImages: 1, Bytes: 1, ExpiryLag: time.Second,
		Skipped: ingesting.Skipped{Insert: 1, Modify: 1, ApplicationDelete: 1, Filtered: 1, Erased: 1},
	}) {
		ids = append(ids, ownMetric(metric.Name))
	}
	metricCall := regexp.MustCompile(`metrics\.(?:Count|Flag)\("(\w+)"`)
	for _, call := range metricCall.FindAllStringSubmatch(checkoutText(t, "cmd/maintainer/*.go"), -1) {
		ids = append(ids, ownMetric(call[1]))
	}
	return ids
}

func TestAlarmsAndDashboardWatchWhatIsPublished(t *testing.T) {
	stack := translateTemplate(t).with(t, stackValues(""))
	dashboard := decode[struct {
		Widgets []struct {
			Properties struct {
				Alarms  []string
				Metrics []metricID
			}
		}
	}](t, []byte(stack.text(stack.property("Dashboard", "DashboardBody"))))

	var graphed, watched []metricID
	var shown, alarms []string
	for _, widget := range dashboard.Widgets {
		shown = append(shown, widget.Properties.Alarms...)
		var id metricID
		for _, row := range widget.Properties.Metrics {
			for i, field := range row {
				if field != "." { // which repeats the row before
					id[i] = field
				}
			}
			graphed = append(graphed, id)
		}
	}
	for id, alarm := range stack.alarms() {
		alarms = append(alarms, id+".Arn")
		for _, stat := range alarm.stats {
			watched = append(watched, stat.Metric.id())
		}
	}
	sameMembers(t, "the dashboard's alarms", shown, alarms)

	published := publishedMetrics(t)
	manual := checkoutText(t, "docs/monitoring.md")
	for _, id := range slices.Concat(graphed, watched) {
		if id[0] != "AWS/Lambda" && !slices.Contains(published, id) {
			t.Errorf("the template names %v, which no code publishes", id)
		}
	}
	for _, id := range published {
		if !slices.Contains(graphed, id) || !strings.Contains(manual, "`"+id[1]+"`") {
			t.Errorf("%s must be on the dashboard and in docs/monitoring.md", id[1])
		}
	}
}

func TestEssentialAlarmsReadThreeFreeMetrics(t *testing.T) {
	var watched []metricID
	for _, alarm := range alarmsOf(t, "essential") {
		for _, stat := range alarm.stats {
			watched = append(watched, stat.Metric.id())
		}
	}
	if len(watched) > 3 || slices.ContainsFunc(watched, func(id metricID) bool { return !id.isFree() }) {
		t.Errorf("the alarms read %v, want at most three of Lambda's free metrics", watched)
	}
}

func alarmsOf(t *testing.T, monitoring string) map[string]alarm {
	return translateTemplate(t).with(t, stackValues("Monitoring="+monitoring)).alarms()
}
