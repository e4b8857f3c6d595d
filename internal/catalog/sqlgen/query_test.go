package sqlgen

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/partiql"
)

// The end-to-end tests run statements on both engines. These check what needs no engine.

var (
	layout = format.Layout{Keys: format.Keys{
		Partition: format.Key{Name: "PK", Type: item.S}, Sort: format.Key{Name: "SK", Type: item.N},
	}}
	athena = Target{Names: catalog.Names{Database: "lake", Prefix: "orders_"}, Layout: layout}
	duckDB = Target{Dialect: catalog.DialectDuckDB, Names: athena.Names, Layout: layout}
)

type narrowing func(*query.Selector)

func statement(target Target, narrow narrowing) (string, error) {
	q := Query{Selector: new(query.Selector)}
	narrow(q.Selector)
	return q.SQL(target)
}

func keys(keys ...query.Key) narrowing { return func(s *query.Selector) { s.Keys(keys) } }

func prefix(text string) narrowing {
	return func(s *query.Selector) { s.Prefixes(query.OfKeyPrefix, text) }
}

func where(path item.Path, value string) narrowing {
	return func(s *query.Selector) { s.Where(query.Attribute(path), value) }
}

func filter(t *testing.T, text string) narrowing {
	condition, err := partiql.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return func(s *query.Selector) { s.Filter(condition) }
}

// An engine skips files only by a plain test of dt or pk.
func TestKeysAndDaysAreTestedWithoutAFunction(t *testing.T) {
	day, err := format.ParseDay("2026-11-02")
	if err != nil {
		t.Fatal(err)
	}
	for want, narrow := range map[string]narrowing{
		"dt >= '2026-11-02'":                       func(s *query.Selector) { s.Days.From = &day },
		"pk IN ('007', 'a')":                       keys(query.Key{PK: "a"}, query.Key{PK: "007"}, query.Key{PK: "a"}),
		"pk IN ('a') AND (pk, sk) IN (('a', '7'))": keys(query.Key{PK: "a", SK: new("007")}),
		"false":                              keys(),
		"pk = 'a'":                           where(item.NewPath("PK"), "a"),
		"(pk >= 'USER#' AND pk < 'USER$')":   prefix("USER#"),
		`(pk >= U&'a\+10FFFF' AND pk < 'b')`: prefix("a\U0010FFFF"),
		`(pk >= U&'\+00D7FF' AND pk < U&'\+00E000')`: prefix("\uD7FF"),
		"pk >= ''": prefix(""),
	} {
		sql, err := statement(athena, narrow)
		want = `FROM "lake".orders_deletions WHERE ` + want + " ORDER BY"
		if err != nil || !strings.Contains(strings.Join(strings.Fields(sql), " "), want) {
			t.Errorf("got %s (%v), want %s in it", sql, err, want)
		}
	}
}

var stringLiteral = regexp.MustCompile(`'([^']|'')*'`)

func TestUsersTextStaysInsideLiterals(t *testing.T) {
	for _, text := range []string{`it's marked`, `\' marked --`, `"marked"; '`, "\x1b[2J'\nmarked"} {
		quoted := catalog.Literal(text)
		for _, narrow := range []narrowing{
			keys(query.Key{PK: text, SK: &text}),
			prefix(text),
			where(item.NewPath(text, "0", text), text),
			where(item.NewPath(text), "null"),
			filter(t, "NOT contains(a["+quoted+"][*], "+quoted+")"),
			filter(t, "a BETWEEN "+quoted+" AND "+quoted+" OR begins_with(PK, "+quoted+")"),
		} {
			for _, target := range []Target{athena, duckDB} {
				sql, err := statement(target, narrow)
				code := stringLiteral.ReplaceAllString(sql, "")
				if err != nil || !strings.Contains(sql, "marked") || strings.Contains(code, "marked") ||
					strings.Contains(code, "'") || strings.Contains(sql, "\x1b") {
					t.Errorf("%q is not quoted and escaped in %q (%v)", text, sql, err)
				}
			}
		}
	}
}

func TestWhatSQLCannotSayIsRefused(t *testing.T) {
	steps := func(n int) narrowing { return where(itemtest.Path(t, "a"+strings.Repeat(".0", n-1)), "x") }
	for _, c := range []struct {
		target  Target
		narrow  narrowing
		refusal string // or none
	}{
		{duckDB, func(s *query.Selector) { s.Anywhere([]string{"a"}, false) }, "--anywhere"},
		{duckDB, filter(t, "a <> b"), "two attributes"},
		{athena, filter(t, "a IN [1, <<1>>]"), "whole list"},
		{athena, filter(t, "NOT contains(a, {})"), "whole list"},
		{athena, prefix("\xff"), "not UTF-8"},
		{athena, keys(query.Key{PK: "\xff"}), ""},
		{athena, steps(maxAthenaSteps), ""},
		{athena, steps(maxAthenaSteps + 1), "--dialect duckdb"},
		{duckDB, steps(maxAthenaSteps + 1), ""},
		{duckDB, steps(maxDuckDBSteps + 1), "without --sql"},
	} {
		sql, err := statement(c.target, c.narrow)
		requireOutcome(t, sql, err, c.refusal)
	}
}

func TestViewIsRefusedUnlessItsNameAndColumnsAreSound(t *testing.T) {
	for _, c := range []struct{ name, columns, refusal string }{
		{"orders", "Total:string", ""},
		{"Orders", "Total:string", "no name for a view"},
		{`a"b`, "Total:string", "no name for a view"},
		{"orders_deletions", "Total:string", "is taken"},
		{"carts_deletions_raw", "Total:string", "is taken"},
	} {
		columns, err := format.ParseColumns(c.columns)
		if err != nil {
			t.Fatal(err)
		}
		view := TypedView{Name: c.name, Selector: new(query.Selector), Columns: columns}
		sql, err := view.SQL(athena)
		requireOutcome(t, sql, err, c.refusal)
	}
}

// requireOutcome wants a statement, or else none and an error with the refusal in it.
func requireOutcome(t *testing.T, sql string, err error, refusal string) {
	t.Helper()
	switch {
	case refusal == "" && (err != nil || sql == ""):
		t.Errorf("got the error %v, want a statement", err)
	case refusal != "" && (err == nil || sql != "" || !strings.Contains(err.Error(), refusal)):
		t.Errorf("got %d bytes and the error %v, want only an error with %q", len(sql), err, refusal)
	}
}

func TestMagnitudesOrderAsText(t *testing.T) {
	nines := strings.Repeat("9", 37)
	ascending := []string{
		"0." + strings.Repeat("0", 129) + "1",
		"0.009", "0.01", "0.1", "0.11", "1", "1.05", "1.5", "9", "10", "10.5", "100",
		nines + "8", nines + "9", "1" + strings.Repeat("0", 125),
	}
	for i, a := range ascending {
		for j, b := range ascending {
			if got := strings.Compare(magnitudeOf(a), magnitudeOf(b)); got != cmp.Compare(i, j) {
				t.Errorf("%s and %s compare as %d", a, b, got)
			}
		}
	}
}
