package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"ttlarchive/internal/verify/audit/audittest"
)

// describedTables are DynamoDB's answers for each kind of table that a script can ask for.
var describedTables = map[string]string{
	"plain":  `{"Table":{}}`,
	"global": `{"Table":{"Replicas":[{"RegionName":"eu-west-1"}]}}`,
	"gone":   `{"__type":"ResourceNotFoundException"}`,
	"denied": `{"__type":"AccessDeniedException"}`,
}

// serveMetric gives the script a table, and its TTL deletions by hour, as in 2026-12-01T09=3.
// CloudWatch denies a request for any other table.
func serveMetric(ts *testscript.TestScript, args []string) {
	table := args[0]
	description := describedTables[args[1]]
	points := map[time.Time]float64{}
	for _, point := range args[2:] {
		hour, count, _ := strings.Cut(point, "=")
		at, err := time.Parse("2006-01-02T15", hour)
		ts.Check(err)
		points[at], err = strconv.ParseFloat(count, 64)
		ts.Check(err)
	}
	cloudWatch := httptest.NewServer(audittest.CloudWatch(func(q audittest.Query) (map[time.Time]float64, error) {
		if q.Value != table {
			return nil, errors.New("not this table")
		}
		return points, nil
	}))
	ts.Defer(cloudWatch.Close)
	ts.Setenv("AWS_ENDPOINT_URL_CLOUDWATCH", cloudWatch.URL)

	dynamoDB := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if strings.Contains(description, "__type") {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, description)
	}))
	ts.Defer(dynamoDB.Close)
	ts.Setenv("AWS_ENDPOINT_URL_DYNAMODB", dynamoDB.URL)
}

// parcelsMetric has one point, with more deletions than the first fixture has on that day.
var parcelsMetric = audittest.CloudWatch(func(audittest.Query) (map[time.Time]float64, error) {
	return map[time.Time]float64{time.Date(2024, time.March, 3, 9, 0, 0, 0, time.UTC): 1000}, nil
})
