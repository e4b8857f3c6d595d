package format_test

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

// Archives hold these ids: if they change, old rows and their repeats count twice.
func TestEventIDIsPinned(t *testing.T) {
	keys := itemtest.Decode(t, `{"id":{"S":"é"}}`).Root()
	for _, image := range []string{
		`{"n":{"N":"150"},"s":{"NS":["1","0.5"]},"l":{"L":[{"B":"AQ=="},{"NULL":true},{"BOOL":true}]}}`,
		`{"l":{"L":[{"B":"AQ=="},{"NULL":true},{"BOOL":true}]},"\u0073":{"NS":[".50","1.0"]},"n":{"N":"1.5E2"}}`,
	} {
		got := format.AppendEventID(nil, keys, itemtest.Decode(t, image).Root(), 1700000000000, []byte("42"))
		if string(got) != "716e97927fec31e00ea838db3ebaecf9" {
			t.Errorf("%s: got %s", image, got)
		}
	}
	if got := format.AppendEventID(nil, nil, nil, item.NoTime, nil); string(got) != "d7b6010a8908e92bd1519549382d3150" {
		t.Errorf("of nothing: got %s", got)
	}
}

func TestIdentityOrderAndWinningCopy(t *testing.T) {
	type text = []byte
	key := text("USER#0123456789")
	want := []*format.Row{
		{},
		{PK: text("")},
		{PK: key, DeletedAt: item.NoTime},
		{PK: key, DeletedAt: -1},
		{PK: key},
		{PK: key, SequenceNumber: text("9")},
		{PK: key, SequenceNumber: text("10")},
		{PK: key, SequenceNumber: text("10"), EventID: text("a")},
		{PK: key, SK: text(""), DeletedAt: -1},
		{PK: text("x"), Excluded: []string{"a"}},
		{PK: text("é"), SourceTable: text("T")},
	}
	losers := []*format.Row{{PK: text("x"), SourceTable: text("T")}, {PK: text("é")}}
	r := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		rows := slices.Concat(want, losers)
		r.Shuffle(len(rows), reflect.Swapper(rows))
		if !slices.Equal(format.SortUnique(rows), want) {
			t.Fatal("the rows are out of order, or the wrong copy won")
		}
	}
}

func TestCopiesThatDifferNeverTie(t *testing.T) {
	type text = []byte
	copies := []*format.Row{
		{Reason: text("ttl"), ExpiresAt: 2},
		{Reason: text("ttl"), Item: text(`{"a":2}`)},
		{Reason: text("ttl"), Item: text(`{"a":1}`), ItemTypes: text(`{}`)},
		{Reason: text("ttl"), Item: text(`{"a":1}`), SourceRegion: text("eu-west-1")},
		{Reason: text("ttl"), Item: text(`{"a":1}`)},
		{Reason: text("ttl")},
		{Reason: text("ttl_inferred"), Item: text(`{"a":3}`)},
	}
	for i, winner := range copies {
		for _, loser := range copies[i+1:] {
			if format.CompareCopies(winner, loser) >= 0 || format.CompareCopies(loser, winner) <= 0 {
				t.Errorf("%+v does not win over %+v", winner, loser)
			}
		}
	}
}

func TestManyRowsSortAsCompareOrdersThem(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for _, count := range []int{0, 1, 255, 256, 257, 5000} {
		rows := make([]*format.Row, count)
		for i := range rows {
			key := binary.BigEndian.AppendUint64([]byte("USER#"), r.Uint64()&r.Uint64())
			rows[i] = &format.Row{PK: key[:5+r.IntN(9)], DeletedAt: item.Time(r.IntN(2))}
		}
		same := func(a, b *format.Row) bool { return format.Compare(a, b) == 0 }
		want := slices.CompactFunc(slices.SortedFunc(slices.Values(rows), format.Compare), same)
		if !slices.EqualFunc(format.SortUnique(rows), want, same) {
			t.Errorf("%d rows are out of order, or not unique", count)
		}
	}
}

func TestNames(t *testing.T) {
	const hash = "e3b0c44298fc1c149afbf4c8996fb924"
	name := format.DataName{Day: format.DayOf(-1), Generation: 7, Hash: format.HashOf(nil)}
	got, ok := format.ParseDataKey(name.Key())
	if name.Key() != "data/dt=1969-12-31/g000007-"+hash+".parquet" || !ok || got != name {
		t.Errorf("%s reads back as %v", name.Key(), got)
	}
	if _, ok := format.ParseDataKey("data/dt=2026-02-30/g000000-" + hash + ".parquet"); ok {
		t.Error("February 30 was accepted")
	}
	key := format.QuarantineKey(1, nil)
	if day, ok := format.ParseQuarantineKey(key); key != "quarantine/dt=1970-01-02/"+hash+".json" || !ok || day != 1 {
		t.Errorf("%s reads back as %v", key, day)
	}
}

func TestQuarantineRoundTrip(t *testing.T) {
	want := []format.Quarantined{
		{
			Cause:    `a "cause"`,
			EventID:  []byte("id"),
			Excluded: []string{`a\.b`, "c"},
			Kinesis:  true,
			Record:   []byte("{\"a\":\"\xff\",\n\"a\":1}"),
		},
		{Cause: "bare", Record: []byte("12")},
	}
	content := format.EncodeQuarantine(want)
	if got, err := format.DecodeQuarantine(content); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for cut := range len(content) - 1 {
		if _, err := format.DecodeQuarantine(content[:cut]); err == nil {
			t.Fatalf("a cut at %d went unnoticed", cut)
		}
	}
	_, err := format.DecodeQuarantine([]byte(`{"format":3,"quarantined":{}}`))
	if _, newer := errors.AsType[*format.NewerError](err); !newer {
		t.Errorf("a newer version: got %v", err)
	}
}
