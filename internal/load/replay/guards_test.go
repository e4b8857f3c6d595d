package replay_test

import (
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const quarantineDay format.Day = 20_000

// halfMendable has one quarantine object, of whose two records only "mended" can now become a row.
func halfMendable(t *testing.T) store.Store {
	stored := new(storetest.Memory)
	misnamed := settings.Text{PartitionKey: "wrong", ExcludeAttributes: "user"}
	mended := archivetest.Expiry(quarantineDay, "mended", `"user":{"S":"x"}`)
	flawed := archivetest.Expiry(quarantineDay, "flawed", `"n":{"N":"x"}`)
	must(t, archivetest.Deliver(t, stored, misnamed, mended, flawed))
	archivetest.StoreSettings(t, stored, settings.Text{})
	archivetest.ExpectShown(t, stored, nil)
	return stored
}

func TestAQuarantineObjectStaysUntilEachRecordIsElsewhere(t *testing.T) {
	var byUser query.Selector
	byUser.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath("user")}, "somebody")
	for prefix, failed := range map[string]storetest.Op{
		format.DataPrefix:       storetest.Create,
		format.QuarantinePrefix: storetest.Create,
		format.TombstonePrefix:  storetest.ReadAt,
	} {
		stored := halfMendable(t)
		m := archivetest.PutMarker(t, stored, byUser, (quarantineDay + 1).Start())
		var tombstones marker.Tombstones
		tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, archivetest.NumberedRows(quarantineDay, 0, 1)[0])
		must(t, tombstones.Put(t.Context(), stored))
		object := archivetest.Keys(t, stored, format.QuarantinePrefix)[0]
		flaky := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
			if op == failed && strings.HasPrefix(key, prefix) {
				return storetest.ErrStaged
			}
			return nil
		}}
		r := newReplayer(t, flaky, nil)
		err := r.Quarantine(t.Context())
		if err == nil && len(r.Report().Stuck) == 0 {
			t.Errorf("%s: no failure was reported", prefix)
		}
		if !slices.Contains(archivetest.Keys(t, stored, format.QuarantinePrefix), object) {
			t.Errorf("%s: the object is gone", prefix)
		}
	}
}

func TestARecordThatStillFailsStaysInQuarantine(t *testing.T) {
	stored := halfMendable(t)
	for range 2 {
		r := newReplayer(t, stored, nil)
		must(t, r.Quarantine(t.Context()))
		archivetest.ExpectShown(t, stored, []string{"mended"})
		left := archivetest.Keys(t, stored, format.QuarantinePrefix)
		if len(left) != 1 || r.Report().StillQuarantined != 1 {
			t.Fatalf("got %v, and left %q", r.Report(), left)
		}
	}
}

func TestAnUnparsedQuarantineObjectStays(t *testing.T) {
	stored := new(storetest.Memory)
	key := format.QuarantineKey(quarantineDay, []byte("junk"))
	must(t, stored.Create(t.Context(), key, strings.NewReader("junk")))
	must(t, newReplayer(t, stored, nil).Quarantine(t.Context()))
	if left := archivetest.Keys(t, stored, format.QuarantinePrefix); len(left) != 1 {
		t.Errorf("left %q", left)
	}
}

func TestAFailureObjectStaysUntilItsRowsAreStored(t *testing.T) {
	record := archivetest.Expiry(quarantineDay, "a")
	failures := holding(t, []byte(`{"DDBStreamBatchInfo":{"batchSize":1},"payload":{"Records":[`+record+`]}}`))
	full := storetest.Hooked{Store: new(storetest.Memory), Before: func(op storetest.Op, _ string) error {
		if op == storetest.Create {
			return storetest.ErrStaged
		}
		return nil
	}}
	err := newReplayer(t, full, nil).Failures(t.Context(), failures)
	if left := archivetest.Keys(t, failures, ""); err == nil || len(left) != 1 {
		t.Errorf("got %v, and left %q", err, left)
	}
}
