// Package audittest stands in for CloudWatch, whose protocol no local server speaks.
package audittest

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"
)

// Query is a GetMetricData request for one metric with one dimension.
type Query struct {
	Namespace, Metric, Dimension, Value, Stat string
	PeriodSeconds                             int32
	Start, End                                time.Time
}

// CloudWatch serves GetMetricData from a function. If that fails, the request is denied.
type CloudWatch func(Query) (points map[time.Time]float64, err error)

func (c CloudWatch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
	query, err := decodeQuery(r.Body)
	var points map[time.Time]float64
	if err == nil {
		points, err = c(query)
	}
	if err != nil {
		w.WriteHeader(http.StatusForbidden)
		refusal := cbor.Map{"__type": cbor.String("AccessDenied"), "message": cbor.String(err.Error())}
		_, _ = w.Write(cbor.Encode(refusal)) // the client notices a failure
		return
	}
	var times, values cbor.List
	for at, value := range points {
		if !at.Before(query.Start) && at.Before(query.End) {
			times = append(times, &cbor.Tag{ID: 1, Value: cbor.Float64(at.Unix())})
			values = append(values, cbor.Float64(value))
		}
	}
	result := cbor.Map{"StatusCode": cbor.String("Complete"), "Timestamps": times, "Values": values}
	_, _ = w.Write(cbor.Encode(cbor.Map{"MetricDataResults": cbor.List{result}})) // as above
}

func decodeQuery(body io.Reader) (Query, error) {
	content, err := io.ReadAll(body)
	if err != nil {
		return Query{}, err
	}
	request, err := cbor.Decode(content)
	if err != nil {
		return Query{}, err
	}
	stat := member(request, "MetricDataQueries", "MetricStat")
	query := Query{
		Namespace: text(stat, "Metric", "Namespace"),
		Metric:    text(stat, "Metric", "MetricName"),
		Dimension: text(stat, "Metric", "Dimensions", "Name"),
		Value:     text(stat, "Metric", "Dimensions", "Value"),
		Stat:      text(stat, "Stat"),
	}
	query.PeriodSeconds, err = cbor.AsInt32(member(stat, "Period"))
	if err != nil {
		return query, fmt.Errorf("the period: %w", err)
	}
	query.Start, err = cbor.AsTime(member(request, "StartTime"))
	if err != nil {
		return query, fmt.Errorf("the start: %w", err)
	}
	query.End, err = cbor.AsTime(member(request, "EndTime"))
	return query, err
}

// member follows a path of names, and takes the first element of each list on the way.
func member(value cbor.Value, path ...string) cbor.Value {
	for _, name := range path {
		if list, isList := value.(cbor.List); isList && len(list) > 0 {
			value = list[0]
		}
		members, _ := value.(cbor.Map)
		value = members[name]
	}
	return value
}

func text(value cbor.Value, path ...string) string {
	s, _ := member(value, path...).(cbor.String)
	return string(s)
}
