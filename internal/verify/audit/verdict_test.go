package audit

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	cloudwatchtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

// withCounts has 5 rows on each day from someDay on, beside these counts of DynamoDB's.
func withCounts(t *testing.T, counts ...int) *fixture {
	t.Helper()
	f := newFixture(t, format.Version)
	for i, count := range counts {
		f.feed(someDay+format.Day(i), 0, 5)
		f.deleted(someDay+format.Day(i), count)
	}
	return f
}

// differ gives an hour, counted from the start of someDay, its rows and DynamoDB's count.
func (f *fixture) differ(hour, archived, counted int) {
	day := someDay + format.Day(hour/24)
	var keys []string
	for i := range archived {
		keys = append(keys, fmt.Sprint(hour, "-", i))
	}
	if archived > 0 {
		f.ingest(f.expire(day, hour%24, keys...)...)
	}
	f.points[someDay.Start().Add(time.Duration(hour)*time.Hour)] = float64(counted)
}

func TestASurplusMakesUpOnlyWhatTheClocksExplain(t *testing.T) {
	const complete = "complete archived=5"
	const surplus = "surplus archived=5"
	const short = "short archived=5 missing=2"
	type hours map[int][2]int // archived and counted
	for name, test := range map[string]struct {
		hours hours
		want  []string
	}{
		"after midnight":     {hours{23: {5, 7}, 24: {5, 3}}, []string{complete, complete}},
		"before midnight":    {hours{23: {5, 3}, 24: {5, 7}}, []string{complete, complete}},
		"in part":            {hours{23: {5, 8}, 24: {5, 4}}, []string{short, complete}},
		"with some to keep":  {hours{23: {5, 6}, 24: {5, 2}}, []string{complete, surplus}},
		"not to noon":        {hours{23: {5, 3}, 36: {5, 7}}, []string{surplus, short}},
		"not from noon":      {hours{12: {5, 3}, 24: {5, 7}}, []string{surplus, short}},
		"not a day apart":    {hours{0: {5, 3}, 24: {5, 7}}, []string{surplus, short}},
		"only once":          {hours{22: {0, 2}, 23: {5, 3}, 24: {5, 7}}, []string{complete, short}},
		"in the next hour":   {hours{11: {5, 3}, 12: {0, 2}}, []string{complete}},
		"not in a later one": {hours{10: {5, 3}, 12: {0, 2}}, []string{short}},
		"through a busy hour": {
			hours{10: {5, 3}, 11: {24, 24}, 12: {0, 2}}, []string{"complete archived=29"},
		},
		"by five minutes of its deletions": {
			hours{10: {5, 0}, 11: {24, 24}, 12: {0, 5}}, []string{"short archived=29 missing=3"},
		},
		"but not on from midnight": {
			hours{23: {5, 3}, 24: {24, 24}, 25: {0, 2}}, []string{surplus, "short archived=24 missing=2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, format.Version)
			for hour, counts := range test.hours {
				f.differ(hour, counts[0], counts[1])
			}
			f.expect(someDay, test.want...)
			for i, want := range test.want { // the range changes no verdict
				f.expect(someDay+format.Day(i), want)
			}
		})
	}
}

func TestOnlyTodaysFirstHourMakesUpForYesterday(t *testing.T) {
	f := newFixture(t, format.Version)
	f.differ(23, 5, 7)
	f.differ(24, 5, 3)
	f.differ(25, 0, 100)
	f.now = (someDay + 1).Start().Add(12 * time.Hour)
	f.expect(someDay, "complete archived=5", "unknown archived=5")
}

func TestAShortDayNamesItsHours(t *testing.T) {
	f := withCounts(t, 5)
	f.points[someDay.Start().Add(9*time.Hour)] = 2
	f.points[someDay.Start().Add(23*time.Hour)] = 1
	day := f.expect(someDay, "short archived=5 missing=3")
	if !slices.Equal(day.ShortHours, []int{9, 23}) || *day.TableDeleted != 8 {
		t.Errorf("got the hours %v, of %d deletions", day.ShortHours, *day.TableDeleted)
	}
	f.expectText(day.NextStep, "ttlarchive replay")
}

func TestWhereThereIsNoTelling(t *testing.T) {
	for reason, change := range map[string]func(*fixture){
		"today":     func(f *fixture) { f.now = someDay.Start().Add(23 * time.Hour) },
		"no metric": func(f *fixture) { clear(f.points) },
		"Only":      func(f *fixture) { archivetest.StoreSettings(t, f.store, settings.Text{Only: "a=b"}) },
		"global table": func(f *fixture) {
			f.table.Replicas = []dynamodbtypes.ReplicaDescription{{RegionName: new("eu-west-1")}}
		},
		"global": func(f *fixture) { f.table.GlobalTableVersion = new("2017.11.29") },
	} {
		f := withCounts(t, 9)
		change(f)
		day := f.expect(someDay, "unknown archived=5")
		f.expectText(day.Reason, reason)
		if (day.TableDeleted == nil) != (reason == "no metric") {
			t.Errorf("%s: table_deleted is %v", reason, day.TableDeleted)
		}
	}
}

func TestATableThatIsItsOwnOnlyReplicaIsNotGlobal(t *testing.T) {
	f := withCounts(t, 5)
	f.table.TableArn = new("arn:aws:dynamodb:eu-west-1:123456789012:table/Sessions")
	f.table.Replicas = []dynamodbtypes.ReplicaDescription{{RegionName: new("eu-west-1")}}
	f.expect(someDay, "complete archived=5")
}

func TestAFailureIsNoVerdict(t *testing.T) {
	for cause, change := range map[string]func(*fixture){
		"throttled":     func(f *fixture) { f.metricErr = errors.New("throttled") },
		"InternalError": func(f *fixture) { f.status = cloudwatchtypes.StatusCodeInternalError },
		"PartialData":   func(f *fixture) { f.status = cloudwatchtypes.StatusCodePartialData },
		"timed out":     func(f *fixture) { f.tableErr = errors.New("timed out") },
	} {
		f := withCounts(t, 5)
		change(f)
		days, err := f.run(format.Days{})
		if err == nil || days != nil {
			t.Fatalf("%s: got %v and %v", cause, days, err)
		}
		f.expectText(err.Error(), cause)
	}
}

func TestATableThatCannotBeDescribedIsAWarning(t *testing.T) {
	for _, code := range []string{"AccessDeniedException", "ResourceNotFoundException"} {
		f := withCounts(t, 5)
		f.tableErr = &smithy.GenericAPIError{Code: code}
		f.expect(someDay, "complete archived=5")
		if len(f.warnings) != 1 {
			t.Errorf("%s: got the warnings %v", code, f.warnings)
		}
	}
}

func TestTheDefaultRangeIsFromTheFirstDatedDayToToday(t *testing.T) {
	f := withCounts(t, 5)
	f.feed(format.Undated, 0, 1)
	f.feed(someDay-2, 0, 1) // which archive.json does not know of
	days, err := f.run(format.Days{})
	f.must(err)
	if len(days) != 8 || days[0].Day != someDay-2 || days[7].Day != format.Today(f.now) {
		t.Errorf("got %+v", days)
	}
}

func TestATableMustBeNamed(t *testing.T) {
	f := withCounts(t, 5)
	f.changeManifest(func(m *archive.Manifest) { m.Table = "" })
	if _, err := f.run(format.Days{}); !errors.Is(err, ErrNoTable) {
		t.Errorf("got %v", err)
	}
}
