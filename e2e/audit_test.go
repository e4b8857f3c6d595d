//go:build e2e

package e2e

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/verify/audit/audittest"
)

// callCloudWatch uses the query protocol, since moto does not speak the SDK's.
func callCloudWatch[Reply any](ctx context.Context, endpoint string, form url.Values) (reply Reply, _ error) {
	form.Set("Version", "2010-08-01")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization",
		"AWS4-HMAC-SHA256 Credential="+accessKey+"/20200101/"+region+"/monitoring/aws4_request")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s: %s", form.Get("Action"), response.Status)
	}
	err = xml.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// cloudWatchEndpoint is the variable that lets an AWS SDK read moto's metrics. moto picks and adds up the points.
func cloudWatchEndpoint(t *testing.T) string {
	t.Helper()
	type statistics struct {
		Points []struct {
			Timestamp time.Time
			Sum       float64
		} `xml:"GetMetricStatisticsResult>Datapoints>member"`
	}
	endpoint := moto(t).url
	server := httptest.NewServer(audittest.CloudWatch(func(q audittest.Query) (map[time.Time]float64, error) {
		reply, err := callCloudWatch[statistics](t.Context(), endpoint, url.Values{
			"Action":                    {"GetMetricStatistics"},
			"Namespace":                 {q.Namespace},
			"MetricName":                {q.Metric},
			"Dimensions.member.1.Name":  {q.Dimension},
			"Dimensions.member.1.Value": {q.Value},
			"Statistics.member.1":       {q.Stat},
			"Period":                    {fmt.Sprint(q.PeriodSeconds)},
			"StartTime":                 {q.Start.UTC().Format(time.RFC3339)},
			"EndTime":                   {q.End.UTC().Format(time.RFC3339)},
		})
		points := map[time.Time]float64{}
		for _, point := range reply.Points {
			points[point.Timestamp] = point.Sum
		}
		return points, err
	}))
	t.Cleanup(server.Close)
	return "AWS_ENDPOINT_URL_CLOUDWATCH=" + server.URL
}

// countDeletion does what DynamoDB does when an item expires.
func countDeletion(t *testing.T, table, at string) {
	t.Helper()
	const point = "MetricData.member.1."
	_, err := callCloudWatch[struct{}](t.Context(), moto(t).url, url.Values{
		"Action":                            {"PutMetricData"},
		"Namespace":                         {"AWS/DynamoDB"},
		point + "MetricName":                {"TimeToLiveDeletedItemCount"},
		point + "Dimensions.member.1.Name":  {"TableName"},
		point + "Dimensions.member.1.Value": {table},
		point + "Timestamp":                 {at},
		point + "Value":                     {"1"},
	})
	check(t, err)
}

func TestAudit(t *testing.T) {
	table, _ := checkedTable(t)
	bucket := bucketName()
	moto(t).createBucket(t, bucket)
	archive := "s3://" + bucket
	events := ttlarchive(t, "generate", "--records", "40", "--from", "2024-03-01", "--days", "2")
	ingest(t, archive, jsonFile(t, decodeAll[row](t, events)[0]))
	rows := find(t, archive)
	for _, archived := range rows {
		countDeletion(t, table, fmt.Sprint(archived["deleted_at"]))
	}
	countDeletion(t, "another-table", "2024-03-01T09:30:00Z")

	env := []string{moto(t).endpoint(), cloudWatchEndpoint(t)}
	expect := func(exit int, want string) {
		t.Helper()
		cmd := command(t.Context(), env, ttlarchiveBinary(t),
			"audit", "--json", "--archive", archive, "--table", table, "--to", "2024-03-03")
		text, err := cmd.Output()
		var got []string
		for _, day := range decodeAll[row](t, text) {
			got = append(got, fmt.Sprintf("%v %v %v", day["verdict"], day["erased"], day["missing"]))
		}
		if cmd.ProcessState.ExitCode() != exit || strings.Join(got, ", ") != want {
			t.Errorf("got %v and\n%s\nwant exit status %d and %s", err, text, exit, want)
		}
	}
	expect(0, "complete 0 0, complete 0 0, unknown 0 0")

	ttlarchive(t, "compact", "--archive", archive)
	ttlarchive(t, "erase", "--archive", archive, "--pk", fmt.Sprint(rows[0]["pk"]), "--yes")
	expect(0, "complete 1 0, complete 0 0, unknown 0 0")

	countDeletion(t, table, "2024-03-02T09:30:00Z")
	expect(1, "complete 1 0, short 0 1, unknown 0 0")
}
