package rule_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store/storetest"
)

const name = "data/file"

var (
	decided = time.Unix(1e9, 0)
	eraser  = new(marker.Marker)
)

// situation is one row, and all that is on record about it.
type situation struct {
	row       *format.Row
	text      settings.Text
	day       rule.Day
	source    rule.Source
	removedBy ledger.Cause
}

func erasures(finding marker.Finding, err error) marker.Test {
	return func(context.Context, *query.Candidate) (marker.Finding, error) { return finding, err }
}

func verdictOnAll(verdict ledger.Verdict) func(*format.Row) ledger.Verdict {
	return func(*format.Row) ledger.Verdict { return verdict }
}

// facts are the words in which the tests describe a situation. Without any, the row is in a current file
// that was stored at the moment of any decision, and nothing is on record.
var facts = map[string]func(*situation){
	// Of the row and its source.
	"no-item":      func(s *situation) { s.row.Item = nil },
	"deleted":      func(s *situation) { s.source.Deleted = true },
	"confirmed":    func(s *situation) { s.source.Confirmed = true },
	"stored-later": func(s *situation) { s.source.Stored = decided.Add(time.Second) },
	"marked": func(s *situation) {
		s.source.Erasures = erasures(marker.Finding{Outcome: marker.Erased, By: eraser}, nil)
	},
	"untested": func(s *situation) { s.source.Erasures = erasures(marker.Finding{Outcome: marker.Untested}, nil) },

	// Of today's settings.
	"skipped":        func(s *situation) { s.text.Skip = "id=a" },
	"only-others":    func(s *situation) { s.text.Only = "id=b" },
	"excluding":      func(s *situation) { s.text.ExcludeAttributes = "ship,tags" },
	"too-old":        func(s *situation) { s.text.RetentionDays = "30" },
	"filter-changed": func(s *situation) { s.day.FilterRevision++ },

	// Of the ledger.
	"listed":      func(s *situation) { s.day.Record.Files = []ledger.File{{Name: name}} },
	"merged":      func(s *situation) { s.day.Record.Files = []ledger.File{{Name: "data/other"}} },
	"retired":     func(s *situation) { s.day.Record.Retired = []string{name} },
	"lossless":    func(s *situation) { s.day.Record.Lossless = true },
	"record-lost": func(s *situation) { s.day.Record.Lost = true },
	"file-lost":   func(s *situation) { s.day.Record.Losses = []ledger.Loss{{Object: "data/other"}} },
	"day-expired": func(s *situation) { s.day.Record.Retention = &ledger.Retention{At: decided} },
	"file-expired": func(s *situation) {
		s.day.Record.Retention = &ledger.Retention{Files: []ledger.File{{Name: name}}}
	},
	"day-rewritten": func(s *situation) {
		s.day.Record.Rewrite = &ledger.Rewritten{At: decided, Excluded: []string{"ship.zip", "z"}}
	},
	"path-damaged":   func(s *situation) { s.day.Record.Rewrite.Excluded = []string{""} },
	"row-rewritten":  func(s *situation) { s.removedBy = ledger.Rewrite },
	"row-erased":     func(s *situation) { s.removedBy = ledger.ErasedRow("erasures/ab.json") },
	"row-superseded": func(s *situation) { s.removedBy = ledger.Superseded },
	"outranked":      func(s *situation) { s.day.Superseded = verdictOnAll(ledger.Outranked) },
	"outdated":       func(s *situation) { s.day.Superseded = verdictOnAll(ledger.Outdated) },
}

func given(t *testing.T, words string) *situation {
	s := &situation{
		row:    copyWithout(t, nil),
		day:    rule.Day{Day: 100, Today: 200, Record: &ledger.Day{}},
		source: rule.Source{Name: name, Stored: decided},
	}
	s.row.PK = []byte("a")
	s.row.Reason = []byte("ttl")
	s.row.DeletedAt = item.Time(s.day.Day.Start().UnixMilli())
	for word := range strings.FieldsSeq(words) {
		facts[word](s)
	}
	s.day.Settings = settingsOf(t, s.text)
	if s.removedBy != "" {
		s.day.Removed = removed(t, s.removedBy, s.row)
	}
	return s
}

func removed(t *testing.T, cause ledger.Cause, row *format.Row) *ledger.Removed {
	stored := new(storetest.Memory)
	created := ledger.Create(t.Context(), stored)
	l := ledger.Open(stored)
	var removals ledger.Removals
	removals.Note(cause, row)
	recorded := l.RecordRemovals(t.Context(), &removals)
	found, err := l.ReadRemoved(t.Context(), row.Day())
	if err := errors.Join(created, recorded, err); err != nil {
		t.Fatal(err)
	}
	return found
}

func (s *situation) rule() *rule.Rule { return s.day.For(s.source) }

func describe(v rule.Verdict) string {
	names := map[rule.Decision]string{
		rule.Erasure: "erasure", rule.Superseded: "superseded", rule.Retention: "retention", rule.Rewrite: "rewrite",
	}
	text := "stays"
	if v.Drop != rule.None {
		text = "goes by " + names[v.Drop]
	}
	for _, path := range v.Without {
		text += " -" + path.String()
	}
	if v.Undoable != rule.None {
		text += ", undoing " + names[v.Undoable]
	}
	if v.Count != "" {
		text += ", counted"
	}
	return text
}

func TestARowGoesOnlyByADecisionOnRecord(t *testing.T) {
	const rewritten = "day-rewritten row-rewritten "
	for _, c := range [][2]string{
		{"", "stays"},
		{"deleted", "stays"},
		{"skipped excluding too-old", "stays"},
		{"deleted skipped excluding", "stays"},

		{"marked", "goes by erasure, counted"},
		{"marked outranked confirmed skipped", "goes by erasure, counted"},
		{"untested", "stays"},
		{"row-erased", "stays"},
		{"row-erased deleted", "goes by erasure"},

		{"outranked", "goes by superseded, counted"},
		{"outdated", "stays"},
		{"row-superseded", "stays"},
		{"row-superseded deleted", "goes by superseded, counted"},
		{"row-superseded retired", "goes by superseded, counted"},
		{"row-superseded outdated", "goes by superseded, counted"},

		{"too-old day-expired", "stays"},
		{"deleted too-old", "goes by retention"},
		{"deleted too-old listed", "stays"},
		{"deleted day-expired", "stays, undoing retention"},
		{"deleted day-expired listed", "stays"},
		{"deleted day-expired stored-later", "stays"},
		{"deleted day-expired stored-later retired", "stays, undoing retention"},
		{"deleted file-expired stored-later", "stays, undoing retention"},
		{rewritten + "deleted too-old", "goes by retention"},

		{"confirmed", "stays"},
		{"confirmed skipped", "goes by rewrite, counted"},
		{"confirmed only-others", "goes by rewrite, counted"},
		{"confirmed only-others no-item", "stays"},
		{"confirmed excluding", "stays -ship -tags"},
		{"day-rewritten skipped", "stays"},
		{"day-rewritten excluding", "stays -ship.zip"},
		{"day-rewritten excluding path-damaged", "stays"},
		{"day-rewritten excluding listed", "stays"},
		{"day-rewritten excluding file-expired", "stays"},
		{"day-rewritten excluding stored-later", "stays"},
		{"day-rewritten excluding stored-later retired", "stays -ship.zip"},
		{rewritten, "stays"},
		{rewritten + "skipped stored-later", "goes by rewrite, counted"},
		{rewritten + "skipped filter-changed", "stays"},
		{rewritten + "skipped filter-changed deleted", "goes by rewrite, counted"},
		{rewritten + "skipped filter-changed deleted stored-later", "stays"},
		{rewritten + "deleted excluding", "stays -ship -tags, undoing rewrite"},
		{"row-rewritten skipped", "stays"},
		{"row-rewritten skipped deleted", "goes by rewrite, counted"},
		{"row-rewritten deleted", "stays, undoing rewrite"},
		{"row-rewritten deleted listed", "stays"},
	} {
		s := given(t, c[0])
		verdict, err := s.rule().Judge(t.Context(), new(query.Candidate).Stored(s.row))
		if got := describe(verdict); got != c[1] || err != nil {
			t.Errorf("%s: the row %s (%v), want that it %s", c[0], got, err, c[1])
		}
		if s.rule().KeepsAll() && c[1] != "stays" {
			t.Errorf("%s: nobody would ask, yet the row %s", c[0], c[1])
		}
	}
}

func TestARowThatCannotBeTestedForErasureGetsNoVerdict(t *testing.T) {
	s := given(t, "outranked")
	s.source.Erasures = erasures(marker.Finding{}, storetest.ErrStaged)
	verdict, err := s.rule().Judge(t.Context(), new(query.Candidate).Stored(s.row))
	if verdict.Drop != rule.None || !errors.Is(err, storetest.ErrStaged) {
		t.Errorf("the row %s, with the error %v", describe(verdict), err)
	}
}

func expectOnlyFor(t *testing.T, test func(*situation) bool, yes []string, no ...string) {
	t.Helper()
	for want, all := range map[bool][]string{true: yes, false: no} {
		for _, words := range all {
			if test(given(t, words)) != want {
				t.Errorf("%q does not give %t", words, want)
			}
		}
	}
}

func TestRowsNeedNoJudgingWhereNothingIsOnRecord(t *testing.T) {
	expectOnlyFor(t, func(s *situation) bool { return s.rule().KeepsAll() },
		[]string{"", "deleted", "skipped excluding too-old", "day-rewritten"}, "confirmed", "untested")
}

func TestOnlyARewriteExplainsMissingAttributes(t *testing.T) {
	expectOnlyFor(t, func(s *situation) bool { return s.rule().UndoableAttributes() == rule.Rewrite },
		[]string{"day-rewritten", "merged"},
		"", "listed", "merged lossless", "merged day-rewritten stored-later", "listed day-rewritten")
}

func TestAFileIsAbsorbedOnlyIfRetiredWithoutLossFromAWholeDay(t *testing.T) {
	expectOnlyFor(t, func(s *situation) bool { return rule.Absorbed(s.day.Record, name) },
		[]string{"retired lossless"},
		"retired", "lossless", "retired lossless record-lost", "retired lossless file-lost",
		"retired lossless day-expired")
}

func TestOnlyErasureAndBetterEvidenceAreFinal(t *testing.T) {
	for decision, want := range map[rule.Decision]bool{
		rule.None: false, rule.Erasure: true, rule.Superseded: true, rule.Retention: false, rule.Rewrite: false,
	} {
		if decision.Final() != want {
			t.Errorf("decision %d is final: %t", decision, !want)
		}
	}
}

func TestADayExpiresOnceItHasEndedForTheLongestRetention(t *testing.T) {
	for _, c := range []struct {
		day       format.Day
		retention []int
		want      bool
	}{
		{169, []int{30}, true},
		{170, []int{30}, false},
		{169, []int{30, 31}, false},
		{168, []int{31, 30}, true},
		{1, []int{30, 0}, false},
		{format.Undated, []int{30}, false},
	} {
		if rule.Expires(c.day, 200, c.retention...) != c.want {
			t.Errorf("%+v does not hold on day 200", c)
		}
	}
}
