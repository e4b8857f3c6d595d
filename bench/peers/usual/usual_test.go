package usual_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/parquet-go/parquet-go"

	"ttlarchive/bench/peers/usual"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

// The comparison is fair only while the baseline does the archiver's whole job.
func TestBaselineWritesTheArchiversRows(t *testing.T) {
	for _, profile := range generate.Profiles {
		batches, err := generate.Events(generate.Options{Profile: profile, Records: 12})
		if err != nil {
			t.Fatal(err)
		}
		for batch := range batches {
			batch = mixed(batch)
			baseline := usualRows(t, batch)
			archiver := archiverRows(t, batch)
			if len(baseline) == 0 || !reflect.DeepEqual(baseline, archiver) {
				t.Errorf("%s: the baseline wrote\n%.200v\nand the archiver\n%.200v", profile, baseline, archiver)
			}
		}
	}
}

// mixed names a table in every record, and makes the first three an insert, an update and an application's delete.
func mixed(batch []byte) []byte {
	const (
		source   = `"eventSourceARN":"arn:aws:dynamodb:us-east-1:123456789012:table/Sessions/stream/2026-01-01",`
		identity = `,"userIdentity":{"principalId":"dynamodb.amazonaws.com","type":"Service"}`
	)
	text := strings.ReplaceAll(string(batch), `"eventVersion"`, source+`"eventVersion"`)
	text = strings.Replace(text, `"REMOVE"`, `"INSERT"`, 1)
	text = strings.Replace(text, `"REMOVE"`, `"MODIFY"`, 1)
	return []byte(strings.Replace(text, identity, "", 3))
}

func usualRows(t *testing.T, batch []byte) []usual.Row {
	t.Helper()
	var event events.DynamoDBEvent
	if err := json.Unmarshal(batch, &event); err != nil {
		t.Fatal(err)
	}
	dir := store.Dir(t.TempDir())
	err := usual.NewConverter().Convert(&event, func(key string, content []byte) error {
		return dir.Create(t.Context(), key, bytes.NewReader(content))
	})
	if err != nil {
		t.Fatal(err)
	}
	return rowsIn(t, dir)
}

func archiverRows(t *testing.T, batch []byte) []usual.Row {
	t.Helper()
	s, err := settings.Parse(settings.Text{PartitionKey: "SessionID"})
	if err != nil {
		t.Fatal(err)
	}
	dir := store.Dir(t.TempDir())
	if _, err := ingest.New(dir, s, ingest.Options{}).Batch(t.Context(), batch); err != nil {
		t.Fatal(err)
	}
	return rowsIn(t, dir)
}

func rowsIn(t *testing.T, dir store.Store) (rows []usual.Row) {
	t.Helper()
	for object, err := range dir.List(t.Context(), "data/") {
		if err != nil {
			t.Fatal(err)
		}
		more, err := parquet.ReadFile[usual.Row](dir.URL(object.Key))
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, more...)
	}
	for i, row := range rows {
		rows[i].Item = withSortedNames(t, row.Item)
		rows[i].ItemTypes = withSortedNames(t, row.ItemTypes)
	}
	return rows
}

func withSortedNames(t *testing.T, text string) string {
	t.Helper()
	if text == "" {
		return ""
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	sorted, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(sorted)
}
