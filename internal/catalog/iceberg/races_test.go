package iceberg_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store/storetest"
)

const metadataPrefix = format.IcebergPrefix + "metadata/"

// The erasure leaves the table's files as they were, so only the revision can stop the slow publisher.
func TestASlowPublisherCannotNameADeletedFile(t *testing.T) {
	s, _ := published(t)
	keys := archivetest.Feed(t, s.stored, someDay+1, 0, 1)
	if _, err := s.failingAt(storetest.Swap, icebergtest.HeadKey).tryCompact(); !errors.Is(err, storetest.ErrStaged) {
		t.Fatalf("got %v, want the staged failure", err)
	}
	s.pausedAt(storetest.Swap, icebergtest.HeadKey, func() { s.erase(keys...) }).sync()
	s.expect(5)
}

func TestTidySparesASnapshotThatIsBeingWrittenOrRead(t *testing.T) {
	s, _ := published(t)
	before := s.entry.Get()
	archivetest.Feed(t, s.stored, someDay+1, 0, 1)
	s.pausedAt(storetest.Swap, icebergtest.HeadKey, func() {
		_, err := s.open().SyncTable(t.Context(), archive.SyncOptions{})
		s.must(err)
	}).compact()
	s.expect(6)
	s.sync()
	_, err := icebergtest.Read(t.Context(), s.stored, before)
	s.must(err)
}

func TestAMergeBesideAnUnfinishedRemovalDropsTheEntry(t *testing.T) {
	s, keys := published(t)
	s.pausedAt(storetest.Get, icebergtest.CatalogKey, func() {
		s.set(off)
		if _, err := s.failingAt(storetest.Get, icebergtest.CatalogKey).tryCompact(); err == nil {
			t.Error("the removal has finished")
		}
	}).erase(keys[0])
	s.expectNoTable()
}

func TestARemovalBesideTheFirstRegistrationLeavesNoEntry(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	requests := 0
	s.with(func(_ storetest.Op, key string) error {
		if key != icebergtest.CatalogKey {
			return nil
		}
		requests++
		if requests == 2 { // it is about to create the entry
			s.set(off)
			s.sync()
		}
		return nil
	}).sync()
	s.expectNoTable()
}

func TestASlowRemovalSparesTheNextTable(t *testing.T) {
	s, _ := published(t)
	s.set(off)
	s.pausedAt(storetest.List, metadataPrefix, func() {
		s.set(on)
		s.compact()
	}).sync()
	s.expect(5)
}

func TestAProcessThatSawTheSettingOffKeepsTheTable(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), off)
	keys := archivetest.Feed(t, s.stored, someDay, 0, 3)
	s.compact()
	s.pausedAt(storetest.Create, format.DataPrefix, func() {
		s.set(on)
		s.sync()
	}).erase(keys[0])
	s.expect(2)

	s.set(off)
	s.pausedAt(storetest.Get, icebergtest.HeadKey, func() { s.set(on) }).sync()
	s.expect(2)
}

// Workers share no lock, so each must win the swap of the head once.
func TestManyWorkersAllPublish(t *testing.T) {
	const workers = 20
	archivetest.Simulate(t, func(t *testing.T) {
		s := siteIn(t, new(storetest.Memory), on)
		s.sync()
		for week := range format.Day(workers) {
			archivetest.Feed(t, s.stored, someDay-7*week, 0, 1)
		}
		distant := storetest.NewDistant(s.stored, func(storetest.Op, string) time.Duration {
			return 25*time.Millisecond + rand.N(20*time.Millisecond)
		})
		var all sync.WaitGroup
		for _, file := range archivetest.Files(t, s.stored) {
			all.Go(func() {
				a := archivetest.Open(t, distant, icebergtest.Catalog{Entry: s.entry, Via: distant}.Option())
				erasures, err := a.Erasures(t.Context())
				if err == nil {
					request := archive.Replacement{Day: file.Day, Inputs: []archive.File{file}, Erasures: erasures}
					_, err = a.Replace(t.Context(), request)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		s.expect(workers)
	})
}
