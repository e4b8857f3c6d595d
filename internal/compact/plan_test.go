package compact_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// compacted is a report, and the files that are left.
type compacted struct {
	compact.Report
	Files []archive.File
}

func compactWith(t *testing.T, a *archive.Archive, options compact.Options) compacted {
	t.Helper()
	report, err := compact.Run(t.Context(), a, options)
	archivetest.Must(t, err)
	return compacted{Report: report, Files: archivetest.Files(t, a.Store())}
}

// compactTo compacts with these typed columns as today's.
func compactTo(t *testing.T, stored store.Store, columns string, rewrite bool) compacted {
	t.Helper()
	a := archivetest.Open(t, stored)
	archivetest.Must(t, a.BeginWriting(t.Context()))
	a.Manifest.Settings.Columns = columns
	progress := archivetest.Keys(t, stored, format.StatePrefix)
	archivetest.Must(t, stored.Delete(t.Context(), progress...)) // so that every day is looked at
	return compactWith(t, a, compact.Options{Rewrite: rewrite})
}

func withLimits(t *testing.T, stored store.Store, limits archive.Limits) *archive.Archive {
	a := archivetest.Open(t, stored)
	a.Limits = limits
	return a
}

func TestHourlyMergesRewriteNoRowMoreThanFiveTimes(t *testing.T) {
	for _, jitter := range []int{1, 10} {
		stored, random, rows := new(storetest.Memory), rand.New(rand.NewPCG(1, 2)), 0
		var last compacted
		for range 24 {
			from := rows
			rows += 100 + random.IntN(jitter)
			archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, from, rows))
			last = compactWith(t, archivetest.Open(t, stored), compact.Options{})
		}
		// Each rewrite of a row raises its file's generation.
		if most := last.Files[len(last.Files)-1].Generation; most > 5 || len(last.Files) > 4 {
			t.Errorf("the day ends in %d files, of up to generation %d", len(last.Files), most)
		}
		got, _ := archivetest.FindRows(t, stored, query.Selector{})
		if !reflect.DeepEqual(got, archivetest.NumberedRows(1, 0, rows)) {
			t.Errorf("got %d rows, want the %d stored", len(got), rows)
		}
	}
}

func TestLateRowsLeaveAFullFileAlone(t *testing.T) {
	stored, limits := new(storetest.Memory), archive.DefaultLimits
	archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, 0, 2000))
	full := compactWith(t, archivetest.Open(t, stored), compact.Options{}).Files[0]
	limits.FullBytes = full.Size
	for _, late := range [][]*format.Row{
		archivetest.NumberedRows(1, 2000, 2001), archivetest.NumberedRows(1, 2001, 4500),
	} {
		archivetest.StoreRows(t, stored, late)
		done := compactWith(t, withLimits(t, stored, limits), compact.Options{})
		if !slices.Contains(done.Files, full) {
			t.Fatalf("%d late rows had the full file rewritten: %+v", len(late), done.Steps)
		}
	}
	archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, 7, 8))
	compactWith(t, withLimits(t, stored, limits), compact.Options{})
	if _, rows := storedCells(t, stored); rows != 4500 {
		t.Errorf("after a late copy of a row of the full file, %d rows are stored", rows)
	}
}

func TestARetryMeetsItsFirstTryInTheFirstMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored, limits := new(storetest.Memory), archive.DefaultLimits
		limits.UnitFiles, limits.FullBytes = 2, 1
		for batch := range 8 {
			for _, rows := range []int{10, 20} { // the retry has more records, and so another name
				archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, batch*20, batch*20+rows))
				time.Sleep(time.Second)
			}
		}
		done := compactWith(t, withLimits(t, stored, limits), compact.Options{})
		if len(done.Steps) != 8 || len(done.Files) != 8 {
			t.Errorf("%d merges left %d files, want one for each batch", len(done.Steps), len(done.Files))
		}
	})
}

func TestOutputsEndAtTheTargetSize(t *testing.T) {
	stored, limits, want := new(storetest.Memory), archive.DefaultLimits, archivetest.NumberedRows(1, 0, 100)
	limits.FullBytes, limits.TargetBytes, limits.SortBytes = 100, 100, 1<<20
	for _, row := range want {
		row.Item = []byte(`{"v":"` + strings.Repeat("x", 100_000) + `"}`) // 42 fill a row group
	}
	archivetest.StoreRows(t, stored, want[:60])
	archivetest.StoreRows(t, stored, want[40:])
	done := compactWith(t, withLimits(t, stored, limits), compact.Options{})
	got, _ := archivetest.FindRows(t, stored, query.Selector{})
	if len(done.Files) != 3 || done.Steps[0].Duplicates != 20 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d rows after %+v, want 100 in 3 files", len(got), done.Steps)
	}
}

func TestBadInputIsReportedAndLeft(t *testing.T) {
	typed := &format.Layout{
		Columns: format.Columns{{Name: "v", Type: format.Type{Kind: format.Bigint}, Path: item.NewPath("v")}},
	}
	var newer bytes.Buffer
	err := parquet.Write(&newer, []struct{ PK string }{{"a"}}, parquet.KeyValueMetadata("ttlarchive.format", "3"))
	if err != nil {
		t.Fatal(err)
	}
	for cause, content := range map[string][]byte{
		"footer":           archivetest.Encode(t, archivetest.Layout, archivetest.NumberedRows(1, 8, 9))[:100],
		"format version 3": newer.Bytes(),
		"cannot carry over": bytes.Replace(archivetest.Encode(t, typed, archivetest.NumberedRows(1, 8, 9)),
			[]byte(`"bigint"`), []byte(`"vector"`), 1),
	} {
		for generation, c := range []compact.Options{{}, {}, {Rewrite: true}} {
			stored := new(storetest.Memory)
			bad := archivetest.StoreContent(t, stored, 1, generation, content).Key()
			archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, 0, 3))
			archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, 2, 5))
			done := compactWith(t, archivetest.Open(t, stored), c)
			p := done.Problems
			if len(p) != 1 || p[0].URL != stored.URL(bad) || !strings.Contains(p[0].Error(), cause) {
				t.Errorf("generation %d: got the problems %v, want one of %q", generation, p, cause)
			}
			_, _, err := stored.Get(t.Context(), bad)
			if err != nil || len(done.Files) != 2 || done.Steps[0].Rows != 5 {
				t.Errorf("%s, generation %d: got %v after %+v, want the bad file beside the merged rest", cause,
					generation, err, done.Steps)
			}
		}
	}
}

func TestEachKeyLayoutKeepsItsOwnFile(t *testing.T) {
	stored := new(storetest.Memory)
	layouts := []*format.Layout{{}, {Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.S}}}}
	rows := archivetest.NumberedRows(1, 0, 4)
	for i := range rows {
		archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, layouts[i%2], rows[i:i+1]))
	}
	first, second := compactWith(t, archivetest.Open(t, stored), compact.Options{}),
		compactWith(t, archivetest.Open(t, stored), compact.Options{})
	got, _ := archivetest.FindRows(t, stored, query.Selector{})
	sameKeys := func(a, b *format.Row) bool { return format.Compare(a, b) == 0 && a.Layout.Keys == b.Layout.Keys }
	if len(first.Files) != 2 || len(second.Steps) > 0 || !slices.EqualFunc(got, rows, sameKeys) {
		t.Errorf("got %d rows in %d files, and then %+v", len(got), len(first.Files), second.Steps)
	}
}

// forgetful is a store that acknowledges new objects and keeps none.
type forgetful struct {
	store.Store
	writes int
}

func (f *forgetful) Create(context.Context, string, store.Body) error {
	if f.writes++; f.writes > 1000 {
		return storetest.ErrStaged
	}
	return nil
}

func TestVanishingOutputEndsTheWorkAndDeletesNothing(t *testing.T) {
	stored, want := new(storetest.Memory), archivetest.NumberedRows(1, 0, 3)
	archivetest.StoreRows(t, stored, want)
	_, err := compact.Run(t.Context(), archivetest.Open(t, &forgetful{Store: stored}), compact.Options{})
	got, _ := archivetest.FindRows(t, stored, query.Selector{})
	if !errors.Is(err, store.ErrNotFound) || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v and %d rows, want it to give up by itself and leave 3", err, len(got))
	}
}

// Large files are read a row group at a time, so trouble can come after some of their rows.
func TestTroubleInTheMiddleOfALargeFile(t *testing.T) {
	want, noise, random := archivetest.NumberedRows(1, 0, 200), make([]byte, 100_000), rand.NewChaCha8([32]byte{})
	for _, row := range want[:190] {
		_, _ = random.Read(noise) // it cannot fail
		row.Item = []byte(`{"v":"` + base64.StdEncoding.EncodeToString(noise) + `"}`)
	}
	content := archivetest.Encode(t, archivetest.Layout, want[:190])

	t.Run("it is replaced under a reader", func(t *testing.T) {
		stored, reads := new(storetest.Memory), 0
		large := archivetest.StoreContent(t, stored, 1, 0, content).Key()
		archivetest.StoreRows(t, stored, want[180:])
		replacing := storetest.Hooked{Store: stored, Before: func(_ storetest.Op, key string) (err error) {
			if key != large {
				return nil
			}
			if reads++; reads == 5 {
				_, err = compact.Run(t.Context(), archivetest.Open(t, stored), compact.Options{})
			}
			return err
		}}
		got, problems := archivetest.FindRows(t, replacing, query.Selector{})
		if reads < 5 || problems != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %d rows and the problems %q, after %d reads", len(got), problems, reads)
		}
	})
	t.Run("it is damaged", func(t *testing.T) {
		stored, damaged := new(storetest.Memory), bytes.Clone(content)
		damaged[len(damaged)*3/4] ^= 1
		archivetest.StoreContent(t, stored, 1, 0, damaged)
		archivetest.StoreRows(t, stored, want[180:])
		done := compactWith(t, archivetest.Open(t, stored), compact.Options{})
		if len(done.Problems) != 1 || len(done.Files) != 2 || done.Steps[0].Rows != 20 {
			t.Errorf("got %v after %+v, want it left beside the merged rest", done.Problems, done.Steps)
		}
	})
}

func TestAFileThatComesAgainUnderAnotherGenerationIsMergedAway(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, 0, 3))
	a := archivetest.Open(t, stored)
	merged := compactWith(t, a, compact.Options{}).Files[0]
	content, _, err := stored.Get(t.Context(), merged.Key())
	archivetest.Must(t, err)
	archivetest.StoreContent(t, stored, 1, merged.Generation+1, content)
	_, err = a.AdoptAll(t.Context(), format.Days{})
	archivetest.Must(t, err)
	if files := compactWith(t, archivetest.Open(t, stored), compact.Options{}).Files; len(files) != 1 {
		t.Errorf("the day has %d files", len(files))
	}
}

// The memory of merged rows is used again, while the writer of a rare layout still holds rows from long ago.
func TestRowsOutlastASpillWhateverTheirLayout(t *testing.T) {
	rareLayout := &format.Layout{Keys: format.Keys{Partition: format.Key{Name: "other", Type: item.S}}}
	limits := archive.DefaultLimits
	limits.SortBytes = 4 << 20
	for _, layout := range []*format.Layout{typedLayout(t, ""), typedLayout(t, "a:string")} {
		stored := new(storetest.Memory)
		var usual [3][]*format.Row
		var rare []*format.Row
		for i, row := range archivetest.NumberedRows(1, 0, 2400) {
			row.Item = fmt.Appendf(nil, `{"a":"%d","v":"%010000d"}`, i, i)
			if i == 1700 || i == 2300 {
				rare = append(rare, row)
			} else {
				usual[i%3] = append(usual[i%3], row)
			}
		}
		for _, rows := range usual {
			archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, layout, rows[:700]))
			archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, layout, rows[650:]))
		}
		archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, rareLayout, rare))
		want, _ := storedCells(t, stored)

		done := compactWith(t, withLimits(t, stored, limits), compact.Options{})
		if got, rows := storedCells(t, stored); len(done.Files) != 2 || rows != 2400 || !maps.Equal(got, want) {
			t.Errorf("%d typed columns: other values in %d rows, after %+v", len(layout.Columns), rows, done.Steps)
		}
	}
}
