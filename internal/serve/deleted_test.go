package serve_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/maintain"
	selection "ttlarchive/internal/query"
	"ttlarchive/internal/serve"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// expiredAt is the expiry of an order some time after day has begun.
func expiredAt(after time.Duration, sk int, note string) string {
	const member = `"ApproximateCreationDateTime":`
	old, now := day.Start().Unix()+1, day.Start().Add(after).Unix()
	return strings.Replace(expired(sk, note), fmt.Sprint(member, old), fmt.Sprint(member, now), 1)
}

func expectNotes(t *testing.T, stored store.Store, want string) {
	t.Helper()
	if got, text := ask(t, handlerOf(t, stored, serve.Options{}), "Query", query("")); notes(got.Items) != want {
		t.Errorf("got %s, want %q", text, want)
	}
}

func expectNoAnswer(t *testing.T, stored store.Store, request, want string) {
	t.Helper()
	reply, failure := handlerOf(t, stored, serve.Options{}).Handle(t.Context(), "GetItem", []byte(request))
	if failure == nil || !strings.Contains(failure.Message, want) {
		t.Errorf("got %s and %v, want a failure with %q", reply, failure, want)
	}
}

func byNote(note string) (s selection.Selector) {
	s.Where(selection.Field{Of: selection.OfAttribute, Path: item.NewPath("note")}, note)
	return s
}

func eraseRows(t *testing.T, stored store.Store, s selection.Selector) {
	t.Helper()
	_, err := erase.Run(t.Context(), archivetest.Open(t, stored), erase.Request{Selector: s, Moment: time.Now()})
	archivetest.Must(t, err)
}

func TestErasedDeleteStillHidesTheOlderItem(t *testing.T) {
	byDay := archivetest.ByKeys("ann")
	byDay.Days = format.OneDay(day + 1)
	for name, selector := range map[string]selection.Selector{"by day": byDay, "by attribute": byNote("deleted")} {
		t.Run(name, func(t *testing.T) {
			records := []string{
				expired(1, "old"), deleted(1), expired(2, "kept"), deleted(3), expiredAt(48*time.Hour, 3, "new"),
			}
			unswept := filled(t, orders, records...)
			archivetest.PutMarker(t, unswept, selector, time.Now())
			expectNotes(t, unswept, "2kept 3new")

			swept := filled(t, orders, records...)
			eraseRows(t, swept, selector)
			expectNotes(t, swept, "2kept 3new")
		})
	}
}

func TestItemOfTheSameDayAsAnErasedDeleteIsInDoubt(t *testing.T) {
	stored := filled(t, orders, deleted(1), expiredAt(25*time.Hour, 1, "new"))
	eraseRows(t, stored, byNote("deleted"))
	expectNoAnswer(t, stored, get(1), "may have deleted")
}

func retained(t *testing.T, records ...string) store.Store {
	text := orders
	text.RetentionDays = "30"
	return filled(t, text, records...)
}

func retain(t *testing.T, stored store.Store) {
	t.Helper()
	_, err := maintain.Retain(t.Context(), archivetest.Open(t, stored), 30, format.Today(time.Now()))
	archivetest.Must(t, err)
	_, err = maintain.Thin(t.Context(), archivetest.Open(t, stored), settings.Retention{Days: 30}, format.Days{})
	archivetest.Must(t, err)
}

func TestHeldItemDoesNotComeBackWhenRetentionDropsItsDelete(t *testing.T) {
	stored := retained(t, expired(1, "held"), deleted(1), expiredAt(time.Since(day.Start()), 2, "new"))
	_, err := archivetest.Open(t, stored).PlaceHold(t.Context(), new(byNote("held")), "")
	archivetest.Must(t, err)
	retain(t, stored)
	archivetest.ExpectShown(t, stored, []string{"ann", "ann"})
	expectNoAnswer(t, stored, get(1), "may have deleted")
}

func TestHeldItemIsServedPastItsRetention(t *testing.T) {
	onlyExpiries := orders
	onlyExpiries.Deletes = string(settings.DeletesTTL)
	for name, c := range map[string]struct {
		text settings.Text
		hold selection.Selector
		want string
	}{
		"its key's deletes are held too": {orders, archivetest.ByKeys("ann"), "1held 3other"},
		"the archive has no deletes":     {onlyExpiries, byNote("held"), "1held 2held"},
	} {
		t.Run(name, func(t *testing.T) {
			c.text.RetentionDays = "30"
			ofBob := strings.ReplaceAll(expired(1, "dropped"), "ann", "bob")
			stored := filled(t, c.text, expired(1, "held"), expired(2, "held"), deleted(2), expired(3, "other"), ofBob)
			_, err := archivetest.Open(t, stored).PlaceHold(t.Context(), &c.hold, "")
			archivetest.Must(t, err)
			retain(t, stored)
			expectNotes(t, stored, c.want)
		})
	}
}

func TestUndatedItemIsInDoubtOnceRetentionHasDroppedDeletes(t *testing.T) {
	stored := retained(t, deleted(1), expired(2, "overdue"))
	keys := format.Keys{Partition: format.Key{Name: "pk", Type: item.S}, Sort: format.Key{Name: "sk", Type: item.N}}
	undated := &format.Row{
		Layout: &format.Layout{Keys: keys}, PK: []byte("ann"), SK: []byte("1"), Item: []byte(`{"pk":"ann","sk":1}`),
		Reason: []byte(format.ReasonImported), DeletedAt: item.NoTime, ExpiresAt: item.NoTime,
	}
	content := archivetest.Encode(t, undated.Layout, []*format.Row{undated})
	archivetest.StoreContent(t, stored, format.Undated, 0, content)
	expectNotes(t, stored, "2overdue")
	retain(t, stored)
	expectNoAnswer(t, stored, get(1), "may have deleted")
}

func quarantine(t *testing.T, stored store.Store, cause, members string) (key string) {
	t.Helper()
	entries := []format.Quarantined{{Cause: cause, Record: []byte(archivetest.Removal(day+1, members))}}
	archivetest.Must(t, sink.PutQuarantine(t.Context(), stored, day+1, entries))
	return format.QuarantineKey(day+1, format.EncodeQuarantine(entries))
}

func TestQuarantinedRecordWithoutItsKeyFailsTheRequest(t *testing.T) {
	for _, members := range []string{`"Keys":7`, `"Keys":{"pk":{"S":"ann"}}`} {
		stored := filled(t, orders, expired(1, "old"))
		object := quarantine(t, stored, "a test", members)
		expectNoAnswer(t, stored, get(1), object)
		archivetest.Must(t, archivetest.Deliver(t, stored, orders, expiredAt(24*time.Hour, 1, "repaired")))
		archivetest.Must(t, stored.Delete(t.Context(), object))
		expectNotes(t, stored, "1repaired")
	}
}

func TestQuarantineObjectThatIsReplacedWhileItIsReadStillCounts(t *testing.T) {
	stored := filled(t, orders, expired(1, "old"))
	object := quarantine(t, stored, "a test", `"Keys":`+key(1))
	busy := storetest.Hooked{Store: stored, Before: func(_ storetest.Op, read string) error {
		if read != object {
			return nil
		}
		quarantine(t, stored, "stored again", `"Keys":`+key(1))
		return stored.Delete(t.Context(), object)
	}}
	expectNoAnswer(t, busy, get(1), "quarantine")
}

func TestArchiveThatCameAfterTheStartIsMissedToo(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := new(storetest.Memory)
		h := handlerOf(t, stored, serve.Options{})
		archivetest.StoreSettings(t, stored, settings.Text{PartitionKey: "pk", SortKey: "sk"})
		archivetest.Must(t, archivetest.Deliver(t, stored, orders, expired(1, "old")))
		ask(t, h, "GetItem", get(1))
		archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, "")...))
		time.Sleep(5 * time.Second)
		if reply, failure := h.Handle(t.Context(), "GetItem", []byte(get(1))); failure == nil {
			t.Errorf("got %s, want a failure", reply)
		}
	})
}

func TestLongRunOfDeletedItemsComesInPages(t *testing.T) {
	records := []string{expired(0, "first"), expired(31, "last")}
	for sk := 1; sk <= 30; sk++ {
		records = append(records, strings.Replace(deleted(sk), "deleted", strings.Repeat("x", 300_000), 1))
	}
	h := handlerOf(t, filled(t, orders, records...), serve.Options{})
	first, _ := ask(t, h, "Query", query(""))
	if notes(first.Items) != "0first" || first.LastEvaluatedKey == nil {
		t.Fatalf("the first page has %q, and ends at %s", notes(first.Items), first.LastEvaluatedKey)
	}
	second, text := ask(t, h, "Query", query(`,"ExclusiveStartKey":`+string(first.LastEvaluatedKey)))
	if notes(second.Items) != "31last" || second.LastEvaluatedKey != nil {
		t.Errorf("the second page is %s", text)
	}
}
