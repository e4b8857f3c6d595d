package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/partiql"
)

// The few names and values make rows and selections meet often, and in many spellings.
var (
	sieveNames   = []string{"a", "Total", "a/b", "é", "5"}
	sieveStrings = []string{
		"order", "ORDER", "x#order#y", "reorder", "", "a/b", `say "hi"`, `c:\dir`, "one\ntwo", "Straße", "STRASSE",
		"😀", "150", "1.5e2", "true", "Total",
	}
	sieveNumbers = []string{"150", "150.00", "1.5e2", "15E+1", "1500e-1", "0", "-0.0", "-150", "0.5", "5e-1", "401"}
)

// dice makes random rows and selections.
type dice struct{ *rand.Rand }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) space() string { return d.of("", "", "", "", "", "", "", " ", "\n", "\t") }

// quote spells a string in JSON, now and then with an escape that it does not need.
func (d dice) quote(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r < 0x10000 && d.IntN(400) == 0:
			fmt.Fprintf(&quoted, `\u%04x`, r)
		case r == '"' || r == '\\' || r == '/' && d.IntN(2) == 0:
			quoted.WriteString(`\` + string(r))
		case r == '\n':
			quoted.WriteString(`\n`)
		case r == '\t':
			quoted.WriteString(`\t`)
		default:
			quoted.WriteString(string(r))
		}
	}
	return `"` + quoted.String() + `"`
}

func (d dice) object(depth int) string {
	var members []string
	for _, i := range d.Perm(len(sieveNames))[:d.IntN(4)] {
		members = append(members, d.quote(sieveNames[i])+d.space()+":"+d.space()+d.value(depth))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (d dice) value(depth int) string {
	switch choice := d.IntN(10); {
	case choice == 0 && depth > 0:
		return d.object(depth - 1)
	case choice == 1 && depth > 0:
		return "[" + d.value(depth-1) + "," + d.space() + d.value(depth-1) + "]"
	case choice <= 3 && depth > 0:
		return d.quote(d.object(depth - 1))
	case choice == 4:
		return d.of("true", "null")
	case choice <= 6:
		return d.of(sieveNumbers...)
	}
	return d.quote(d.of(sieveStrings...))
}

func (d dice) rows() []format.Row {
	layout := &format.Layout{Keys: format.Keys{
		Partition: format.Key{Name: "a", Type: item.S}, Sort: format.Key{Name: "Total", Type: item.N},
	}}
	rows := make([]format.Row, 200)
	for i := range rows {
		row := &rows[i]
		*row = format.Row{Layout: layout, PK: []byte("k"), SK: []byte("7"), Item: []byte(d.object(2))}
		switch d.IntN(20) {
		case 0:
			row.Item = nil
		case 1:
			row.Excluded = []string{"Total"}
		case 2:
			row.PK = []byte(d.of(sieveStrings...))
		case 3:
			row.SK = []byte("150")
		}
	}
	return rows
}

func (d dice) filter(depth int) string {
	path := `"` + d.of(sieveNames...) + `"` + d.of("", "", "", ".Total", ".a", "[1]", "[*]", "[*].a", ".a.Total")
	text := "'" + d.of(sieveStrings...) + "'"
	constant := d.of(text, text, d.of(sieveNumbers...), d.of(sieveNumbers...))
	if depth > 0 && d.IntN(3) > 0 {
		left := "(" + d.filter(depth-1) + ")"
		right := "(" + d.filter(depth-1) + ")"
		return d.of(left+" AND "+right, left+" OR "+right, left+" OR "+right, "NOT "+left)
	}
	return d.of(
		path+" = "+constant,
		path+d.of(" < ", " <= ", " > ", " >= ", " <> ")+constant,
		path+" BETWEEN 0.5 AND 150",
		path+" IN ["+constant+", "+text+"]",
		path+d.of(" IS MISSING", " IS NOT MISSING", " IS NULL", " = true", " = a"),
		"size("+path+") > 2",
		"begins_with("+path+", "+text+")",
		"contains("+path+", "+constant+")",
	)
}

func (d dice) selector(t *testing.T) (s *query.Selector, described string) {
	s = new(query.Selector)
	values := []string{d.of(slices.Concat(sieveStrings, sieveNumbers)...), d.of(sieveStrings...)}[:1+d.IntN(2)]
	switch d.IntN(4) {
	case 0:
		ignoreCase := d.IntN(2) == 0
		s.Anywhere(values, ignoreCase)
		return s, fmt.Sprintf("anywhere %q, ignoring case: %t", values, ignoreCase)
	case 1:
		path := d.of(sieveNames...) + d.of("", "", ".a", ".*")
		s.Where(query.Attribute(itemtest.Path(t, path)), values...)
		return s, fmt.Sprintf("%s is one of %q", path, values)
	}
	text := d.filter(2)
	condition, err := partiql.Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	s.Filter(condition)
	return s, text
}

func TestTheSieveDropsOnlyRowsThatAreNotSelected(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	var candidate query.Candidate
	var dropped, selected int
	for range 20 {
		rows := d.rows()
		for range 100 {
			s, described := d.selector(t)
			passed := s.Sieve().Pass(rows)
			dropped += len(rows) - len(passed)
			sifted := s.SiftedTest()
			for i := range rows {
				verdict := s.Test(candidate.Stored(&rows[i]))
				if got := sifted(candidate.Stored(&rows[i])); got != verdict {
					t.Fatalf("%s: sifting gives %v for %s, want %v", described, got, rows[i].Item, verdict)
				}
				if verdict == query.No {
					continue
				}
				selected++
				if !slices.Contains(passed, &rows[i]) {
					t.Fatalf("%s: dropped %s, with the keys %s and %s", described, rows[i].Item, rows[i].PK, rows[i].SK)
				}
			}
		}
	}
	if dropped < 100_000 || selected < 20_000 {
		t.Errorf("only %d rows were dropped and %d selected, which shows little", dropped, selected)
	}
}

func TestTheSieveChangesNoWarningAboutAPath(t *testing.T) {
	warnings := func(seed uint64, sifted bool) (told []string) {
		d := dice{rand.New(rand.NewPCG(seed, 3))}
		s, _ := d.selector(t)
		watches := s.Watch()
		var candidate query.Candidate
		for rows := range slices.Chunk(d.rows(), 5) {
			passed := new(query.Selector).Sieve().Pass(rows)
			if sifted {
				passed = s.Sieve().Pass(rows)
			}
			for _, row := range passed {
				s.Test(candidate.Stored(row))
			}
		}
		for _, w := range watches {
			told = append(told, fmt.Sprintf("%v %t %d", w.Path, w.Unmet(), w.WrongTypes()))
		}
		return told
	}
	for seed := range uint64(200) {
		if got, want := warnings(seed, true), warnings(seed, false); !slices.Equal(got, want) {
			t.Errorf("seed %d: got %q, want %q", seed, got, want)
		}
	}
}
