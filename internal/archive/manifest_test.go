package archive_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/load"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// set stores one setting, as a flag of ingest does.
func set(t *testing.T, stored store.Store, field *settings.Field, value string, refused bool) *load.Intake {
	t.Helper()
	intake, err := load.NewIntake(t.Context(), archivetest.Open(t, stored), load.Overrides{field: value})
	if err == nil {
		err = intake.Prepare(t.Context(), "T", nil)
	}
	bad, ok := errors.AsType[*settings.Error](err)
	if refused && (!ok || bad.Field != field) || !refused && err != nil {
		t.Fatalf("%s=%s: got %v", field.Parameter, value, err)
	}
	return intake
}

func TestKeysAreFixedByTheFirstFile(t *testing.T) {
	stored := store.Dir(t.TempDir())
	set(t, stored, settings.PartitionKey, "typo", false)
	set(t, stored, settings.PartitionKey, "a", false)
	intake := set(t, stored, settings.DeletesField, "all", false)
	record := `{"eventName":"REMOVE","dynamodb":{"Keys":{"a":{"S":"1"},"b":{"S":"2"}}}}`
	if _, err := ingest.New(stored, intake.Settings, ingest.Options{}).Batch(t.Context(), []byte(record)); err != nil {
		t.Fatal(err)
	}
	set(t, stored, settings.PartitionKey, "b", true)
	set(t, stored, settings.PartitionKey, "", true)
	set(t, stored, settings.SortKey, "c", true)
	set(t, stored, settings.SortKey, "b", false)
}

func TestColumnKeepsItsTypeOnceDropped(t *testing.T) {
	stored := store.Dir(t.TempDir())
	set(t, stored, settings.Columns, "a:string", false)
	set(t, stored, settings.Columns, "", false)
	set(t, stored, settings.Columns, "a:bigint", true)
	set(t, stored, settings.Columns, "a:bigint:b,other:string:a", false)
}

func TestStackOwnsTheSettings(t *testing.T) {
	stored := store.Dir(t.TempDir())
	set(t, stored, settings.Skip, "a=1", false)
	_, err := archive.UpdateManifest(t.Context(), stored,
		func(m *archive.Manifest) error { m.Stack = "stack"; return nil })
	if err != nil {
		t.Fatal(err)
	}
	set(t, stored, settings.Skip, "a=1", false)
	set(t, stored, settings.Skip, "", true)
}

func TestConcurrentUpdatesAllLand(t *testing.T) {
	stored := store.Dir(t.TempDir())
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if _, err := archive.UpdateManifest(t.Context(), stored, func(m *archive.Manifest) error {
				m.Table += fmt.Sprint(i)
				m.Cover(format.Undated, format.Day(100+i))
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	m, err := archive.LoadManifest(t.Context(), stored)
	if err != nil || len(m.Table) != 8 || *m.FirstDay != 100 || m.Salt == "" {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestUnreadableManifest(t *testing.T) {
	for content, want := range map[string]string{`{"format":4,"columns":7}`: "version 4", `{}`: "no format version",
		`{"format":1`: "verify --repair"} {
		stored := store.Dir(t.TempDir())
		if err := stored.Swap(t.Context(), format.ManifestKey, []byte(content), ""); err != nil {
			t.Fatal(err)
		}
		if _, err := archive.LoadManifest(t.Context(), stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}
