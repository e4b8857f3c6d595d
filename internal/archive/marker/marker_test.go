package marker_test

import (
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store/storetest"
)

const day format.Day = 20_000

var moment = day.Start().Add(12*time.Hour + 123456*time.Microsecond)

func byKey(keys ...query.Key) *query.Selector {
	s := new(query.Selector)
	s.Keys(keys)
	return s
}

func where(s *query.Selector, value string, path ...string) *query.Selector {
	s.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath(path...)}, value)
	return s
}

// If this changes, stored markers stop covering their rows. The values were
// computed with Python's hmac and hashlib.
func TestMarkerIsPinned(t *testing.T) {
	const wantKey = "erasures/c75a0ba7f8f7210e40291848ae30f778.json"
	const want = `{"format":1,"moment":"2024-10-04T12:00:00.123Z","by_expiry":true,` +
		`"from":"2024-10-04","salt":"salt","terms":[` +
		`{"of":"key","hashes":["5b5b048c71fd909061f9b6a50da084d1fe5ada85d1b34bf57b30f555e487b6f5",` +
		`"864889fa45783fb6b9a52cc992f446c628d083e66fe4b5282c215a27ea812252"]},` +
		`{"of":"attribute","path":"user.id",` +
		`"hashes":["5b0b7421fd084f560dd78d4603af23360a111ea91834e5ada1c0f41ae9473434",` +
		`"fdaf3835bb3b413944d8cf5ad3f860d3a840fe5fdb6ed313a6253c5731664040"]}]}`
	s := where(byKey(query.Key{PK: "sess-1"}, query.Key{PK: "sess-2", SK: new("a")}), "007", "user", "id")
	s.Days.From = new(day)
	stored := new(storetest.Memory)
	key := archivetest.PutMarker(t, stored, *s, moment).Key()
	if content, _, err := stored.Get(t.Context(), key); err != nil || key != wantKey || string(content) != want {
		t.Errorf("got %s, %v with\n%s\nwant %s with\n%s", key, err, content, wantKey, want)
	}
}

func TestWhatAMarkerCovers(t *testing.T) {
	end := item.TimeOf(moment)
	row := func(kind item.Type, pk, plain string, change func(*format.Row)) *format.Row {
		keys := format.Keys{Partition: format.Key{Name: "pk", Type: kind}, Sort: format.Key{Name: "sk", Type: item.S}}
		r := &format.Row{
			Layout:    &format.Layout{Keys: keys},
			PK:        []byte(pk),
			SK:        []byte("b"),
			Item:      []byte(plain),
			DeletedAt: end,
			ExpiresAt: item.NoTime,
		}
		if change != nil {
			change(r)
		}
		return r
	}
	a := func(change func(*format.Row)) *format.Row { return row(item.S, "a", "{}", change) }
	holding := func(plain string) *format.Row { return row(item.S, "a", plain, nil) }
	keyA, seven, user := byKey(query.Key{PK: "a"}), byKey(query.Key{PK: "007"}),
		where(new(query.Selector), "1.50", "user")
	oneDay := byKey(query.Key{PK: "a"})
	oneDay.Days = format.Days{From: new(day), To: new(day)}

	for name, c := range map[string]struct {
		selector *query.Selector
		row      *format.Row
		want     marker.Outcome
	}{
		"a Number by value":      {seven, row(item.N, "7", "{}", nil), marker.Erased},
		"a string by its bytes":  {seven, row(item.S, "007", "{}", nil), marker.Erased},
		"no string by value":     {seven, row(item.S, "7", "{}", nil), marker.Kept},
		"another case":           {keyA, row(item.S, "A", "{}", nil), marker.Kept},
		"its sort key":           {byKey(query.Key{PK: "a", SK: new("b")}), a(nil), marker.Erased},
		"another sort key":       {byKey(query.Key{PK: "a", SK: new("c")}), a(nil), marker.Kept},
		"both keys run together": {byKey(query.Key{PK: "ab"}), a(nil), marker.Kept},
		"an attribute by value":  {user, holding(`{"user":15e-1}`), marker.Erased},
		"another string":         {user, holding(`{"user":"1.5"}`), marker.Kept},
		"a member of a set": {user, row(item.S, "a", `{"user":[1,1.5]}`,
			func(r *format.Row) { r.ItemTypes = []byte(`{"user":"NS"}`) }), marker.Erased},
		"an absent attribute":   {user, a(nil), marker.Kept},
		"an excluded attribute": {user, a(func(r *format.Row) { r.Excluded = []string{"user"} }), marker.Untested},
		"no image":              {user, a(func(r *format.Row) { r.Item = nil }), marker.Untested},
		"both terms": {where(byKey(query.Key{PK: "a"}), "x", "user"), holding(`{"user":"x"}`),
			marker.Erased},
		"only the first term": {where(byKey(query.Key{PK: "a"}), "x", "user"), holding(`{"user":"y"}`), marker.Kept},
		"at the moment":       {oneDay, a(nil), marker.Erased},
		"after the moment":    {oneDay, a(func(r *format.Row) { r.DeletedAt++ }), marker.Later},
		"before its days": {oneDay, a(func(r *format.Row) { r.DeletedAt = item.TimeOf(day.Start()) - 1 }),
			marker.Kept},
		"undated": {keyA, a(func(r *format.Row) { r.DeletedAt = item.NoTime }), marker.Erased},
		"undated, expires later": {keyA, a(func(r *format.Row) { r.DeletedAt, r.ExpiresAt = item.NoTime, 2*end }),
			marker.Erased},
		"undated, not its days": {oneDay, a(func(r *format.Row) { r.DeletedAt = item.NoTime }), marker.Kept},
	} {
		// A later marker for the same field must not lend this one its moment.
		stored := new(storetest.Memory)
		own := archivetest.PutMarker(t, stored, *c.selector, moment)
		archivetest.PutMarker(t, stored, archivetest.ByKeys("z"), moment.Add(time.Hour))
		set, err := marker.Load(t.Context(), stored, nil)
		archivetest.Must(t, err)
		candidate := new(query.Candidate).Stored(c.row)
		finding, err := set.TestBy(own, c.selector)(t.Context(), candidate)
		archivetest.Must(t, err)
		covered, err := set.Pending(marker.Checked{}).Covers(t.Context(), candidate)
		if err != nil || finding.Outcome != c.want || covered != (c.want == marker.Erased) {
			t.Errorf("%s: got %d, want %d; by its hashes, covered is %t; %v", name, finding.Outcome, c.want, covered,
				err)
		}
	}
}

func TestAMarkerThatCannotBeTrustedStopsTheReader(t *testing.T) {
	for content, want := range map[string]string{
		`{"format":4}`:                           "version 4",
		`{"format":1}`:                           "does not know",
		`{"format":1,"terms":[{"of":"colour"}]}`: "does not know",
		`{"format":1,"terms":[{"of":"key","hashes":["00"]}]}`: "wrong length",
	} {
		for key, want := range map[string]string{format.HashOf([]byte(content)): want, "renamed": "its name"} {
			stored := new(storetest.Memory)
			err := stored.Create(t.Context(), format.ErasurePrefix+key+".json", strings.NewReader(content))
			if err == nil {
				_, err = marker.Load(t.Context(), stored, nil)
			}
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), key) ||
				// a newer one is sound, and must stay
				strings.Contains(err.Error(), "delete it") != (key == "renamed") {
				t.Errorf("%s: got %v, want its name and %q", content, err, want)
			}
		}
	}
}

func TestAMarkerThatAnOlderReleaseWouldMisreadHasAFormatThatItRefuses(t *testing.T) {
	var selector query.Selector
	selector.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath("a", "0"), OrPath: item.NewPath("a[0]")}, "x")
	stored := new(storetest.Memory)
	archivetest.PutMarker(t, stored, selector, moment)
	set, err := marker.Load(t.Context(), stored, nil)
	archivetest.Must(t, err)
	if got := set.Header(set.Keys()[0]).Format; got != 3 {
		t.Errorf("it has format %d", got)
	}
}
