package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	cloudwatchtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/ui"
)

// someDay is 2024-10-04, which is before any ledger that a test creates.
const someDay format.Day = 20_000

// fixture is an archive, its table and the table's metric.
type fixture struct {
	t     *testing.T
	store store.Store
	now   time.Time

	points    map[time.Time]float64
	status    cloudwatchtypes.StatusCode // of the last page
	table     dynamodbtypes.TableDescription
	metricErr error
	tableErr  error

	largeDayBytes int64
	awsCalls      int
	requests      []string // of the last audit
	warnings      []string
}

func newFixture(t *testing.T, version int) *fixture {
	t.Helper()
	f := &fixture{
		t:      t,
		store:  new(storetest.Memory),
		now:    (someDay + 5).Start().Add(12 * time.Hour),
		points: map[time.Time]float64{},
		status: cloudwatchtypes.StatusCodeComplete,
	}
	f.changeManifest(func(m *archive.Manifest) {
		m.Format = version
		m.Stack = "sessions" // so that no job raises the format
		m.Table = "Sessions"
		m.Cover(someDay)
	})
	return f
}

// GetMetricData gives one point a page.
func (f *fixture) GetMetricData(
	_ context.Context, in *cloudwatch.GetMetricDataInput, _ ...func(*cloudwatch.Options),
) (*cloudwatch.GetMetricDataOutput, error) {
	f.awsCalls++
	var left []time.Time
	for at := range f.points {
		if !at.Before(*in.StartTime) && at.Before(*in.EndTime) && (in.NextToken == nil || at.String() > *in.NextToken) {
			left = append(left, at)
		}
	}
	out := &cloudwatch.GetMetricDataOutput{
		MetricDataResults: []cloudwatchtypes.MetricDataResult{{StatusCode: f.status}},
	}
	if len(left) > 0 {
		at := slices.MinFunc(left, time.Time.Compare)
		out.NextToken = new(at.String())
		out.MetricDataResults[0] = cloudwatchtypes.MetricDataResult{
			StatusCode: cloudwatchtypes.StatusCodePartialData,
			Timestamps: []time.Time{at},
			Values:     []float64{f.points[at]},
		}
	}
	return out, f.metricErr
}

func (f *fixture) DescribeTable(
	context.Context, *dynamodb.DescribeTableInput, ...func(*dynamodb.Options),
) (*dynamodb.DescribeTableOutput, error) {
	f.awsCalls++
	return &dynamodb.DescribeTableOutput{Table: &f.table}, f.tableErr
}

func (f *fixture) must(err error) {
	f.t.Helper()
	archivetest.Must(f.t, err)
}

func (f *fixture) open() *archive.Archive { return archivetest.Open(f.t, f.store) }

func (f *fixture) changeManifest(change func(*archive.Manifest)) {
	_, err := archive.UpdateManifest(f.t.Context(), f.store, func(m *archive.Manifest) error {
		change(m)
		return nil
	})
	f.must(err)
}

func (f *fixture) changeRecord(day format.Day, change func(*ledger.Day)) {
	f.must(f.open().Ledger().Update(f.t.Context(), day, func(record *ledger.Day) error {
		change(record)
		return nil
	}))
}

// deleted sets DynamoDB's count for the first hour of a day, which is where archivetest puts its rows.
func (f *fixture) deleted(day format.Day, count int) { f.points[day.Start()] = float64(count) }

func (f *fixture) feed(day format.Day, from, to int) []string {
	return archivetest.Feed(f.t, f.store, day, from, to)
}

// feedMerged leaves a day with one merged file.
func (f *fixture) feedMerged(day format.Day, rows int) []string {
	keys := f.feed(day, 0, rows)
	if !f.open().HasLedger() {
		f.mergeWithoutLedger(day, 0, rows)
		return keys
	}
	f.feed(day, 0, 1)
	_, err := compact.Run(f.t.Context(), f.open(), compact.Options{Days: format.OneDay(day)})
	f.must(err)
	return keys
}

// mergeWithoutLedger replaces a day's files by one with some of feed's rows, as a release of format 1 did.
func (f *fixture) mergeWithoutLedger(day format.Day, from, to int) {
	scratch := new(storetest.Memory)
	archivetest.Feed(f.t, scratch, day, from, to)
	content, _, err := scratch.Get(f.t.Context(), archivetest.Files(f.t, scratch)[0].Key())
	f.must(err)
	f.must(f.store.Delete(f.t.Context(), archivetest.Keys(f.t, f.store, day.Folder(format.DataPrefix))...))
	archivetest.StoreContent(f.t, f.store, day, 1, content)
}

func (f *fixture) deliver(text settings.Text, records ...string) {
	f.must(archivetest.Deliver(f.t, f.store, text, records...))
}

func (f *fixture) erase(keys ...string) {
	_, err := erase.Run(f.t.Context(), f.open(), erase.Request{Selector: archivetest.ByKeys(keys...), Moment: f.now})
	f.must(err)
}

// overwrite replaces an object, as a vandal would.
func (f *fixture) overwrite(key string, content []byte) {
	f.must(f.store.Delete(f.t.Context(), key))
	f.must(f.store.Create(f.t.Context(), key, bytes.NewReader(content)))
}

// watched opens the archive, and notes the requests that are made of it from then on.
func (f *fixture) watched() (*archive.Archive, Options) {
	turn := make(chan struct{}, 1)
	a := archivetest.Open(f.t, storetest.Hooked{Store: f.store, Before: func(op storetest.Op, key string) error {
		turn <- struct{}{}
		f.requests = append(f.requests, string(op)+" "+key)
		<-turn
		return nil
	}})
	f.requests = nil
	f.awsCalls = 0
	return a, Options{
		CloudWatch:    f,
		DynamoDB:      f,
		Now:           f.now,
		largeDayBytes: f.largeDayBytes,
	}
}

// requested returns the requests that start with one of the prefixes.
func (f *fixture) requested(prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(f.requests), func(request string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(request, prefix) })
	})
}

func (f *fixture) expectNoWrite() {
	f.t.Helper()
	if writes := f.requested("Create", "Swap", "Delete"); len(writes) > 0 {
		f.t.Errorf("it wrote: %q", writes)
	}
}

func (f *fixture) run(days format.Days) ([]Day, error) {
	f.t.Helper()
	a, options := f.watched()
	options.Days = days
	defer f.expectNoWrite()
	return Run(ui.With(f.t.Context(), warningList{list: &f.warnings}), a, options)
}

type warningList struct {
	ui.Silent
	list *[]string
}

func (w warningList) Warn(message string) { *w.list = append(*w.list, message) }

// expect audits a day for each summary, and returns the first.
func (f *fixture) expect(from format.Day, want ...string) Day {
	f.t.Helper()
	days, err := f.run(format.Days{From: &from, To: new(from + format.Day(len(want)-1))})
	f.must(err)
	var got []string
	for _, day := range days {
		got = append(got, summary(day))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("got %q, want %q\n%+v", got, want, days)
	}
	return days[0]
}

func (f *fixture) expectText(text, part string) {
	f.t.Helper()
	if !strings.Contains(text, part) {
		f.t.Errorf("%q lacks %q", text, part)
	}
}

// summary gives the verdict, and the counts that are not 0.
func summary(day Day) string {
	parts := []string{string(day.Verdict)}
	names := []string{"archived", "erased", "quarantined", "expired", "dropped", "imported", "missing"}
	counts := []int64{day.Archived, day.Erased, day.Quarantined, day.Expired, day.Dropped, day.Imported, day.Missing}
	for i, count := range counts {
		if count != 0 {
			parts = append(parts, fmt.Sprintf("%s=%d", names[i], count))
		}
	}
	return strings.Join(parts, " ")
}
