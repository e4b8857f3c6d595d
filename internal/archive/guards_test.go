package archive_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// replaceAll replaces all the files of an archive that has one day.
func replaceAll(t *testing.T, a *archive.Archive, request archive.Replacement) (archive.Result, error) {
	t.Helper()
	archivetest.Must(t, a.BeginWriting(t.Context()))
	erasures, err := a.TrackErasures(t.Context())
	archivetest.Must(t, err)
	request.Erasures = erasures
	request.Inputs = archivetest.Files(t, a.Store())
	request.Day = request.Inputs[0].Day
	result, err := a.Replace(t.Context(), request)
	return result, err
}

// expectRefused checks that a replacement gives a reason, and deletes nothing.
func expectRefused(t *testing.T, in store.Store, request archive.Replacement, reason string) {
	t.Helper()
	before := archivetest.Keys(t, in, format.DataPrefix)
	result, err := replaceAll(t, archivetest.Open(t, in), request)
	for _, problem := range result.Problems {
		err = errors.Join(err, problem)
	}
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("got %v, want %q", err, reason)
	}
	after := archivetest.Keys(t, in, format.DataPrefix)
	for _, key := range before {
		if !slices.Contains(after, key) {
			t.Errorf("%s is gone", key)
		}
	}
}

// tampering is a store that changes the content of each new object.
type tampering struct {
	store.Store
	change func(content []byte)
}

func (s tampering) Create(ctx context.Context, key string, body store.Body) error {
	content := make([]byte, body.Size())
	if _, err := body.ReadAt(content, 0); err != nil {
		return err
	}
	s.change(content)
	return s.Store.Create(ctx, key, bytes.NewReader(content))
}

// editFooter changes the name of the writer, which only the file's hash covers.
func editFooter(content []byte) {
	content[bytes.LastIndex(content, []byte("parquet-go"))] ^= 1
}

func TestAnOutputThatReadsBackChangedReplacesNothing(t *testing.T) {
	for name, rows := range map[string][]*format.Row{
		"small": archivetest.NumberedRows(1, 0, 3),
		"large": archivetest.NoisyRows(1, 0, archive.WholeBytes/70_000),
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			archivetest.StoreRows(t, stored, rows)
			expectRefused(t, tampering{Store: stored, change: editFooter}, archive.Replacement{}, "hash")
		})
	}
}

func TestALargeInputThatWasEditedIsNotReplaced(t *testing.T) {
	stored := new(storetest.Memory)
	rows := archivetest.NoisyRows(1, 0, archive.WholeBytes/70_000)
	archivetest.StoreRows(t, tampering{Store: stored, change: editFooter}, rows)
	expectRefused(t, stored, archive.Replacement{}, "hash")
}

func TestAnInputWithRowsOutOfPlaceIsNotReplaced(t *testing.T) {
	unsorted := archivetest.NumberedRows(1, 0, 3)
	slices.Reverse(unsorted)
	for reason, rows := range map[string][]*format.Row{
		"not sorted":  unsorted,
		"another day": archivetest.NumberedRows(2, 0, 3),
	} {
		stored := new(storetest.Memory)
		archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, archivetest.Layout, rows))
		expectRefused(t, stored, archive.Replacement{}, reason)
	}
}

func TestAnInputOfTheLastGenerationIsNotReplaced(t *testing.T) {
	stored := new(storetest.Memory)
	content := archivetest.Encode(t, archivetest.Layout, archivetest.NumberedRows(1, 0, 3))
	archivetest.StoreContent(t, stored, 1, format.MaxGeneration, content)
	expectRefused(t, stored, archive.Replacement{}, "rewritten")
}

func TestAnOutputSortsAfterEveryInput(t *testing.T) {
	stored := new(storetest.Memory)
	content := archivetest.Encode(t, archivetest.Layout, archivetest.NumberedRows(1, 0, 3))
	older := archivetest.StoreContent(t, stored, 1, 5, content)
	fresh := archivetest.StoreContent(t, stored, 1, 0, content)
	a := archivetest.Open(t, stored)
	archivetest.Must(t, a.BeginWriting(t.Context()))
	erasures, err := a.TrackErasures(t.Context())
	archivetest.Must(t, err)
	request := archive.Replacement{Day: 1, Inputs: []archive.File{older, fresh}, Erasures: erasures}
	result, err := a.Replace(t.Context(), request)
	if err != nil || result.Added[0].Generation != 6 {
		t.Errorf("got %+v and %v, want generation 6", result.Added, err)
	}
}

func TestARowThatCannotBeWrittenEndsAReplacement(t *testing.T) {
	stored := new(storetest.Memory)
	rows := archivetest.NumberedRows(1, 0, 3)
	rows[1].Item = []byte(`{"v":`)
	archivetest.StoreRows(t, stored, rows)
	complete := func(*format.Row, *item.Item) error { return storetest.ErrStaged }
	expectRefused(t, stored, archive.Replacement{Complete: complete}, storetest.ErrStaged.Error())

	typed, err := settings.Parse(settings.Text{Columns: "v:bigint"})
	archivetest.Must(t, err)
	expectRefused(t, stored, archive.Replacement{Columns: typed.Columns}, "")
}

func TestARowThatCannotBeTestedEndsAReplacement(t *testing.T) {
	stored := new(storetest.Memory)
	rows := archivetest.NumberedRows(1, 0, 3)
	rows[1].Excluded = []string{"user"}
	archivetest.StoreRows(t, stored, rows)
	var selector query.Selector
	selector.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath("user")}, "somebody")
	m := archivetest.PutMarker(t, stored, selector, format.Day(2).Start())
	var tombstones marker.Tombstones
	tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, rows[1])
	archivetest.Must(t, tombstones.Put(t.Context(), stored))
	flaky := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op != storetest.List && strings.HasPrefix(key, format.TombstonePrefix) {
			return storetest.ErrStaged
		}
		return nil
	}}
	expectRefused(t, flaky, archive.Replacement{}, storetest.ErrStaged.Error())
}

func TestOnlyTheInputsThatWereMergedAreDeleted(t *testing.T) {
	stored := new(storetest.Memory)
	var want []string
	for i := range 20 {
		want = append(want, archivetest.Feed(t, stored, 1, i, i+1)...)
	}
	a := archivetest.Open(t, stored)
	a.Limits.SpillBytes = 1000
	result, err := replaceAll(t, a, archive.Replacement{})
	if err != nil || len(result.Removed) == len(want) {
		t.Fatalf("got %v after %d inputs, want only some to be taken", err, len(result.Removed))
	}
	archivetest.ExpectOnce(t, stored, want)
}

func TestAStoreThatFailsHalfWayThroughAnInputEndsAReplacement(t *testing.T) {
	stored := new(storetest.Memory)
	large := archivetest.StoreRows(t, stored, archivetest.NoisyRows(1, 0, 190))
	var reads atomic.Int32
	flaky := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.ReadAt && key == large.Key() && reads.Add(1) == 4 {
			return storetest.ErrStaged
		}
		return nil
	}}
	expectRefused(t, flaky, archive.Replacement{}, storetest.ErrStaged.Error())
}
