package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify/audit"
)

var (
	histories = flag.Uint64("histories", 40, "how many histories the model of a user's steps plays")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
)

// TestModelOfAUsersSteps plays seeded histories of commands and mistakes, ends each with a repair and a compaction,
// and compares the archive with an oracle. It reports each kind of failure once.
func TestModelOfAUsersSteps(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "off")                    // or ingest sets the limit of the whole process
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // each simulation ends with a collection
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))  // which spins while it waits for another core
	failed := map[string][]uint64{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		failure := play(t, seed, drawHistory(seed))
		if failure == nil {
			continue
		}
		failed[failure.kind] = append(failed[failure.kind], seed)
		if len(failed[failure.kind]) == 1 {
			failure = shrink(t, seed, failure)
			t.Errorf("-seed %d -histories 1: %s\n%s\n%s",
				seed, failure.kind, strings.Join(failure.typed, "\n"), failure.detail)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(failed)) {
		seeds := failed[kind]
		t.Logf("%d of %d histories: %s, as with the seeds %v", len(seeds), *histories, kind, seeds[:min(8, len(seeds))])
	}
}

func TestHistoriesThatFewSeedsDraw(t *testing.T) {
	for _, seed := range []uint64{100292, 2386, 3893, 10251, 10706, 10734, 16027, 17592} {
		if failure := play(t, seed, drawHistory(seed)); failure != nil {
			t.Errorf("-seed %d -histories 1: %s\n%s", seed, failure.kind, failure.detail)
		}
	}
}

// modelFailure is the first thing that went wrong in a history.
type modelFailure struct {
	kind, detail string
	typed        []string
}

func (h *history) fail(kind, detail string, args ...any) {
	if h.failure == nil {
		h.failure = &modelFailure{kind: kind, detail: fmt.Sprintf(detail, args...)}
	}
}

func play(t *testing.T, seed uint64, steps []step) (failure *modelFailure) {
	archivetest.Simulate(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed) // for the salt, which names the markers
		h := newHistory(t)
		ending := []step{repair(false), replayWhatWaits(seed), compactAll, (*history).checkAll}
		for _, next := range slices.Concat(steps, ending) {
			time.Sleep(time.Minute)
			next(h)
			h.afterStep()
			if h.failure != nil {
				failure = h.failure
				failure.typed = h.typed
				return
			}
		}
	})
	return failure
}

// replayWhatWaits leaves the quarantine alone in some histories, so that audit has to count it.
func replayWhatWaits(seed uint64) step {
	return func(h *history) {
		if seed%4 != 0 && slices.ContainsFunc(h.fates, func(f *fate) bool { return f.waited != 0 }) {
			replayQuarantine(h)
		}
	}
}

// shrink leaves out steps for as long as the history still fails in the same way.
func shrink(t *testing.T, seed uint64, failure *modelFailure) *modelFailure {
	steps := drawHistory(seed)
	for before := 0; before != len(steps); {
		before = len(steps)
		for i := range slices.Backward(steps) {
			fewer := slices.Delete(slices.Clone(steps), i, i+1)
			if again := play(t, seed, fewer); again != nil && again.kind == failure.kind {
				steps, failure = fewer, again
			}
		}
	}
	return failure
}

// afterStep checks what must hold at all times.
func (h *history) afterStep() {
	h.keepHolds()
	h.settle()
	for _, prefix := range []string{format.ErasurePrefix, "tombstones/"} {
		for _, key := range archivetest.Keys(h.t, h.bucket, prefix) {
			h.markers[key] = true
		}
	}
	h.backups = append(h.backups, h.versioned.Memory.Clone())
	shown, err := h.find()
	h.checkLookup(shown, err)
	h.checkCount(shown, err)
	h.checkHolds(shown)
	h.checkReader(shown)
	for _, f := range h.fates {
		if leaked := shown[f.sighting] & f.erased; leaked != 0 && !h.markerLost() {
			h.fail("find shows what was erased", "%v: %v", f.sighting, leaked)
		}
		if f.inSight() && h.isMissing(f, shown) && !h.damaged {
			h.fail("a row is gone for no cause", "find lacks %v", f.sighting)
		}
	}
}

// isMissing allows that a reader may choose an older export's copy of a row, until the next merge.
func (h *history) isMissing(f *fate, shown shownRows) bool {
	isShown := func(other *fate) bool { return other.from < f.from && shown[other.sighting] != 0 }
	hidden := f.from.isFullExport() && slices.ContainsFunc(h.fatesOf(f.life), isShown)
	return shown[f.sighting] == 0 && !hidden
}

func (h *history) verifyMissesNothing() {
	if h.run("verify") != nil {
		return
	}
	shown, _ := h.find()
	for _, f := range h.fates {
		// What retention deleted was removed on purpose. It is for a repair to bring back, but no problem.
		if f.must&partRow != 0 && h.isMissing(f, shown) && !f.mayBeExpired && h.retains(f.sighting) {
			h.fail("verify passes though a row is missing", "%v", f.sighting)
		}
	}
}

// shownRows says which sightings a reader shows, and with what.
type shownRows map[sighting]parts

// add notes a row by its item, which must be just as its source had it, but for whole attributes.
func (h *history) add(shown shownRows, item []byte) (s sighting) {
	var attributes map[string]json.RawMessage
	archivetest.Must(h.t, json.Unmarshal(item, &attributes))
	texts := map[string]string{}
	has := partRow
	for name, value := range attributes {
		texts[name] = strings.Trim(string(value), `"`)
		has |= excludable[name]
	}
	i := slices.IndexFunc(h.fates, func(f *fate) bool { return f.String() == texts["Seen"] })
	if i < 0 {
		h.t.Fatalf("no source has the item %s", item)
	}
	s = h.fates[i].sighting
	want := s.texts(has)
	want["ExpiresAt"] = fmt.Sprint(s.expires.Unix())
	if !maps.Equal(texts, want) {
		h.fail("an item has changed", "%s should be %v", item, want)
	}
	if shown[s] != 0 {
		h.fail("a row shows twice", "%v", s)
	}
	shown[s] = has
	return s
}

func (h *history) find(flags ...string) (shownRows, error) {
	printed, err := h.execute("", append([]string{"find", "--json"}, flags...)...)
	shown := shownRows{}
	for line := range strings.Lines(printed) {
		var row struct {
			Day      format.Day      `json:"dt"`
			PK       string          `json:"pk"`
			SK       string          `json:"sk"`
			Item     json.RawMessage `json:"item"`
			Excluded []string        `json:"excluded_attributes"`
		}
		archivetest.Must(h.t, json.Unmarshal([]byte(line), &row))
		s := h.add(shown, row.Item)
		accounted := shown[s]
		for _, name := range row.Excluded {
			accounted ^= excludable[name]
		}
		if row.Day != s.day() || row.PK != s.pk || row.SK != s.sk || accounted != s.parts() {
			h.fail("a row's columns do not fit its item", "%s", line)
		}
	}
	return shown, err
}

// checkAll follows a repair and a compaction.
func (h *history) checkAll() {
	shown, err := h.find()
	if err != nil {
		h.fail("find fails at the end", "%v", err)
	}
	h.checkRows(shown)
	h.checkNothingErasedIsKept()
	h.checkIndexIsWhole()
	if h.iceberg {
		h.checkTable(shown)
	}
	if _, err := h.execute("", "verify"); err != nil {
		h.fail("verify fails at the end", "%v", err)
	}
	h.checkAudit(shown)
}

func (h *history) checkRows(shown shownRows) {
	for _, f := range h.fates {
		has := shown[f.sighting]
		lost, extra := f.must&^has, has&^f.allowed()
		switch {
		case lost&partRow != 0 && !f.mayBeAway:
			h.fail("a row is lost", "find lacks %v", f.sighting)
		case lost != 0 && !f.mayBeAway:
			h.fail("an attribute is lost", "%v lacks %v", f.sighting, lost)
		case extra&partRow != 0:
			h.fail("a row shows that should not", "%v", f.sighting)
		case extra != 0:
			h.fail("an attribute shows that should not", "%v has %v", f.sighting, extra)
		}
	}
	// Which row stands for a life may be open, but one of them must.
	for _, l := range lives {
		fates := h.fatesOf(l)
		owed := slices.ContainsFunc(fates, func(f *fate) bool { return f.yielded })
		open := slices.ContainsFunc(fates, func(f *fate) bool { return f.mayBeErased || f.mayBeAway })
		rows := slices.DeleteFunc(slices.Clone(fates), func(f *fate) bool { return shown[f.sighting] == 0 })
		if owed && !open && len(rows) == 0 && !h.hasRewritten {
			h.fail("a life has lost all its rows", "%s", l.name)
		}
		if len(rows) > 1 && !fates[0].wasHeld {
			h.fail("a life has several rows", "%v", rows)
		}
	}
}

// checkNothingErasedIsKept reads every object and every version.
func (h *history) checkNothingErasedIsKept() {
	if !h.hasErased {
		return
	}
	for _, in := range []store.Store{h.bucket, h.bucket.Noncurrent()} {
		for _, key := range archivetest.Keys(h.t, in, "") {
			for _, record := range h.recordsOf(h.get(in, key)) {
				for _, f := range h.fates {
					if f.erased == 0 || !strings.Contains(record, f.String()) {
						continue
					}
					if f.erased&f.partsIn(record) != 0 {
						h.fail("an object keeps what was erased", "%s has %v", key, f.sighting)
					}
				}
			}
		}
	}
}

// recordsOf returns the text of each row of a Parquet file, or else of each line.
func (h *history) recordsOf(content []byte) (records []string) {
	if !bytes.HasPrefix(content, []byte("PAR1")) {
		return strings.Split(string(content), "\n")
	}
	for _, row := range h.readByFieldID(content) {
		records = append(records, strings.Join(slices.Collect(maps.Values(row)), " "))
	}
	return records
}

// readByFieldID returns the values of each row. A column without a field id gets a negative number.
func (h *history) readByFieldID(content []byte) (rows []map[int]string) {
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	archivetest.Must(h.t, err)
	for _, group := range file.RowGroups() {
		reader := group.Rows()
		values := make([]parquet.Row, group.NumRows())
		n, err := reader.ReadRows(values)
		if n != len(values) || err != nil && !errors.Is(err, io.EOF) {
			h.t.Fatalf("read %d rows of %d: %v", n, len(values), err)
		}
		for _, row := range values {
			byID := map[int]string{}
			for _, value := range row {
				id := file.Root().Columns()[value.Column()].ID()
				if id <= 0 {
					id = -1 - value.Column()
				}
				if !value.IsNull() {
					byID[id] += value.String()
				}
			}
			rows = append(rows, byID)
		}
		archivetest.Must(h.t, reader.Close())
	}
	return rows
}

// checkTable reads the Iceberg table as an engine does, by field ids.
func (h *history) checkTable(shown shownRows) {
	location := icebergtest.Head(h.t.Context(), h.bucket)
	if location == "" && len(shown) == 0 {
		return
	}
	snapshot, err := icebergtest.Read(h.t.Context(), h.bucket, location)
	if err != nil {
		h.fail("the Iceberg table cannot be read", "at %q: %v", location, err)
		return
	}
	inTable := shownRows{}
	for _, key := range snapshot.Keys {
		if !h.has(key) {
			h.fail("the Iceberg table cannot be read", "it names %s, which is gone", key)
			return
		}
		for _, row := range h.readByFieldID(h.get(h.bucket, key)) {
			cell := func(column string) string {
				field, _ := snapshot.Schema.FindFieldByName(column)
				return row[field.ID]
			}
			if cell("item") == "" {
				h.fail("the Iceberg table cannot be read", "%s has no field ids", key)
				return
			}
			s := h.add(inTable, []byte(cell("item")))
			// The other archive has no column kind, and a merge need not fill it.
			kindFits := cell("kind") == s.kind || cell("kind") == "" && h.hasForeignRows
			if cell("pk") != s.pk || cell("user") != s.user || !kindFits {
				h.fail("the Iceberg table has a wrong cell", "%v in %s has user=%q and kind=%q",
					s, key, cell("user"), cell("kind"))
			}
		}
	}
	if !maps.Equal(inTable, shown) {
		h.fail("the Iceberg table differs from find", "it has %v, and find shows %v", inTable, shown)
	}
}

func (h *history) checkAudit(shown shownRows) {
	printed, err := h.execute("", "audit", "--json", "--from", firstDeletion.String())
	if printed == "" {
		h.fail("audit fails at the end", "%v", err)
	}
	for line := range strings.Lines(printed) {
		var day audit.Day
		archivetest.Must(h.t, json.Unmarshal([]byte(line), &day))
		var deleted, archived, waiting, least, most int64
		for _, f := range h.fates {
			if f.from != fromStream || f.day() != day.Day || f.deleted.After(time.Now()) {
				continue
			}
			waits := f.waitMust != 0 && !f.waitMayBeAway
			deleted++
			archived += oneIf(shown[f.sighting] != 0)
			waiting += oneIf(waits && f.undoMay == 0) // one that was a row may count under what removed it
			// Only the ledger counts what was removed, and nobody counts what is lost until it is due to expire.
			least += oneIf(shown[f.sighting] != 0 || waits || f.counted && !h.forgetful && !f.mayBeAway)
			most += oneIf(f.offered)
		}
		accounted := day.Archived + day.Erased + day.Quarantined + day.Expired + day.Dropped
		// Retention keeps only counts, so audit cannot always tell those deletions from others. It must say so.
		doubted := day.Expired > 0 && day.Verdict == audit.Unknown
		// Nor can it tell them from those that a rewrite or the quarantine counts, but short is still short.
		mayOverlap := h.mayThin && day.Expired > 0 && day.Dropped+day.Quarantined > 0
		doubted = doubted || mayOverlap && day.Verdict == audit.Short
		switch {
		case day.Archived != archived || day.Quarantined < waiting:
			h.fail("audit miscounts what is stored", "%d are archived and %d wait, but: %s", archived, waiting, line)
		case accounted > most && day.Expired > 0 && !doubted:
			h.fail("audit counts an expired deletion twice", "at most %d are accounted for, but: %s", most, line)
		case accounted > most && !doubted:
			h.fail("audit counts a deletion twice", "at most %d are accounted for, but: %s", most, line)
		case day.Verdict == audit.Complete && most < deleted || day.Verdict == audit.Surplus:
			h.fail("audit has a wrong verdict", "%d of %d deletions reached the archive, but: %s", most, deleted, line)
		case day.Verdict == audit.Short && accounted < least:
			h.fail("audit misses a deletion", "at least %d are accounted for, but: %s", least, line)
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
