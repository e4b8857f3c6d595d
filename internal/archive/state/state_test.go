package state_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const (
	march, laterInMarch, april format.Day = 60, 61, 100

	marchKey = "state/days/1970-03.json"
)

// process has a cache of its own, with one table.
type process struct {
	*state.Cache
	state.Table[int]
}

func start(s store.Store) process {
	cache := state.New(s, "salt")
	return process{cache, state.NewTable[int](cache, "table", "scope")}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saved returns a store in which each of some days has a=1 and b=2.
func saved(t *testing.T, days ...format.Day) *storetest.Memory {
	s := new(storetest.Memory)
	p := start(s)
	for _, day := range days {
		p.Set(day, "a", 1)
		p.Set(day, "b", 2)
	}
	must(t, p.Save(t.Context()))
	return s
}

func (p process) expect(t *testing.T, day format.Day, want string) {
	t.Helper()
	must(t, p.Load(t.Context(), day))
	var got []string
	for _, key := range []string{"a", "b", "c", "d"} {
		if value, found := p.Get(day, key); found {
			got = append(got, fmt.Sprintf("%s=%d", key, value))
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("day %d has %q, want %q", day, got, want)
	}
}

func expectKeys(t *testing.T, s store.Store, want ...string) {
	t.Helper()
	var got []string
	for object, err := range s.List(t.Context(), "") {
		must(t, err)
		got = append(got, object.Key)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the store has %q, want %q", got, want)
	}
}

func TestEachMonthIsOneObjectThatIsReadOnceAndWrittenOnlyIfChanged(t *testing.T) {
	s := saved(t, march, laterInMarch, april, state.NoDay)
	expectKeys(t, s, marchKey, "state/days/1970-04.json", format.StateKey)
	counted := storetest.NewDistant(s, storetest.Always(0))
	p := start(counted)
	p.expect(t, march, "a=1 b=2")
	p.expect(t, laterInMarch, "a=1 b=2")
	p.Set(march, "a", 1)
	p.Delete(march, "c")
	must(t, p.Save(t.Context()))
	if requests := counted.Requests(); requests != 1 || p.Writes() != 0 {
		t.Errorf("%d requests and %d writes", requests, p.Writes())
	}
	p.expect(t, state.NoDay, "a=1 b=2")
}

func TestTheProgressOfTwoProcessesMergesEvenInARace(t *testing.T) {
	s := saved(t, march)
	second := start(s)
	second.Set(march, "d", 4)
	second.Delete(march, "b")
	first := start(storetest.Hooked{Store: s, Before: func(op storetest.Op, _ string) error {
		if op == storetest.Swap {
			return second.Save(t.Context())
		}
		return nil
	}})
	first.expect(t, march, "a=1 b=2")
	first.Set(march, "c", 3)
	must(t, first.Save(t.Context()))
	start(s).expect(t, march, "a=1 c=3 d=4")
}

func TestChangesOutliveALaterLoad(t *testing.T) {
	s := saved(t, march, april)
	p := start(s)
	p.Set(march, "a", 5)
	p.Delete(march, "b")
	p.expect(t, march, "a=5")
	p.expect(t, april, "a=1 b=2")
	must(t, p.Save(t.Context()))
	start(s).expect(t, march, "a=5")
}

func TestAWorkerHandsItsChangesToWhoeverSaves(t *testing.T) {
	s := saved(t, march)
	worker := start(s)
	worker.Set(state.NoDay, "c", 3)
	worker.Delete(march, "a")
	content, err := json.Marshal(worker.TakeUnsaved())
	must(t, err)
	must(t, worker.Save(t.Context()))
	start(s).expect(t, march, "a=1 b=2")

	var changes []state.Change
	must(t, json.Unmarshal(content, &changes))
	planner := start(s)
	planner.Apply(changes...)
	must(t, planner.Save(t.Context()))
	start(s).expect(t, march, "b=2")
	start(s).expect(t, state.NoDay, "c=3")
}

func TestAFailedSaveIsMadeGoodByTheNextAndUndoesNoNewerChange(t *testing.T) {
	s := new(storetest.Memory)
	var p process
	failure := storetest.ErrStaged
	p = start(storetest.Hooked{Store: s, Before: func(storetest.Op, string) error {
		p.Set(march, "a", 5)
		return failure
	}})
	p.Set(march, "a", 1)
	p.Set(march, "b", 2)
	if err := p.Save(t.Context()); !errors.Is(err, failure) {
		t.Fatalf("the save gives %v", err)
	}
	if err := p.Load(t.Context(), march); !errors.Is(err, failure) {
		t.Fatalf("the load gives %v", err)
	}
	failure = nil
	must(t, p.Save(t.Context()))
	start(s).expect(t, march, "a=5 b=2")
}

func TestMissingOrDamagedStateCountsAsNoneAndIsWrittenAnew(t *testing.T) {
	sound, _, err := saved(t, march).Get(t.Context(), marchKey)
	must(t, err)
	version := fmt.Sprintf(`"format":%d`, format.StateVersion)
	for name, content := range map[string][]byte{
		"missing":            nil,
		"empty":              {},
		"cut short":          sound[:len(sound)-1],
		"of another release": bytes.Replace(sound, []byte(version), []byte(version+"0"), 1),
		"of another type":    bytes.ReplaceAll(sound, []byte(`"value":`), []byte(`"value":"text","was":`)),
	} {
		t.Run(name, func(t *testing.T) {
			s := new(storetest.Memory)
			if content != nil {
				must(t, s.Swap(t.Context(), marchKey, content, ""))
			}
			p := start(s)
			p.expect(t, march, "")
			p.Set(march, "c", 3)
			must(t, p.Save(t.Context()))
			start(s).expect(t, march, "c=3")
		})
	}
}

func TestUnreadableStateCountsAsNone(t *testing.T) {
	refuse := func(storetest.Op, string) error { return store.ErrUnreadable }
	start(storetest.Hooked{Store: saved(t, march), Before: refuse}).expect(t, march, "")
}

func TestTheEntriesOfAnotherArchiveScopeOrTableCountAsNone(t *testing.T) {
	for _, c := range []struct{ salt, table, scope, left string }{
		{"other", "table", "scope", ""},
		{"salt", "table", "other", ""},
		{"salt", "other", "scope", "a=1 b=2"},
	} {
		s := saved(t, march)
		cache := state.New(s, c.salt)
		other := process{cache, state.NewTable[int](cache, c.table, c.scope)}
		other.Delete(march, "a")
		must(t, other.Save(t.Context()))
		other.expect(t, march, "")
		start(s).expect(t, march, "a=1 b=2")

		other.Set(march, "c", 3)
		must(t, other.Save(t.Context()))
		other.expect(t, march, "c=3")
		start(s).expect(t, march, c.left)
	}
}

func TestRetainForgetsOnlyWithinItsDaysAndClearLeavesNoObject(t *testing.T) {
	s := saved(t, march, laterInMarch, april, state.NoDay)
	p := start(s)
	must(t, p.Load(t.Context(), march))
	p.Retain(format.OneDay(march), map[format.Day][]string{march: {"b"}})
	must(t, p.Save(t.Context()))
	start(s).expect(t, march, "b=2")
	start(s).expect(t, laterInMarch, "a=1 b=2")

	must(t, p.Clear(t.Context()))
	must(t, p.Save(t.Context()))
	expectKeys(t, s)
}

func TestTidyDeletesOnlyTheStateOfEmptyMonthsAndOfEarlierReleases(t *testing.T) {
	s := saved(t, format.Undated, march, april, state.NoDay)
	for _, key := range []string{"archive.json", "state/verify.json", "state/jobs/1/plan", format.MarkerIndexKey} {
		must(t, s.Swap(t.Context(), key, []byte("{}"), ""))
	}
	must(t, start(s).Tidy(t.Context(), []format.Day{laterInMarch}))
	expectKeys(t, s, "archive.json", "state/days/1970-01.json", marchKey, "state/jobs/1/plan",
		format.StateKey, format.MarkerIndexKey)
}

func TestAnObjectBelongsToTheDayOfItsFolder(t *testing.T) {
	dated, undated := state.DayOf(march.Folder(format.DataPrefix)+"file"), state.DayOf("archive.json")
	if dated != march || undated != state.NoDay {
		t.Errorf("got the days %d and %d", dated, undated)
	}
}
