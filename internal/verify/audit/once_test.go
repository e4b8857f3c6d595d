package audit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

// at moves a record of archivetest's to the middle of an hour of its day.
func at(day format.Day, hour int, record string) string {
	seconds := day.Start().Add(time.Duration(hour)*time.Hour + 30*time.Minute).Unix()
	return strings.Replace(record, strconv.FormatInt(day.Start().Unix()+1, 10), strconv.FormatInt(seconds, 10), 1)
}

// expire has DynamoDB count the deletion of some keys in an hour, and returns their records.
func (f *fixture) expire(day format.Day, hour int, keys ...string) (records []string) {
	f.points[day.Start().Add(time.Duration(hour)*time.Hour)] += float64(len(keys))
	for _, key := range keys {
		records = append(records, at(day, hour, archivetest.Expiry(day, key)))
	}
	return records
}

// ingest archives records under the right settings.
func (f *fixture) ingest(records ...string) { f.deliver(settings.Text{}, records...) }

// quarantine archives records under a wrong name of the key.
func (f *fixture) quarantine(records ...string) {
	f.deliver(settings.Text{PartitionKey: "wrong"}, records...)
}

// drop rewrites the archive under a Skip, and then corrects the setting.
func (f *fixture) drop(key string) {
	archivetest.StoreSettings(f.t, f.store, settings.Text{Skip: "id=" + key})
	_, err := compact.Run(f.t.Context(), f.open(), compact.Options{Rewrite: true, AllowLoss: true})
	f.must(err)
	archivetest.StoreSettings(f.t, f.store, settings.Text{})
}

// merge leaves no file of the archive outside the ledger.
func (f *fixture) merge() {
	_, err := compact.Run(f.t.Context(), f.open(), compact.Options{Rewrite: true})
	f.must(err)
}

// addMerged puts one more merged file beside those of someDay, as a compaction that was cut short leaves it.
func (f *fixture) addMerged(rows []*format.Row) {
	file := archivetest.StoreContent(f.t, f.store, someDay, 1, archivetest.Encode(f.t, rows[0].Layout, rows))
	entry := ledger.File{Name: file.Name(), Size: file.Size}
	for _, row := range rows {
		entry.Count(row)
	}
	f.changeRecord(someDay, func(record *ledger.Day) { record.Adopt(entry, record) })
}

func TestADeletionInTwoPlacesDoesNotHideALossInItsHour(t *testing.T) {
	for name, test := range map[string]struct {
		change func(f *fixture, a string)
		want   string
	}{
		"dropped and stored": {
			func(f *fixture, a string) {
				f.drop("a")
				f.ingest(a)
			},
			"short archived=3 missing=1",
		},
		"dropped and merged": {
			func(f *fixture, a string) {
				f.drop("a")
				f.ingest(a)
				f.merge()
			},
			"short archived=3 missing=1",
		},
		"dropped, stored and erased": {
			func(f *fixture, a string) {
				f.drop("a")
				f.ingest(a)
				f.erase("a")
			},
			"short archived=2 erased=1 missing=1",
		},
		"dropped and stored, without fingerprints": {
			func(f *fixture, a string) {
				f.drop("a")
				f.ingest(a)
				f.deleteAll("ledger/removed/")
			},
			"unknown archived=3 dropped=1",
		},
		"erased twice, without fingerprints": {
			func(f *fixture, a string) {
				f.erase("a")
				f.deleteAll("ledger/removed/")
				f.ingest(a)
			},
			"unknown archived=2 erased=2",
		},
		"erased and stored, without the marker": {
			func(f *fixture, a string) {
				f.erase("a")
				f.deleteAll("erasures/")
				f.ingest(a)
				f.merge()
			},
			"short archived=3 missing=1",
		},
		"merged and new": {
			func(f *fixture, a string) { f.ingest(a) },
			"short archived=3 missing=1",
		},
		"merged twice": {
			func(f *fixture, _ string) {
				rows, _ := archivetest.FindRows(f.t, f.store, archivetest.ByKeys("a"))
				f.addMerged(rows)
			},
			"short archived=3 missing=1",
		},
		"quarantined and merged": {
			func(f *fixture, a string) { f.quarantine(a) },
			"short archived=3 missing=1",
		},
		"quarantined and merged, while the key's name is wrong": {
			func(f *fixture, a string) {
				f.quarantine(a)
				archivetest.StoreSettings(f.t, f.store, settings.Text{PartitionKey: "wrong"})
			},
			"short archived=3 missing=1",
		},
		"quarantined and erased": {
			func(f *fixture, a string) {
				f.erase("a")
				f.quarantine(a)
			},
			"short archived=2 erased=1 missing=1",
		},
		"quarantined and dropped": {
			func(f *fixture, a string) {
				f.drop("a")
				f.quarantine(a)
			},
			"short archived=2 dropped=1 missing=1",
		},
		"expired and stored": {
			func(f *fixture, a string) {
				f.expireAll()
				f.ingest(a)
			},
			"short archived=1 expired=2 missing=1",
		},
		"expired and quarantined": {
			func(f *fixture, a string) {
				f.expireAll()
				f.quarantine(a)
			},
			"short quarantined=1 expired=2 missing=1",
		},
		"expired twice": {
			func(f *fixture, a string) {
				f.expireAll()
				f.ingest(a)
				f.merge()
				f.expireAll()
			},
			"unknown expired=4",
		},
		"expired twice, after the maintainer's audit": {
			func(f *fixture, a string) {
				f.expectAlarm(f.now, 1)
				f.expireAll()
				f.ingest(a)
				f.merge()
				f.expireAll()
			},
			"short expired=3 missing=1",
		},
		"expired and erased": {
			func(f *fixture, a string) {
				f.expireAll()
				f.ingest(a)
				f.now = f.now.Add(time.Hour)
				f.erase("a")
			},
			"unknown erased=1 expired=3",
		},
		"dropped and expired": {
			func(f *fixture, a string) {
				f.drop("a")
				f.ingest(a)
				f.merge()
				f.expireAll()
			},
			"unknown expired=3 dropped=1",
		},
	} {
		for _, largeDayBytes := range []int64{0, 1} {
			t.Run(fmt.Sprint(name, "/", largeDayBytes), func(t *testing.T) {
				f := newFixture(t, format.Version)
				f.largeDayBytes = largeDayBytes
				records := f.expire(someDay, 12, "a", "b", "c", "lost")
				f.ingest(records[:3]...)
				f.merge()
				test.change(f, records[0])
				f.expect(someDay, test.want)
			})
		}
	}
}

func (f *fixture) deleteAll(prefix string) {
	f.must(f.store.Delete(f.t.Context(), archivetest.Keys(f.t, f.store, prefix)...))
}

func TestAWholeDayStaysCompleteAfterRetention(t *testing.T) {
	whole := func() (*fixture, []string) {
		f := newFixture(t, format.Version)
		records := f.expire(someDay, 12, "a", "b", "c")
		f.ingest(records...)
		f.merge()
		return f, records
	}
	f, records := whole()
	f.erase("a")
	f.expireAll()
	f.expect(someDay, "complete erased=1 expired=2")
	f.ingest(records...)
	f.expect(someDay, "complete archived=2 erased=1")

	f, records = whole()
	f.drop("a")
	f.expectAlarm(f.now, 0)
	f.expireAll()
	f.expect(someDay, "complete expired=2 dropped=1")

	f.ingest(records[1:]...)
	f.merge()
	f.expireAll()
	f.expect(someDay, "complete expired=2 dropped=1")
}

func TestALargeDayWhoseFilesCompactionHasComparedIsNotRead(t *testing.T) {
	f := newFixture(t, format.Version)
	f.largeDayBytes = 1
	rows := archivetest.NoisyRows(someDay, 0, 4)
	for _, row := range rows {
		row.Reason = []byte(format.ReasonTTL)
	}
	f.addMerged(rows[:2])
	f.addMerged(rows[2:])
	f.deleted(someDay, 4)
	a := f.open()
	a.Limits.FullBytes = 1 // too small to merge the two
	_, err := compact.Run(t.Context(), a, compact.Options{})
	f.must(err)
	if files := archivetest.Files(t, f.store); len(files) != 2 {
		t.Fatalf("the day has %d files", len(files))
	}
	f.expect(someDay, "complete archived=4")
	if reads := f.requested("Get data/", "ReadAt data/"); len(reads) > 0 {
		t.Errorf("it read %q", reads)
	}
}

func TestWhateverIsIngestedAgainALossIsNeverComplete(t *testing.T) {
	hours := []int{0, 11, 12, 23}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 21))
		f := newFixture(t, format.Version)
		f.largeDayBytes = random.Int64N(2)
		var keys, records []string
		for day := someDay; day < someDay+3; day++ {
			for _, hour := range hours {
				for range 1 + random.IntN(2) {
					key := "k" + strconv.Itoa(len(keys))
					keys = append(keys, key)
					records = append(records, f.expire(day, hour, key)...)
				}
			}
		}
		f.expire(someDay+1, 12, "lost")
		f.ingest(records...)
		some := func() []string {
			share := random.Float64()
			picked := slices.DeleteFunc(slices.Clone(records), func(string) bool { return random.Float64() > share })
			return append(picked, records[random.IntN(len(records))])
		}
		expired := false
		steps := []func(){
			func() { f.ingest(some()...) },
			func() { f.ingest(some()...) },
			func() { f.quarantine(some()...) },
			func() { f.drop(keys[len(keys)/2+random.IntN(3)-1]) },
			func() { f.erase(keys[len(keys)/2+random.IntN(3)-1]) },
			f.merge,
			func() {
				f.expireAll()
				expired = true
			},
			func() {
				f.merge()
				f.expireAll()
				expired = true
			},
		}
		var history []int
		for range 7 {
			history = append(history, random.IntN(len(steps)))
			f.now = f.now.Add(time.Minute)
			steps[history[len(history)-1]]()
			days, err := f.run(format.Days{From: new(someDay), To: new(someDay + 2)})
			f.must(err)
			exact := days[0].Verdict == Complete && days[1].Missing == 1 && days[2].Verdict == Complete
			if days[1].Verdict != Short && days[1].Verdict != Unknown || !expired && !exact {
				t.Fatalf("seed %d, after the steps %v: %+v", seed, history, days)
			}
		}
	}
}
