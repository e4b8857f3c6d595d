//go:build e2e

package main

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/verify/audit/audittest"
)

type fakeItem map[string]map[string]string

func (i fakeItem) key() string { return i[partitionKey]["S"] }

// A fakeTable has its streams, and a replica in every Region.
type fakeTable struct {
	name, region string
	hasTTL       bool
	items        map[string]fakeItem
	written      map[string]time.Time
	deletions    []deletion
	delivered    int // How many of the deletions the mappings have had.
}

type deletion struct {
	number      int
	item        fakeItem
	written, at time.Time
	byTTL       bool
}

func tableARN(region, table string) string {
	return "arn:aws:dynamodb:" + region + ":" + accountID + ":table/" + table
}

func streamARN(region, table string) string {
	return tableARN(region, table) + "/stream/2026-01-01T00:00:00.000"
}

func (t *fakeTable) remove(key string, at time.Time, byTTL bool) {
	t.deletions = append(t.deletions, deletion{len(t.deletions), t.items[key], t.written[key], at, byTTL})
	delete(t.items, key)
}

func (a *account) expire(t *fakeTable) {
	for _, key := range slices.Sorted(maps.Keys(t.items)) {
		expiry, err := strconv.ParseInt(t.items[key][ttlAttribute]["N"], 10, 64)
		a.must(err)
		if t.hasTTL && expiry < a.now.Unix() && a.fault != "TTL is slow" {
			t.remove(key, a.now, true)
		}
	}
}

// record has what the records of both kinds of stream share.
func (d deletion) record(marked bool, fields object) object {
	fields["Keys"] = fakeItem{partitionKey: d.item[partitionKey]}
	fields["OldImage"] = d.item
	record := object{"eventID": fmt.Sprint("event-", d.number), "eventName": "REMOVE", "dynamodb": fields}
	if marked {
		record["userIdentity"] = object{"type": "Service", "principalId": "dynamodb.amazonaws.com"}
	}
	return record
}

// streamRecords marks a TTL deletion only in the table's first Region.
func (t *fakeTable) streamRecords(region string, deletions []deletion) []object {
	var records []object
	for _, d := range deletions {
		records = append(records, d.record(d.byTTL && region == t.region,
			object{"ApproximateCreationDateTime": d.at.Unix(), "SequenceNumber": fmt.Sprint(1000 + d.number)}))
	}
	return records
}

func (a *account) kinesisRecords(t *fakeTable, deletions []deletion) []object {
	var records []object
	add := func(d deletion, at time.Time) {
		record := d.record(d.byTTL && a.fault != "Kinesis marks nothing",
			object{"ApproximateCreationDateTime": at.UnixMilli()})
		record["tableName"] = t.name
		record["recordFormat"] = "application/json"
		records = append(records, object{"Data": encode(record)})
	}
	for _, d := range deletions {
		add(d, d.at)
		switch a.fault {
		case "Kinesis repeats":
			add(d, d.at)
		case "Kinesis repeats with another time":
			add(d, d.at.Add(time.Second))
		}
	}
	return records
}

// tableRequest has the fields of every request to DynamoDB and Kinesis.
type tableRequest struct {
	TableName, TableArn, ExportArn, StreamARN, ShardIterator, S3Bucket string

	Item, Key                      fakeItem
	IncrementalExportSpecification struct{ ExportFromTime, ExportToTime float64 }
}

func (a *account) callTable(operation, region string, in tableRequest) (object, error) {
	t := a.tables[path.Base(cmp.Or(in.TableName, in.TableArn, in.ExportArn, in.StreamARN))]
	if t == nil {
		return nil, &types.ResourceNotFoundException{}
	}
	switch operation {
	case "PutItem":
		t.items[in.Item.key()] = in.Item
		t.written[in.Item.key()] = a.now
	case "DeleteItem":
		t.remove(in.Key.key(), a.now, false)
	case "Scan":
		return object{"Count": len(t.items)}, nil
	case "DeleteTable":
		delete(a.tables, t.name)
	case "DescribeTable":
		return object{"Table": object{"LatestStreamArn": streamARN(region, t.name)}}, nil
	case "DescribeKinesisStreamingDestination":
		return object{"KinesisDataStreamDestinations": []object{{"DestinationStatus": "ACTIVE"}}}, nil
	case "DescribeContinuousBackups":
		recovery := object{"LatestRestorableDateTime": a.now.Add(-5 * time.Minute).Unix()}
		return object{"ContinuousBackupsDescription": object{"PointInTimeRecoveryDescription": recovery}}, nil
	case "ExportTableToPointInTime":
		return object{"ExportDescription": object{"ExportArn": in.TableArn}}, a.export(t, in)
	case "DescribeExport":
		return object{"ExportDescription": object{"ExportStatus": "COMPLETED"}}, nil
	case "GetShardIterator":
		return object{"ShardIterator": "start"}, nil
	case "GetRecords":
		// Kinesis may give an empty page before the records.
		switch in.ShardIterator {
		case "start":
			return object{"NextShardIterator": "records", "MillisBehindLatest": 1000}, nil
		case "records":
			return object{"NextShardIterator": "end", "Records": a.kinesisRecords(t, t.deletions)}, nil
		}
	default:
		a.t.Errorf("the fake table has no %s", operation)
	}
	return object{}, nil
}

// export leaves out an item that was written within the period, as DynamoDB does.
func (a *account) export(t *fakeTable, in tableRequest) error {
	from := time.Unix(int64(in.IncrementalExportSpecification.ExportFromTime), 0)
	to := time.Unix(int64(in.IncrementalExportSpecification.ExportToTime), 0)
	if to.Sub(from) < 15*time.Minute || to.After(a.now) {
		return fmt.Errorf("the period from %s to %s cannot be exported", from, to)
	}
	var lines strings.Builder
	for _, d := range t.deletions {
		if !d.written.Before(from) || d.at.Before(from) || !d.at.Before(to) {
			continue
		}
		if a.fault == "the export has the end of its period" {
			d.at = to
		}
		lines.Write(encode(object{
			"Metadata": object{"WriteTimestampMicros": object{"N": fmt.Sprint(d.at.UnixMicro())}},
			"Keys":     fakeItem{partitionKey: d.item[partitionKey]},
			"OldImage": d.item,
		}))
		lines.WriteString("\n")
	}
	for name, file := range importertest.Export(t.name, true, "", lines.String()) {
		a.put(in.S3Bucket, "exports/"+name, file.Data)
	}
	return nil
}

// deletionMetric counts each deletion two minutes late.
func (a *account) deletionMetric(q audittest.Query) (map[time.Time]float64, error) {
	points := map[time.Time]float64{}
	t := a.tables[q.Value]
	if t == nil || q.Namespace != "AWS/DynamoDB" || q.Metric != "TimeToLiveDeletedItemCount" {
		return points, nil
	}
	for _, d := range t.deletions {
		if d.byTTL || a.fault == "the metric counts every delete" {
			points[d.at.Add(2*time.Minute).Truncate(time.Duration(q.PeriodSeconds)*time.Second)]++
		}
	}
	return points, nil
}
