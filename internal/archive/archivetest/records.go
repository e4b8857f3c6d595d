package archivetest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// Removal is the stream record of an expired item, with members of its "dynamodb" object.
func Removal(day format.Day, members string) string {
	return fmt.Sprintf(
		`{"eventName":"REMOVE","userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},`+
			`"dynamodb":{"ApproximateCreationDateTime":%d,%s}}`,
		day.Start().Unix()+1,
		members,
	)
}

// Expiry is the removal of an item with this key and these further attributes.
func Expiry(day format.Day, key string, attributes ...string) string {
	id := fmt.Sprintf(`"id":{"S":%q}`, key)
	return Removal(day, `"Keys":{`+id+`},"OldImage":{`+strings.Join(append([]string{id}, attributes...), ",")+`}`)
}

// Batch returns the keys from..to-1 of a day, and their records.
func Batch(day format.Day, from, to int) (keys, records []string) {
	for i := from; i < to; i++ {
		key := fmt.Sprintf("%v-%05d", day, i)
		keys = append(keys, key)
		records = append(records, Expiry(day, key))
	}
	return keys, records
}

// Deliver archives records as one batch, as the function does.
func Deliver(t testing.TB, to store.Store, text settings.Text, records ...string) error {
	t.Helper()
	s, err := settings.Parse(text)
	Must(t, err)
	event := `{"Records":[` + strings.Join(records, ",") + `]}`
	_, err = ingest.New(to, s, ingest.Options{}).Batch(t.Context(), []byte(event))
	return err
}

// Feed archives a Batch, and returns its keys.
func Feed(t testing.TB, in store.Store, day format.Day, from, to int) []string {
	t.Helper()
	keys, records := Batch(day, from, to)
	Must(t, Deliver(t, in, settings.Text{}, records...))
	return keys
}

// StoreSettings writes archive.json.
func StoreSettings(t testing.TB, in store.Store, text settings.Text) {
	t.Helper()
	_, err := archive.UpdateManifest(t.Context(), in, func(m *archive.Manifest) error {
		m.Settings = text
		return nil
	})
	Must(t, err)
}

// ByKeys selects partition keys.
func ByKeys(keys ...string) query.Selector {
	picked := make([]query.Key, len(keys))
	for i, key := range keys {
		picked[i].PK = key
	}
	var s query.Selector
	s.Keys(picked)
	return s
}

// PutMarker stores a marker and removes nothing, like an erasure that stopped at once.
func PutMarker(t testing.TB, in store.Store, s query.Selector, moment time.Time) *marker.Marker {
	t.Helper()
	m, err := marker.New(nil, &s, "salt", moment, "")
	Must(t, err)
	Must(t, m.Put(t.Context(), in))
	return m
}

// ShownKeys returns the pk of each row that a reader sees.
func ShownKeys(t testing.TB, in store.Store) (keys []string, err error) {
	a, err := archive.Open(t.Context(), in)
	if err != nil {
		return nil, err
	}
	err = a.Find(t.Context(), new(archive.Query), func(row *format.Row) error {
		keys = append(keys, string(row.PK))
		return nil
	})
	return keys, err
}

// ExpectShown checks which rows a reader sees.
func ExpectShown(t testing.TB, in store.Store, want []string) {
	t.Helper()
	if got, err := ShownKeys(t, in); err != nil || !slices.Equal(got, want) {
		t.Fatalf("a reader sees %q and %v, want %q", got, err, want)
	}
}

// ExpectStored is ExpectShown for a reader that, like Athena, knows nothing of markers.
func ExpectStored(t testing.TB, in store.Store, want ...string) {
	t.Helper()
	data := new(storetest.Memory)
	for _, key := range Keys(t, in, format.DataPrefix) {
		content, _, err := in.Get(t.Context(), key)
		Must(t, err)
		Must(t, data.Create(t.Context(), key, bytes.NewReader(content)))
	}
	ExpectShown(t, data, want)
}

// ExpectOnce checks that the files hold exactly these rows, with no copy.
func ExpectOnce(t testing.TB, in store.Store, want []string) {
	t.Helper()
	ExpectShown(t, in, want)
	a := Open(t, in)
	rows := 0
	for _, file := range Files(t, in) {
		Must(t, a.Visit(t.Context(), file, archive.ReadOptions{Thorough: true}, func(*query.Candidate) error {
			rows++
			return nil
		}))
	}
	if rows != len(want) {
		t.Fatalf("the files hold %d rows, want %d", rows, len(want))
	}
}
