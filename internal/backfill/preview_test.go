package backfill

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"ttlarchive/internal/aws/tabletest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/partiql"
	"ttlarchive/internal/ui"
)

// previewOf gives items 30 days from their time in "at", on 31 January 2027. It also returns the warnings.
func previewOf(t *testing.T, table *tabletest.Table) (Forecast, string) {
	t.Helper()
	return filteredPreviewOf(t, table, nil)
}

func filteredPreviewOf(t *testing.T, table *tabletest.Table, filter query.Condition) (Forecast, string) {
	t.Helper()
	table.Updated = func(_, _ tabletest.Item) { t.Error("a preview updated an item") }
	table.Start(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "event-source-mappings"):
			_, _ = io.WriteString(w, `{"EventSourceMappings":[{"FunctionArn":"arn:function:mailer"},
				{"FunctionArn":"arn:function:orders-ArchiverFunction-1"}]}`)
		case strings.Contains(r.Header.Get("X-Amz-Target"), "Kinesis"):
			_, _ = io.WriteString(w, `{"KinesisDataStreamDestinations":[
				{"StreamArn":"clicks","DestinationStatus":"ACTIVE"},
				{"StreamArn":"old","DestinationStatus":"DISABLED"}]}`)
		default:
			table.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	var warnings strings.Builder
	forecast, err := Preview(ui.With(t.Context(), ui.Printer{Stderr: &warnings}), Request{
		AWS: aws.Config{
			Region: "us-east-1", BaseEndpoint: &server.URL,
			Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		},
		Table: "Orders", TTLAttribute: "ttl", Source: item.NewPath("at"), After: 30 * 24 * time.Hour,
		Now: time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC), Filter: filter,
	})
	if err != nil {
		t.Fatal(err)
	}
	return forecast, warnings.String()
}

func TestAPreviewNamesMisspelledPaths(t *testing.T) {
	for text, misspelled := range map[string]bool{
		"type <> 'user'": true, "Type <> 'user'": false, "Pinned IS MISSING": false,
	} {
		table := &tabletest.Table{}
		table.Put(tabletest.Parse(`{"PK":{"S":"1"},"At":{"S":"2027-01-01"},"Type":{"S":"user"}}`))
		filter, err := partiql.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		forecast, warnings := filteredPreviewOf(t, table, filter)
		if (forecast.Refusal() != nil) != misspelled || strings.Contains(warnings, `nearest is "Type"`) != misspelled ||
			!strings.Contains(warnings, `nearest is "At"`) {
			t.Errorf("%s: got %v and\n%s", text, forecast.Refusal(), warnings)
		}
	}
}

func TestAPreviewChartsEachMonth(t *testing.T) {
	table := &tabletest.Table{}
	times := []string{"2010-01-01", "2026-01-01", "2027-01-01T13:00:00Z", "2027-01-31", "2027-02-01", "soon"}
	for i, at := range times {
		table.Put(tabletest.Parse(`{"PK":{"S":"%d"},"at":{"S":%q}}`, i, at))
	}
	table.Put(tabletest.Parse(`{"PK":{"S":"kept"},"ttl":{"N":"0"}}`))
	forecast, _ := previewOf(t, table)
	counts := Report{Scanned: 7, Updated: 5, BroughtForward: 1, AlreadySet: 1, WithoutSource: 1}
	periods := []Period{{"at once", 2}, {"2027-01", 1}, {"2027-02", 0}, {"2027-03", 2}}
	if forecast.Report != counts || !slices.Equal(forecast.Estimate.Expiry, periods) ||
		!strings.Contains(forecast.String(), "2027-01  1  "+strings.Repeat("#", chartWidth/2)+"\n") {
		t.Errorf("got %+v and\n%v", forecast.Report, forecast)
	}

	table = &tabletest.Table{}
	table.Put(tabletest.Parse(`{"PK":{"S":"far"},"at":{"S":"2040-01-01"}}`))
	forecast, _ = previewOf(t, table)
	if got := forecast.Estimate.Expiry; got[len(got)-1] != (Period{"later", 1}) || got[len(got)-2].When != "2028-12" {
		t.Errorf("got %v", got)
	}
}

// largeTable has more items than a sample, each of 2,048 bytes.
func largeTable(description string) *tabletest.Table {
	table := &tabletest.Table{Description: description}
	for i := range 2 * sampleSize {
		padding := strings.Repeat("x", 2023)
		table.Put(tabletest.Parse(`{"PK":{"S":"%04d"},"at":{"S":"2026-01-01"},"x":{"S":%q}}`, i, padding))
	}
	return table
}

func TestAPreviewPricesTheTableWithItsIndexesAndReplicas(t *testing.T) {
	index := func(name, key, projection string) string {
		return fmt.Sprintf(`{"IndexName":%q,"KeySchema":[{"AttributeName":%q,"KeyType":"HASH"}],
			"Projection":{"ProjectionType":%s}}`, name, key, projection)
	}
	forecast, warnings := previewOf(t, largeTable(`"ItemCount":1048576,
		"ProvisionedThroughput":{"ReadCapacityUnits":4000,"WriteCapacityUnits":4000},
		"StreamSpecification":{"StreamEnabled":true},"LatestStreamArn":"s1",
		"Replicas":[{"RegionName":"us-east-1"},{"RegionName":"eu-west-1"}],"GlobalSecondaryIndexes":[`+
		index("Whole", "at", `"ALL"`)+","+index("Sparse", "rare", `"ALL"`)+","+index("Keys", "at", `"KEYS_ONLY"`)+","+
		index("Some", "at", `"INCLUDE","NonKeyAttributes":["ttl"]`)+"]"))
	const items = 1 << 20
	e := forecast.Estimate
	near := func(got, want float64) bool { return math.Abs(got-want) < 0.005 }
	// In each of two Regions: 3 units for the item with its TTL, 3 for Whole and 1 for Some.
	if forecast.Scanned != sampleSize || e.Updated != items || e.WriteUnits != 14*items || e.ReadUnits != items/2 ||
		!near(e.Dollars, 9.24) || !near(e.Saving.Table, 1.05) || !near(e.Saving.Archive, 0.046) || e.Seconds == 0 {
		t.Errorf("got %+v", e)
	}
	for name, warned := range map[string]bool{
		"Whole": true, "Some": true, "eu-west-1": true, "mailer": true, "clicks": true,
		"Keys": false, "us-east-1": false, "Archiver": false, "stream old": false,
	} {
		if strings.Contains(warnings, name) != warned {
			t.Errorf("%s: want a warning: %v, got\n%s", name, warned, warnings)
		}
	}
}

func TestAPreviewOfAnUncountedTableClaimsNoTotal(t *testing.T) {
	forecast, _ := previewOf(t, largeTable(`"ItemCount":0`))
	if forecast.Estimate != nil || !strings.Contains(forecast.String(), "for the sample alone") {
		t.Errorf("got\n%v", forecast)
	}
}
