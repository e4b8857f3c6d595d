package importer_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// Every item in this file expires on expiryDay, and is deleted one second into a later day.
var expiryDay = format.Today(now) - 10

func image(key, state string) string {
	return fmt.Sprintf(`{"SessionID":{"S":%q},"ExpiresAt":{"N":"%d"},"state":{"S":%q}}`,
		key, expiryDay.Start().Unix(), state)
}

func snapshotLine(key, state string) string { return `{"Item":` + image(key, state) + "}\n" }

func deletionLine(key, state string, day format.Day) string {
	return fmt.Sprintf(`{"Metadata":{"WriteTimestampMicros":"%d"},"Keys":{"SessionID":{"S":%q}},"OldImage":%s}`+"\n",
		day.Start().Add(1234*time.Millisecond).UnixMicro(), key, image(key, state))
}

func deliver(t *testing.T, into store.Store, key string, day format.Day) {
	t.Helper()
	members := fmt.Sprintf(`"Keys":{"SessionID":{"S":%q}},"OldImage":%s`, key, image(key, "stream"))
	archivetest.Must(t, archivetest.Deliver(t, into, settings.Text{}, archivetest.Removal(day, members)))
}

// exportAt is an export that was made some days after expiryDay.
func exportAt(t *testing.T, days int, text string) importer.Options {
	t.Helper()
	export := importertest.Export("Sessions", strings.Contains(text, "Metadata"), text)
	return folderOf(t, importertest.At(export, expiryDay.Start().AddDate(0, 0, days)))
}

func mustImport(t *testing.T, into store.Store, options importer.Options) *importer.Result {
	t.Helper()
	result, err := runImport(t, into, options)
	archivetest.Must(t, err)
	return result
}

func mustCompact(t *testing.T, in store.Store) {
	t.Helper()
	_, err := maintain.Compact(t.Context(), archivetest.Open(t, in), compact.Options{})
	archivetest.Must(t, err)
}

// expectStates compares the archive's rows with texts of the form key=state.
func expectStates(t *testing.T, in store.Store, want ...string) {
	t.Helper()
	rows, problems := archivetest.FindRows(t, in, query.Selector{})
	var got []string
	for _, row := range rows {
		_, state, _ := strings.Cut(string(row.Item), `"state":"`)
		got = append(got, string(row.PK)+"="+strings.TrimSuffix(state, `"}`))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) || problems != nil {
		t.Fatalf("got %q and the problems %q, want %q", got, problems, want)
	}
}

// evidence is an oracle of what the archive has been told of one life.
type evidence struct {
	snapshot   int // the latest full export, or 0
	increments map[format.Day]int
	streamed   map[format.Day]bool
}

func snapshotState(export int) string { return fmt.Sprint("full", export%3) } // an item can change back

func (e *evidence) best() []string {
	byDay := map[format.Day]string{}
	for day, export := range e.increments {
		byDay[day] = fmt.Sprint("incremental", export)
	}
	for day := range e.streamed {
		byDay[day] = "stream"
	}
	if len(byDay) == 0 && e.snapshot > 0 {
		return []string{snapshotState(e.snapshot)}
	}
	return slices.Collect(maps.Values(byDay))
}

func TestEachDeletionKeepsItsBestEvidenceInAnyOrder(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		into := new(storetest.Memory)
		archivetest.StoreSettings(t, into, settings.Text{})
		known := map[string]*evidence{}
		pick := func() (string, *evidence, format.Day) {
			key := fmt.Sprint("key-", random.IntN(8))
			if known[key] == nil {
				known[key] = &evidence{increments: map[format.Day]int{}, streamed: map[format.Day]bool{}}
			}
			return key, known[key], expiryDay + format.Day(random.IntN(3))
		}
		newExport := func() importer.Options {
			export := 1 + random.IntN(6)
			incremental := random.IntN(4) == 0
			var text strings.Builder
			for range 4 {
				key, e, day := pick()
				if incremental {
					text.WriteString(deletionLine(key, fmt.Sprint("incremental", export), day))
					e.increments[day] = max(e.increments[day], export)
				} else {
					text.WriteString(snapshotLine(key, snapshotState(export)))
					e.snapshot = max(e.snapshot, export)
				}
			}
			return exportAt(t, export, text.String())
		}
		for range 12 {
			if random.IntN(4) == 0 {
				key, e, day := pick()
				e.streamed[day] = true
				deliver(t, into, key, day)
				mustCompact(t, into)
			} else {
				options := newExport()
				if random.IntN(2) == 0 {
					options.Sources = append(options.Sources, newExport().Sources...)
				}
				mustImport(t, into, options)
			}
			var want []string
			for key, e := range known {
				for _, state := range e.best() {
					want = append(want, key+"="+state)
				}
			}
			t.Log("seed", seed)
			expectStates(t, into, want...)
		}
	}
}

func TestReplaceTakesBackAnEarlierVerdict(t *testing.T) {
	into := new(storetest.Memory)
	mustImport(t, into, exportOf(t, snapshotLine("a", "first")))
	held := "a=first"
	for _, state := range []string{"second", "first", "second"} {
		options := exportOf(t, snapshotLine("a", state))
		if result, err := runImport(t, into, options); err == nil || result.Conflicts != 1 || result.Archived != 0 {
			t.Fatalf("got %v and %v, want one conflict", result, err)
		}
		expectStates(t, into, held)
		options.Replace = true
		if result := mustImport(t, into, options); result.Archived != 1 || result.Superseded != 1 {
			t.Errorf("got %v", result)
		}
		held = "a=" + state
		mustCompact(t, into)
		expectStates(t, into, held)
	}
}

func TestSupersedingIsFinishedByTheNextRun(t *testing.T) {
	before := new(storetest.Memory)
	mustImport(t, before, exportAt(t, 1, snapshotLine("a", "x")+snapshotLine("b", "x")+snapshotLine("c", "x")))
	mustImport(t, before, exportAt(t, 2, snapshotLine("a", "y")))
	options := exportAt(t, 3, snapshotLine("a", "x")+snapshotLine("b", "z"))
	options.Sources = append(options.Sources, exportAt(t, 1, deletionLine("c", "deleted", expiryDay+1)).Sources...)
	for _, compactsBetween := range []bool{false, true} {
		storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
			into := before.Clone()
			if _, err := runImport(t, fault.Wrap(into), options); err != nil {
				if compactsBetween {
					mustCompact(t, into)
				}
				mustImport(t, into, options)
			}
			expectStates(t, into, "a=x", "b=z", "c=deleted")
			mustCompact(t, into)
			expectStates(t, into, "a=x", "b=z", "c=deleted")
		})
	}
}

// Before the verdict is recorded, a merge may keep either copy.
func TestACompactionDuringAnImportLosesNoRow(t *testing.T) {
	for _, states := range [][2]string{{"x", "y"}, {"y", "x"}, {"x", "z"}, {"z", "x"}} {
		into := new(storetest.Memory)
		mustImport(t, into, exportAt(t, 1, snapshotLine("a", states[0])))
		options := exportAt(t, 2, snapshotLine("a", states[1]))
		var done atomic.Bool
		raced := storetest.Hooked{Store: into, Before: func(_ storetest.Op, key string) error {
			if strings.Contains(key, "state/days/") && !done.Swap(true) {
				_, err := compact.Run(t.Context(), archivetest.Open(t, into), compact.Options{})
				return err
			}
			return nil
		}}
		if _, err := runImport(t, raced, options); err != nil {
			mustCompact(t, into)
			expectStates(t, into, "a="+states[0])
			mustImport(t, into, options)
		}
		if !done.Load() {
			t.Fatal("no compaction ran during the import")
		}
		expectStates(t, into, "a="+states[1])
	}
}

func TestASupersededRowThatReturnsGoesAgain(t *testing.T) {
	into := new(storetest.Memory)
	mustImport(t, into, exportAt(t, 1, snapshotLine("a", "old")+snapshotLine("b", "old")))
	file := archivetest.Files(t, into)[0]
	content, _, err := into.Get(t.Context(), file.Key())
	archivetest.Must(t, err)
	mustImport(t, into, exportAt(t, 2, snapshotLine("a", "new")))
	deliver(t, into, "b", expiryDay+2)
	mustCompact(t, into)
	archivetest.StoreContent(t, into, expiryDay, 0, content)
	mustCompact(t, into)
	expectStates(t, into, "a=new", "b=stream")
}

func TestSettleRepeatsNoWork(t *testing.T) {
	into := new(storetest.Memory)
	archivetest.StoreSettings(t, into, settings.Text{})
	deliver(t, into, "a", expiryDay+1)
	settleWithout := func(prefix string) {
		t.Helper()
		guarded := storetest.Hooked{Store: into, Before: func(op storetest.Op, key string) error {
			if strings.HasPrefix(key, prefix) {
				return errors.New(string(op) + " " + key)
			}
			return nil
		}}
		report, err := importer.Settle(t.Context(), archivetest.Open(t, guarded), format.Days{})
		if err != nil || report.Problems != nil {
			t.Fatal(err, report.Problems)
		}
	}
	settleWithout(format.DataPrefix)

	mustImport(t, into, exportAt(t, 1, snapshotLine("b", "old")+snapshotLine("c", "old")))
	mustCompact(t, into)
	settleWithout(format.DataPrefix + "dt=")
	deliver(t, into, "b", expiryDay+2)
	settleWithout((expiryDay + 1).Folder(format.DataPrefix))
	expectStates(t, into, "a=stream", "b=stream", "c=old")
}

func TestADayOfManyFullFilesLosesEveryOutdatedRow(t *testing.T) {
	into := new(storetest.Memory)
	var text strings.Builder
	var want []string
	for _, key := range []string{"a", "b", "c", "d", "e", "f", "g"} {
		mustImport(t, into, exportAt(t, 1, snapshotLine(key, "old")))
		text.WriteString(snapshotLine(key, "new"))
		want = append(want, key+"=new")
	}
	a := archivetest.Open(t, into)
	a.Limits.UnitBytes = 1
	_, err := importer.Run(t.Context(), a, exportAt(t, 2, text.String()))
	archivetest.Must(t, err)
	if files := archivetest.Files(t, into); len(files) != 1 {
		t.Errorf("got %d files, want each old one merged with the new one", len(files))
	}
	expectStates(t, into, want...)
}

func TestAnArchiveOfFormat1IsRaisedAndTakesABetterRow(t *testing.T) {
	into := new(storetest.Memory)
	deliver(t, into, "a", expiryDay+1) // files without a ledger make it format 1
	mustImport(t, into, exportAt(t, 1, snapshotLine("b", "old")))
	if !archivetest.Open(t, into).HasLedger() {
		t.Error("the archive still has format 1")
	}
	mustImport(t, into, exportAt(t, 1, deletionLine("b", "deleted", expiryDay+1)))
	expectStates(t, into, "a=stream", "b=deleted")
}

func TestTheMaintainerDropsWhatTheStreamOutranks(t *testing.T) {
	into := new(storetest.Memory)
	mustImport(t, into, exportAt(t, 1, snapshotLine("a", "old")+snapshotLine("b", "old")))
	deliver(t, into, "a", expiryDay+2)
	maintainer := &maintain.Maintainer{
		Archive: into, Failures: new(storetest.Memory),
		CheckStream: func(context.Context) (string, error) { return "", nil },
	}
	_, err := maintainer.Run(t.Context())
	archivetest.Must(t, err)
	expectStates(t, into, "a=stream", "b=old")
}
