// Package icebergtest reads an archive's Iceberg table as an engine does, and fakes its catalog.
package icebergtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// HeadKey is the key of the object that names the current metadata file.
const HeadKey = format.IcebergPrefix + "current.json"

// Snapshot is what a metadata file leads to.
type Snapshot struct {
	Schema *iceberg.Schema
	Files  []iceberg.DataFile
	// Keys are those of the files, in order.
	Keys []string
}

// Head returns the location of the current metadata file. It is empty if there
// is none, or if the table is being removed.
func Head(ctx context.Context, in store.Store) string {
	var h struct {
		Root     string `json:"root"`
		Metadata string `json:"metadata"`
		Removing bool   `json:"removing"`
	}
	content, _, err := in.Get(ctx, HeadKey)
	if err != nil || json.Unmarshal(content, &h) != nil || h.Metadata == "" || h.Removing {
		return ""
	}
	return h.Root + h.Metadata
}

func keyOf(in store.Store, location string) string {
	key := strings.TrimPrefix(strings.TrimPrefix(location, "file://"), strings.TrimSuffix(in.URL(""), "/"))
	return strings.TrimPrefix(key, "/")
}

// manifests holds the entries of each manifest by its hash, since decoding one takes milliseconds.
var manifests sync.Map

// Read follows a metadata file to its data files.
func Read(ctx context.Context, in store.Store, location string) (*Snapshot, error) {
	var metadata struct {
		Schemas   []*iceberg.Schema `json:"schemas"`
		Snapshots []struct {
			ManifestList string `json:"manifest-list"`
		} `json:"snapshots"`
	}
	content, _, err := in.Get(ctx, keyOf(in, location))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, &metadata); err != nil {
		return nil, err
	}
	if len(metadata.Snapshots) != 1 || len(metadata.Schemas) != 1 {
		return nil, fmt.Errorf("%s should have one snapshot and one schema", location)
	}
	content, _, err = in.Get(ctx, keyOf(in, metadata.Snapshots[0].ManifestList))
	if err != nil {
		return nil, err
	}
	list, err := iceberg.ReadManifestList(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Schema: metadata.Schemas[0]}
	for _, manifest := range list {
		if manifest.Partitions() == nil {
			return nil, fmt.Errorf("the list gives %s null partitions, which Redshift refuses", manifest.FilePath())
		}
		entries, err := readManifest(ctx, in, manifest)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			s.Files = append(s.Files, entry.DataFile())
			s.Keys = append(s.Keys, keyOf(in, entry.DataFile().FilePath()))
		}
	}
	slices.Sort(s.Keys)
	return s, nil
}

func readManifest(ctx context.Context, in store.Store, m iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	content, _, err := in.Get(ctx, keyOf(in, m.FilePath()))
	if err != nil {
		return nil, err
	}
	if int64(len(content)) != m.Length() {
		return nil, fmt.Errorf("%s has %d bytes, and its list says %d", m.FilePath(), len(content), m.Length())
	}
	cached, _ := manifests.Load(format.HashOf(content))
	if entries, known := cached.([]iceberg.ManifestEntry); known {
		return entries, nil
	}
	entries, err := iceberg.ReadManifest(m, bytes.NewReader(content), true)
	if err == nil {
		manifests.Store(format.HashOf(content), entries)
	}
	return entries, err
}

// Guard returns a store that fails the test if a data file is deleted while the head's
// snapshot names it, or the entry's does.
func Guard(t testing.TB, in store.Store, entry *Entry) store.Store {
	return storetest.Hooked{Store: in, Before: func(op storetest.Op, key string) error {
		if op != storetest.Delete || !strings.HasPrefix(key, format.DataPrefix) {
			return nil
		}
		for whose, location := range map[string]string{"head": Head(t.Context(), in), "catalog": entry.Get()} {
			if location == "" {
				continue
			}
			s, err := Read(t.Context(), in, location)
			switch {
			case errors.Is(err, store.ErrNotFound): // it names nothing
			case err != nil:
				t.Error(err)
			case slices.Contains(s.Keys, key):
				t.Errorf("%s is deleted while the %s's snapshot names it", key, whose)
			}
		}
		return nil
	}}
}

// ExpectLedger checks that the current snapshot names exactly the ledger's files, and that they exist.
func ExpectLedger(t testing.TB, in store.Store) *Snapshot {
	t.Helper()
	location := Head(t.Context(), in)
	if location == "" {
		t.Fatal("there is no table")
	}
	s, err := Read(t.Context(), in, location)
	archivetest.Must(t, err)
	survey, err := archivetest.Open(t, in).Survey(t.Context(), format.Days{})
	archivetest.Must(t, err)
	var want []string
	for _, day := range survey.Ledger.SortedDays() {
		for _, file := range survey.Ledger.Day(day).Files {
			want = append(want, file.Name)
		}
	}
	if !slices.Equal(s.Keys, want) || survey.Missing != nil {
		t.Fatalf("the table has %q, the ledger has %q, and %v are missing", s.Keys, want, survey.Missing)
	}
	return s
}

// ExpectRows is ExpectLedger, and checks that the table's files have format 2 and hold
// just the rows that find shows, each once. It returns their number.
func ExpectRows(t testing.TB, in store.Store) int {
	t.Helper()
	identity := func(r *format.Row) string {
		return fmt.Sprintf("%q %q %d %s %s %s", r.PK, r.SK, r.DeletedAt, r.SequenceNumber, r.EventID, r.Item)
	}
	options := archive.ReadOptions{Thorough: true, OnOpen: func(file archive.File, content *format.File) error {
		if content.Version() != format.Version {
			t.Errorf("%s has format %d", file.Key(), content.Version())
		}
		return nil
	}}
	s := ExpectLedger(t, in)
	a := archivetest.Open(t, in)
	var got, want []string
	for _, described := range s.Files {
		object := store.Object{Key: keyOf(in, described.FilePath()), Size: described.FileSizeBytes()}
		name, _ := format.ParseDataKey(object.Key)
		file := archive.File{Object: object, DataName: name}
		archivetest.Must(t, a.Visit(t.Context(), file, options, func(c *query.Candidate) error {
			got = append(got, identity(c.Row))
			return nil
		}))
	}
	rows, problems := archivetest.FindRows(t, in, query.Selector{})
	for _, row := range rows {
		want = append(want, identity(row))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) || problems != nil {
		t.Fatalf("the table has %d rows, and find shows %d or others; problems: %q", len(got), len(want), problems)
	}
	return len(got)
}

// ExpectFilesExist checks that neither the head's snapshot nor the entry's names a deleted file.
// Others may publish meanwhile.
func ExpectFilesExist(t testing.TB, in store.Store, entry *Entry) {
	t.Helper()
	for _, locate := range []func() string{func() string { return Head(t.Context(), in) }, entry.Get} {
		location := locate()
		if location == "" {
			continue
		}
		s, err := Read(t.Context(), in, location)
		for i := 0; err == nil && i < len(s.Keys); i++ {
			_, _, err = in.Get(t.Context(), s.Keys[i])
		}
		if err != nil && locate() == location {
			t.Errorf("read the snapshot of %s: %v", location, err)
		}
	}
}
