package ledger_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

func outdate(t *testing.T, s store.Store, n byte) error {
	rulings := ledger.Rulings{}
	rulings.Note(someDay, ledger.CopyID{n}, ledger.Standing{Verdict: ledger.Outdated})
	return ledger.Open(s).RecordRulings(t.Context(), someDay, rulings)
}

func TestHarmToASideObjectStopsNoWriterAndIsNoticedUntilItIsMended(t *testing.T) {
	harms := map[string]func(*testing.T, store.Store, string){
		"junk":    func(t *testing.T, s store.Store, key string) { put(t, s, key, "junk") },
		"emptied": func(t *testing.T, s store.Store, key string) { put(t, s, key, "") },
		"deleted": func(t *testing.T, s store.Store, key string) { archivetest.Must(t, s.Delete(t.Context(), key)) },
	}
	for _, key := range []string{registerKey, removedKey(someDay), ledger.ImportedKey(someDay)} {
		for name, harm := range harms {
			t.Run(name+" "+key, func(t *testing.T) {
				stored := newStore(t)
				erase(t, stored, 0, 50)
				archivetest.Must(t, outdate(t, stored, 1))
				harm(t, stored, key)
				want := []string{key}
				if keys := check(t, stored); !slices.Equal(keys, want) {
					t.Fatalf("the check names %v", keys)
				}
				if name != "deleted" || key != registerKey {
					erase(t, stored, 50, 53)
					archivetest.Must(t, outdate(t, stored, 2))
					if got := totalOf(recordOf(t, stored).Removed); got != 53 {
						t.Errorf("%d rows are counted, want 53", got)
					}
				}
				if keys := check(t, stored); !slices.Equal(keys, want) {
					t.Fatalf("after a write, the check names %v", keys)
				}

				accepted := stored.Clone()
				archivetest.Must(t, ledger.Open(accepted).AcceptLostObjects(t.Context(), want))
				mended, err := ledger.Open(stored).RecoverObjects(t.Context(), want, []store.Store{stored.Noncurrent()})
				archivetest.Must(t, err)
				left := slices.Concat(check(t, stored), check(t, accepted))
				if !slices.Equal(mended, want) || left != nil {
					t.Errorf("%v are mended, and the check names %v", mended, left)
				}
				erase(t, stored, 0, 60)
				if got := totalOf(recordOf(t, stored).Removed); got != 60 {
					t.Errorf("%d rows are counted, want 60", got)
				}
			})
		}
	}
}

func TestAStrayObjectIsNamedUntilItIsAccepted(t *testing.T) {
	stored := newStore(t)
	const key = "ledger/removed/notes.txt"
	put(t, stored, key, "mine")
	put(t, stored, "ledger/removed/.lock", "")
	keys := check(t, stored)
	archivetest.Must(t, ledger.Open(stored).AcceptLostObjects(t.Context(), keys))
	left := check(t, stored)
	if !slices.Equal(keys, []string{key}) || left != nil || contentsOf(t, stored)[key] != "mine" {
		t.Errorf("the check names %v, and then %v", keys, left)
	}
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	const newer = `{"format":99,"groups":7,"erasures":7}`
	for _, key := range []string{registerKey, removedKey(someDay), ledger.ImportedKey(someDay)} {
		stored := newStore(t)
		put(t, stored, key, newer)
		l := ledger.Open(stored)
		snapshot, err := l.Read(t.Context(), format.Days{})
		archivetest.Must(t, err)
		var removals ledger.Removals
		removals.Note(ledger.ErasedRow(markerKey(1)), rowOf(someDay, 1))
		_, checkErr := l.CheckObjects(t.Context(), snapshot)
		_, recoverErr := l.RecoverObjects(t.Context(), []string{key}, nil)
		writeErr := errors.Join(l.RecordRemovals(t.Context(), &removals), outdate(t, stored, 1))
		for i, err := range []error{checkErr, recoverErr, writeErr, l.AcceptLostObjects(t.Context(), []string{key})} {
			if _, isNewer := errors.AsType[*format.NewerError](err); !isNewer {
				t.Errorf("%s: call %d gives %v", key, i, err)
			}
		}
		if content := contentsOf(t, stored)[key]; content != newer {
			t.Errorf("%s was overwritten with %s", key, content)
		}
	}
}

func TestTheRegisterKeepsWhatItKnows(t *testing.T) {
	l := ledger.Open(newStore(t))
	now := time.Unix(1_800_000_000, 0)
	keys := []string{markerKey(1), markerKey(2)}
	archivetest.Must(t, l.MarkFinished(t.Context(), keys[:1]))
	archivetest.Must(t, l.AcceptDeleted(t.Context(), keys[:1], now))
	archivetest.Must(t, l.Register(t.Context(), keys))
	erasures, err := l.Erasures(t.Context())
	archivetest.Must(t, err)
	first := erasures[keys[0]]
	second, registered := erasures[keys[1]]
	if first.Finished.IsZero() || !first.Deleted.Equal(now) || !registered || second != (ledger.Erasure{}) {
		t.Errorf("got %+v", erasures)
	}
}
