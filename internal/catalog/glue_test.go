package catalog_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/catalogtest"
	"ttlarchive/internal/format"
)

const database, url = "db", "s3://bucket/sessions"

var names = catalog.Names{Database: database, Prefix: "x_"}

var order = format.Columns{{Name: "order", Type: format.Type{Kind: format.Bigint}}}

func upsert(t *testing.T, glue catalog.Glue, typed format.Columns, day format.Day) {
	t.Helper()
	claim := catalog.Claim{Names: names, Stack: arn.ARN{Resource: "stack/one/1"}, ArchiveURL: url}
	if err := catalog.Upsert(t.Context(), glue, claim, typed, day); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, glue *catalogtest.Glue, typed format.Columns, day format.Day) {
	t.Helper()
	if got, err := catalog.FirstDay(t.Context(), glue, names, url); got != day || err != nil {
		t.Errorf("the first day is %v, %v; want %v", got, err, day)
	}
	got := len(glue.Table(database, names.RawTable()).StorageDescriptor.Columns)
	want := len(typed.All())
	if got != want {
		t.Errorf("the table has %d columns, want %d", got, want)
	}
}

func TestTheRangeOnlyWidens(t *testing.T) {
	glue := &catalogtest.Glue{}
	if _, err := catalog.Widen(t.Context(), glue, names, url, 100); !errors.Is(err, catalog.ErrNoTable) {
		t.Errorf("with no table: %v, want ErrNoTable", err)
	}
	upsert(t, glue, nil, 100)
	upsert(t, glue, order, 200)
	expect(t, glue, order, 100)
	for _, step := range []struct {
		url       string
		day, want format.Day
		changed   bool
	}{{url, 100, 100, false}, {url, 150, 100, false}, {"s3://bucket", 50, 100, false}, {url + "/", 50, 50, true}} {
		changed, err := catalog.Widen(t.Context(), glue, names, step.url, step.day)
		if changed != step.changed || err != nil {
			t.Errorf("%+v: changed = %v, %v", step, changed, err)
		}
		expect(t, glue, order, step.want)
	}
}

func TestADeployAndAWideningKeepEachOthersChange(t *testing.T) {
	for _, deployIsInterrupted := range []bool{true, false} {
		glue := &catalogtest.Glue{}
		upsert(t, glue, nil, 100)
		outer := func() { upsert(t, glue, order, 100) }
		inner := func() {
			if _, err := catalog.Widen(t.Context(), glue, names, url, 50); err != nil {
				t.Fatal(err)
			}
		}
		if !deployIsInterrupted {
			outer, inner = inner, outer
		}
		glue.Before = func(method string) error {
			if method == "UpdateTable" {
				glue.Before = nil
				inner()
			}
			return nil
		}
		outer()
		expect(t, glue, order, 50)
	}
}

func TestOutlyingDaysAreShownUntilTheRangeReachesThem(t *testing.T) {
	glue := &catalogtest.Glue{}
	today := format.Today(time.Now())
	if _, err := catalog.ShowOutlying(t.Context(), glue, names, url, nil, today); !errors.Is(err, catalog.ErrNoTable) {
		t.Errorf("with no table: %v, want ErrNoTable", err)
	}
	upsert(t, glue, nil, 100)
	for _, step := range []struct {
		url    string
		today  format.Day
		stored []archive.Day
		want   []format.Day
	}{
		{url, today, []archive.Day{{Day: today + 1}}, []format.Day{format.Undated}},
		{url, today, []archive.Day{{Day: today + 9}}, []format.Day{format.Undated, today + 9}},
		{"s3://other", today, []archive.Day{{Day: today + 5}}, []format.Day{format.Undated, today + 9}},
		{url, today, []archive.Day{{Day: today + 2}}, []format.Day{format.Undated, today + 2, today + 9}},
		{url, today + 1, []archive.Day{{Day: today + 2}}, []format.Day{format.Undated, today + 9}},
	} {
		if _, err := catalog.ShowOutlying(t.Context(), glue, names, step.url, step.stored, step.today); err != nil {
			t.Fatal(err)
		}
		upsert(t, glue, order, 100) // a deploy keeps them
		if got, err := catalog.OutlyingDays(t.Context(), glue, names, url); !slices.Equal(got, step.want) {
			t.Errorf("%+v: got %v, %v", step, got, err)
		}
	}
}

func TestAnotherArchivesTableGivesNoFirstDay(t *testing.T) {
	glue := &catalogtest.Glue{}
	upsert(t, glue, nil, 100)
	if _, err := catalog.FirstDay(t.Context(), glue, names, "s3://other"); !errors.Is(err, catalog.ErrNoTable) {
		t.Errorf("got %v, want ErrNoTable", err)
	}
}

func TestAthenaQuotesNamesAndText(t *testing.T) {
	ddl := catalog.Athena(names, "s3://bucket/it's/", order, 1, []format.Day{0, 31})
	for _, want := range []string{
		"`order` bigint\n)", `"order", "dt"`, `LOCATION 's3://bucket/it\'s/data/'`,
		"TABLE x_deletions_raw (", "VIEW x_deletions AS", "FROM x_deletions_raw\n",
		"TABLE x_deletions_outlying (", "FROM x_deletions_outlying\n",
		"'projection.dt.values' = '1970-01-01,1970-02-01'",
		"'projection.dt.range' = '1970-01-02,NOW+1DAYS'",
		`'storage.location.template' = 's3://bucket/it\'s/data/dt=${dt}/'`,
	} {
		if !strings.Contains(ddl, want) {
			t.Errorf("%s is missing from\n%s", want, ddl)
		}
	}
}
