package importer_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/stream/input"
)

var now = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)

// exportOf writes an export with these data files, and returns the options that import it.
func exportOf(t *testing.T, texts ...string) importer.Options {
	t.Helper()
	return folderOf(t, importertest.Export("Sessions", false, texts...))
}

// folderOf writes these files, and returns the options that import them.
func folderOf(t *testing.T, files fs.FS) importer.Options {
	t.Helper()
	dir := t.TempDir()
	archivetest.Must(t, os.CopyFS(dir, files))
	openDir := func(_ context.Context, url string) (store.Store, error) { return store.Open(url, nil) }
	return importer.Options{
		Sources:   []string{dir},
		Finder:    input.Finder{OpenStore: openDir},
		Overrides: load.Overrides{settings.PartitionKey: "SessionID", settings.SortKey: ""},
		Now:       now,
	}
}

func runImport(t *testing.T, into store.Store, options importer.Options) (*importer.Result, error) {
	t.Helper()
	a, err := archive.Open(t.Context(), into)
	if err != nil {
		return nil, err
	}
	a.Limits.SortBytes = 16 << 10 // so that the sorter spills
	return importer.Run(t.Context(), a, options)
}

// lives returns the key and expiry of each row, sorted.
func lives(t *testing.T, in store.Store) (found []string) {
	t.Helper()
	rows, problems := archivetest.FindRows(t, in, query.Selector{})
	if problems != nil {
		t.Fatal(problems)
	}
	for _, row := range rows {
		found = append(found, fmt.Sprint(string(row.PK), " ", int64(row.ExpiresAt)/1000))
	}
	slices.Sort(found)
	return found
}

// Overlapping exports and stream records, in any mix, leave one row for each key and expiry.
func TestEachKeyAndExpiryIsArchivedOnce(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func() (string, int64) {
			return fmt.Sprint("key-", random.IntN(40)), now.Unix() + (random.Int64N(12)-10)*40_000
		}
		into := new(storetest.Memory)
		held := map[string]bool{}
		var records []string
		for range 50 {
			key, expiry := pick()
			if life := fmt.Sprint(key, " ", expiry); !held[life] {
				held[life] = true
				day := format.Today(now) + format.Day(random.IntN(3)) // later than the day of the expiry
				records = append(records, archivetest.Removal(day, fmt.Sprintf(
					`"Keys":{"SessionID":{"S":%q}},"OldImage":{"SessionID":{"S":%[1]q},"ExpiresAt":{"N":"%d"}}`,
					key, expiry)))
			}
		}
		archivetest.Must(t, archivetest.Deliver(t, into, settings.Text{}, records...))

		for range 3 {
			want := importer.Result{Records: 300}
			texts := make([]string, 3)
			for i := range want.Records {
				key, expiry := pick()
				texts[i%3] += importertest.Item(key, expiry)
				switch life := fmt.Sprint(key, " ", expiry); {
				case expiry > now.Unix():
					want.Skipped.NotExpired++
				case held[life]:
					want.Skipped.AlreadyArchived++
				default:
					held[life] = true
					want.Archived++
				}
			}
			got, err := runImport(t, into, exportOf(t, texts...))
			archivetest.Must(t, err)
			if got.Records != want.Records || got.Archived != want.Archived || got.Skipped != want.Skipped {
				t.Fatalf("seed %d: got %v, want %v", seed, got, &want)
			}
		}
		got := lives(t, into)
		if len(got) != len(held) || slices.ContainsFunc(got, func(life string) bool { return !held[life] }) {
			t.Fatalf("seed %d: the archive has %d rows, want %d", seed, len(got), len(held))
		}
	}
}

func TestAnImportThatFailsAnywhereIsFinishedByTheNext(t *testing.T) {
	var text strings.Builder
	var want []string
	for i := range int64(6) {
		key := fmt.Sprint("key-", i)
		expiry := now.Unix() - i*50_000
		text.WriteString(importertest.Item(key, expiry))
		want = append(want, fmt.Sprint(key, " ", expiry))
	}
	earlier := exportOf(t, importertest.Item("key-0", now.Unix()))
	options := exportOf(t, text.String())
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		into := new(storetest.Memory)
		_, err := runImport(t, into, earlier)
		archivetest.Must(t, err)
		if _, err := runImport(t, fault.Wrap(into), options); err != nil {
			_, err = runImport(t, into, options)
			archivetest.Must(t, err)
		}
		if got := lives(t, into); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestADamagedArchiveTakesNoImport(t *testing.T) {
	into := new(storetest.Memory)
	_, err := runImport(t, into, exportOf(t, importertest.Item("a", now.Unix())))
	archivetest.Must(t, err)
	archivetest.StoreContent(t, into, format.Today(now)+3, 0, []byte("no Parquet"))
	before := archivetest.Keys(t, into, "")
	result, err := runImport(t, into, exportOf(t, importertest.Item("b", now.Unix())))
	if result != nil || err == nil || !slices.Equal(archivetest.Keys(t, into, ""), before) {
		t.Errorf("got %v and %v, want nothing stored and an error", result, err)
	}
}

func TestAScanThatWasCutShortGetsOneWarning(t *testing.T) {
	const page = `{"Items":[{"SessionID":{"S":"a"},"ExpiresAt":{"N":"1764504000"}}]`
	for want, files := range map[string]fstest.MapFS{
		"": {"a.json": {Data: []byte(page + "}")}},
		"a.json ends with LastEvaluatedKey or NextToken": {"a.json": {Data: []byte(page + `,"NextToken":"x"}`)}},
		"b.json and 1 other file end with": {
			"a.json": {Data: []byte(page + "}")},
			"b.json": {Data: []byte(page + `,"LastEvaluatedKey":{"SessionID":{"S":"a"}}}`)},
			"c.json": {Data: []byte(page + `,"NextToken":"x"}`)},
		},
	} {
		result, err := runImport(t, store.Dir(t.TempDir()), folderOf(t, files))
		archivetest.Must(t, err)
		warnings := strings.Join(result.Warnings, "\n")
		if result.Archived != 1 || len(result.Warnings) != min(len(want), 1) || !strings.Contains(warnings, want) {
			t.Errorf("want %q, got %v and %q", want, result, warnings)
		}
	}
}
