package stepfn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify"
)

const seeds = 3

func dataKeys(t *testing.T, in store.Store) []string {
	current := archivetest.Keys(t, in, format.DataPrefix)
	return append(current, archivetest.Keys(t, in.Noncurrent(), format.DataPrefix)...)
}

func TestJobCompactsLikeALocalRun(t *testing.T) {
	moment := userErasure().Moment
	lossy := settings.Text{ExcludeAttributes: "user"}
	for name, c := range map[string]struct {
		options compact.Options
		text    settings.Text
		marker  bool
		preview bool
	}{
		"compact":           {},
		"with a marker":     {marker: true},
		"dry run":           {options: compact.Options{DryRun: true}, marker: true, preview: true},
		"one day":           {options: compact.Options{Days: format.OneDay(firstDay + 1)}},
		"rewrite":           {options: compact.Options{Rewrite: true}, text: settings.Text{Columns: "user:string"}},
		"rewrite with loss": {options: compact.Options{Rewrite: true}, text: lossy, preview: true},
		"confirmed rewrite": {options: compact.Options{Rewrite: true, AllowLoss: true}, text: lossy},
		"confirmed dry run": {
			options: compact.Options{Rewrite: true, AllowLoss: true, DryRun: true}, text: lossy, preview: true,
		},
	} {
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				stored := randomArchive(t, seed)
				archivetest.StoreSettings(t, stored, c.text)
				if c.marker {
					archivetest.PutMarker(t, stored, archivetest.ByKeys(private+"-1", private+"-5"), moment)
				}
				local := stored.Clone()
				before := dataKeys(t, stored)
				want := compactHere(t, local, c.options)
				p := &player{t: t, stored: stored, repeat: seed == 1}
				expectSame(t, "the outcome", p.compact(c.options), Outcome{Compact: &want})
				expectSame(t, "the rows", storedRows(t, openSmall(t, stored)), storedRows(t, openSmall(t, local)))
				if want.Preview != c.preview || len(want.Steps) == 0 {
					t.Errorf("the case does not show what it should: %+v", want)
				}
				if c.preview {
					expectSame(t, "the files after a preview", dataKeys(t, stored), before)
				}
			})
		}
	}
}

func TestJobErasesLikeALocalRun(t *testing.T) {
	for name, choose := range map[string]func(*query.Selector){
		"key":       func(s *query.Selector) { *s = archivetest.ByKeys(private+"-4", private+"-8", private+"-later") },
		"attribute": func(s *query.Selector) { *s = userErasure().Selector },
		"prefix":    func(s *query.Selector) { s.Prefixes(query.OfKeyPrefix, private+"-1") },
		"anywhere":  func(s *query.Selector) { s.Anywhere([]string{forgotten}, false) },
	} {
		leavesTombstones := name == "attribute" || name == "anywhere"
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				stored := randomArchive(t, seed)
				local := stored.Clone()
				before := dataKeys(t, stored)
				for _, preview := range []bool{true, false} {
					expectSame(t, "the files before the erasure", dataKeys(t, stored), before)
					request := erase.Request{Moment: (firstDay + 9).Start(), Preview: preview}
					choose(&request.Selector)
					want, err := erase.Run(t.Context(), openSmall(t, local), request)
					archivetest.Must(t, err)
					got, err := (&player{t: t, stored: stored, repeat: seed == 1}).erase(request)
					archivetest.Must(t, err)
					want.MentionsUncounted = name == "anywhere"
					// A unit that sees another's tombstone in time saves the second pass a replacement and its version.
					if leavesTombstones && !preview {
						want.Versions += got.Files - want.Files
						want.Files = got.Files
					}
					expectSame(t, "the receipt", got, want)
					expectSameData(t, stored, local)
					if want.Rows == 0 || want.Versions == 0 && !preview {
						t.Errorf("the case erases too little: %+v", want)
					}
				}
				if leavesTombstones {
					expectForgotten(t, stored)
				}
			})
		}
	}
}

func TestJobErasesCopiesThatOnlyATombstoneIdentifies(t *testing.T) {
	stored := emptyArchive(t)
	deliver(t, stored, expiry(firstDay, "a", ofThem), expiry(firstDay, "b", ofOthers))
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: "user"},
		expiry(firstDay, "a", ofThem), expiry(firstDay, "c", ofOthers)))
	got, err := (&player{t: t, stored: stored}).erase(userErasure())
	if err != nil || got.Rows != 2 || got.Untested == 0 {
		t.Errorf("got %+v and %v, want both copies erased, and another's row untested", got, err)
	}
	archivetest.ExpectStored(t, stored, private+"-b", private+"-c")
}

func TestJobErasesTheImportedRowOfALifeOnAnotherDay(t *testing.T) {
	stored := emptyArchive(t)
	expired := (firstDay - 100).Start()
	archivetest.StoreRows(t, stored, archivetest.ImportedRows(expired, 0, 2))
	deleted := archivetest.NumberedRows(firstDay, 0, 1)
	deleted[0].ExpiresAt = item.TimeOf(expired)
	deleted[0].Item = fmt.Appendf(nil, `{"user":%q}`, forgotten)
	archivetest.StoreRows(t, stored, deleted)
	request := userErasure()
	request.Selector.Days = format.OneDay(firstDay)
	got, err := (&player{t: t, stored: stored}).erase(request)
	if err != nil || got.Rows != 2 {
		t.Errorf("got %+v and %v, want the deletion and the imported row erased", got, err)
	}
	archivetest.ExpectStored(t, stored, "k0001")
}

func TestJobVerifiesLikeALocalRun(t *testing.T) {
	stored := randomArchive(t, 0)
	archivetest.StoreSettings(t, stored, settings.Text{Columns: "user:string"})
	compactHere(t, stored, compact.Options{Days: format.OneDay(firstDay)})
	for _, file := range archivetest.Files(t, stored) {
		if file.Day == firstDay {
			archivetest.Must(t, stored.Delete(t.Context(), file.Key()))
		}
	}
	archivetest.StoreContent(t, stored, firstDay+1, 0, []byte(private+" is no Parquet"))
	misplaced := archivetest.Encode(t, archivetest.Layout, archivetest.NumberedRows(firstDay, 0, 2))
	archivetest.StoreContent(t, stored, firstDay+2, 0, misplaced)
	newer := strings.Replace(string(misplaced), "ttlarchive.format\x18\x011", "ttlarchive.format\x18\x019", 1)
	archivetest.StoreContent(t, stored, firstDay, 0, []byte(newer))
	undecodable := archivetest.NumberedRows(firstDay+3, 0, 1)
	undecodable[0].PK = []byte(private)
	undecodable[0].Item = []byte(`{"` + private + `":` + private + `}`)
	archivetest.StoreRows(t, stored, undecodable)

	for _, options := range []verify.Options{{}, {Quick: true}, {Days: format.OneDay(firstDay + 1)}} {
		want, err := verify.Run(t.Context(), openSmall(t, stored.Clone()), options)
		archivetest.Must(t, err)
		got := (&player{t: t, stored: stored}).run(Task{Verify: &options})
		if !maps.EqualFunc(got.Verify.Lacking, want.Lacking, slices.Equal) {
			t.Errorf("the lacking columns are %v, want %v", got.Verify.Lacking, want.Lacking)
		}
		shown := strings.Contains(asJSON(t, want), "version 9") && len(want.Problems) >= 5 && len(want.Lacking) > 0
		if options.Days.From == nil && !options.Quick && !shown {
			t.Errorf("the case lacks a kind of problem: %s", asJSON(t, want))
		}
		got.Verify.Lacking, want.Lacking = nil, nil // JSON gives a map in any order
		expectSame(t, "the outcome", got, Outcome{Verify: want})
	}
}
