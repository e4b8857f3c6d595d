package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

const oneKey = `{"id":{"S":"a"}}`

func expiry(keys, image string) string {
	return `{"eventName":"REMOVE","userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},` +
		`"dynamodb":{"Keys":` + keys + `,"OldImage":` + image + `}}`
}

func archiveBatch(t *testing.T, to store.Store, text settings.Text, records ...string) (ingest.Summary, error) {
	t.Helper()
	s, err := settings.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return ingest.New(to, s, ingest.Options{}).Batch(t.Context(),
		[]byte(`{"Records":[`+strings.Join(records, ",")+`]}`))
}

func storedRows(t *testing.T, in store.Store) (rows []*format.Row) {
	t.Helper()
	query := new(archive.Query)
	err := archivetest.Open(t, in).Find(t.Context(), query, func(row *format.Row) error {
		rows = append(rows, row)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func storedKeys(t *testing.T, in store.Store, prefix string) (keys []string) {
	t.Helper()
	for object, err := range in.List(t.Context(), prefix) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, object.Key)
	}
	return keys
}

func TestAnyItemComesBackTheSame(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	dir := store.Dir(t.TempDir())
	var images, records []string
	for i := range 3000 {
		images = append(images, itemtest.Random(r))
		records = append(records, expiry(fmt.Sprintf(`{"id":{"S":"%04d"}}`, i), images[i]))
	}
	_, err := archiveBatch(t, dir, settings.Text{Columns: "0:string:a,0:decimal(38,9):b,1:array<string>:c,1:double:d"},
		records...)
	rows := storedRows(t, dir)
	if err != nil || len(rows) != len(images) {
		t.Fatalf("got %d rows, %v", len(rows), err)
	}
	var back item.Item
	for i, row := range rows {
		err := back.DecodePlain(row.Item, row.ItemTypes)
		if err != nil || string(back.Root().AppendDynamoDB(nil)) != images[i] {
			t.Fatalf("%s came back as %s with %s: %v", images[i], row.Item, row.ItemTypes, err)
		}
	}
}

func TestEveryRecordIsInOneCount(t *testing.T) {
	dir := store.Dir(t.TempDir())
	good := expiry(oneKey, `{"v":{"N":"1"},"token":{"S":"secret"}}`)
	got, err := archiveBatch(t, dir, settings.Text{Skip: "v=2", ExcludeAttributes: "token"},
		good, good, expiry(oneKey, "null"), expiry(oneKey, `{"v":{"N":"2"}}`),
		expiry(oneKey, `{"v":{"N":"x"},"token":{"S":"secret"}}`),
		strings.Replace(good, "REMOVE", "INSERT", 1), strings.Replace(good, "REMOVE", "MODIFY", 1),
		strings.Replace(good, "Service", "User", 1))
	want := ingest.Summary{
		Records: 8, Archived: 3, Quarantined: 1, Files: 1, Bytes: got.Bytes, MissingImages: 1, MissingTimes: 3,
		WrongTTL: ingest.WrongTTL{Archived: 2, Setting: "ExpiresAt"},
		Skipped:  ingest.Skipped{Insert: 1, Modify: 1, ApplicationDelete: 1, Filtered: 1},
	}
	if err != nil || got != want {
		t.Fatalf("got %#v, %v", got, err)
	}
	rows := storedRows(t, dir)
	redacted := func(row *format.Row) bool {
		return string(row.Item) == `{"v":1}` && slices.Equal(row.Excluded, []string{"token"})
	}
	if len(rows) != 2 || !slices.ContainsFunc(rows, redacted) {
		t.Errorf("got %d rows, or none that is redacted", len(rows))
	}
	content, _, _ := dir.Get(t.Context(), storedKeys(t, dir, format.QuarantinePrefix)[0])
	entries, err := format.DecodeQuarantine(content)
	if err != nil || len(entries) != 1 || string(entries[0].Record) != expiry(oneKey, `{"v":{"N":"x"}}`) ||
		!slices.Equal(entries[0].Excluded, []string{"token"}) {
		t.Errorf("quarantine holds %s: %v", content, err)
	}
}

func TestWhichKeyIsWhich(t *testing.T) {
	const two = `{"a":{"N":"1E2"},"b":{"B":"AQ=="}}`
	for _, c := range []struct{ partition, sort, keys, want string }{
		{"", "", oneKey, "a/"},
		{"a", "", two, "100/AQ=="},
		{"b", "", two, "AQ==/100"},
		{"", "a", two, "AQ==/100"},
		{"", "", `{"a":{"S":"1"},"Pk":{"S":"2"}}`, "2/1"},
		{"", "", two, "asks"},
		{"c", "", two, "quarantine"},
		{"id", "b", oneKey, "quarantine"},
		{"", "", `{"a":{"BOOL":true}}`, "quarantine"},
		{"b", "a", "null", "AQ==/100"},
		{"", "", "null", "/"},
	} {
		dir := store.Dir(t.TempDir())
		summary, err := archiveBatch(t, dir, settings.Text{PartitionKey: c.partition, SortKey: c.sort},
			expiry(c.keys, two))
		got := fmt.Sprint(err)
		if bad, ok := errors.AsType[*settings.Error](err); ok && bad.Field == settings.PartitionKey {
			got = "asks"
		} else if summary.Quarantined == 1 {
			got = "quarantine"
		}
		for _, row := range storedRows(t, dir) {
			got = fmt.Sprintf("%s/%s", row.PK, row.SK)
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestSameBatchTwiceIsOneObjectForEachDay(t *testing.T) {
	dir := store.Dir(t.TempDir())
	expiring := expiry(oneKey, `{"ExpiresAt":{"N":"86400"}}`)
	dated := strings.Replace(expiring, `"Keys"`, `"ApproximateCreationDateTime":172800,"Keys"`, 1)
	for range 2 {
		if _, err := archiveBatch(t, dir, settings.Text{}, dated, expiring, expiry(oneKey, oneKey), "7"); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"data/dt=1970-01-01/", "data/dt=1970-01-02/", "data/dt=1970-01-03/", "quarantine/dt=1970-01-01/"}
	if got := storedKeys(t, dir, ""); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q", got)
	}
}

type refusingStore struct {
	store.Store
	prefix string
}

var errRefused = errors.New("refused")

func (s refusingStore) Create(ctx context.Context, key string, body store.Body) error {
	if strings.HasPrefix(key, s.prefix) {
		return errRefused
	}
	return s.Store.Create(ctx, key, body)
}

func TestFailedWriteFailsTheBatch(t *testing.T) {
	for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
		_, err := archiveBatch(t, refusingStore{store.Dir(t.TempDir()), prefix}, settings.Text{},
			expiry(oneKey, oneKey), "7")
		if !errors.Is(err, errRefused) {
			t.Errorf("%s: got %v", prefix, err)
		}
	}
}

func TestItemTooLargeForDynamoDBIsKeptWholeInQuarantine(t *testing.T) {
	record := expiry(oneKey, `{"tags":{"SS":[`+strings.Repeat(`"",`, 500_000)+`"wanted"]}}`)
	stored := store.Dir(t.TempDir())
	summary, err := archiveBatch(t, stored, settings.Text{Only: "tags=wanted"}, record)
	if err != nil || summary.Quarantined != 1 {
		t.Fatalf("got %v and %v", summary, err)
	}
	content, _, err := stored.Get(t.Context(), storedKeys(t, stored, "quarantine/")[0])
	if err != nil || !strings.Contains(string(content), record) {
		t.Errorf("quarantine lacks the record: %v", err)
	}
}
