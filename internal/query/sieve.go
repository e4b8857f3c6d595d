package query

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// maxNeedles is about where searching for each value costs more than parsing the item.
const maxNeedles = 16

var (
	itemColumns = format.Only("item", "excluded_attributes")
	typeColumns = format.Only("item_types")
)

// A Sieve rules rows out by the bytes of their items, without parsing them. It drops only rows for which
// Selector.Test would say No, and would learn nothing. It may be used concurrently.
type Sieve struct {
	selector *Selector
}

// Sieve returns the selector's sieve.
func (s *Selector) Sieve() *Sieve { return &Sieve{selector: s} }

// Columns returns what Test looks at, beside what the Sieve loads for it.
func (s *Selector) Columns() format.Projection {
	columns := format.Only()
	if s.named != nil {
		return format.Projection{}
	}
	for _, leaf := range leavesOf(s.Tree()) {
		switch n := leaf.(type) {
		case Reasons, Period:
			columns = columns.With(format.ReasonAndTimes)
		case Term:
			columns = columns.With(n.Field.Of.columns())
		default:
			columns = columns.With(typeColumns)
		}
	}
	return columns
}

func (p Part) columns() format.Projection {
	switch {
	case p.IsInItem():
		return typeColumns
	case p == OfRow:
		return format.Only(format.IdentityColumns...)
	}
	return format.KeyColumns
}

// Columns returns what Sift may load.
func (v *Sieve) Columns() format.Projection {
	if !v.selector.NeedsItem() {
		return format.Only()
	}
	if v.selector.SearchesWholeItem() {
		return itemColumns.With(format.KeyColumns).With(typeColumns)
	}
	return itemColumns.With(format.KeyColumns)
}

// Sift returns the rows of a batch that may be selected, or nil.
func (v *Sieve) Sift(batch *format.Batch) ([]*format.Row, error) {
	s := v.selector
	if !s.NeedsItem() {
		return v.Pass(batch.Rows), nil
	}
	if err := batch.Load(itemColumns); err != nil {
		return nil, err
	}
	needsKeys := s.SearchesWholeItem() // and the types, which tell of binaries
	for i := 0; i < len(batch.Rows) && !needsKeys; i++ {
		needsKeys = batch.Rows[i].Item == nil // a path then finds only the keys
	}
	if needsKeys {
		if err := batch.Load(v.Columns()); err != nil {
			return nil, err
		}
	}
	return v.Pass(batch.Rows), nil
}

// Pass is Sift for rows that are decoded.
func (v *Sieve) Pass(rows []format.Row) (passed []*format.Row) {
	s := v.selector
	var may byteTest
	if s.NeedsItem() && !s.notesKeys() && !s.isWatching() {
		may = newSearch(rows).testOf(s.Tree())
	}
	if may == nil {
		passed = slices.Grow(passed, len(rows))
	}
	for i := range rows {
		row := &rows[i]
		if !may.rulesOut(row) {
			passed = append(passed, row)
		}
	}
	return passed
}

// SiftedTest returns Test for a caller that must see every row. It parses no item that a Sieve would rule out.
func (s *Selector) SiftedTest() func(*Candidate) Verdict {
	if !s.NeedsItem() || s.notesKeys() || s.SearchesWholeItem() { // whose byteTest is for one goroutine
		return s.Test
	}
	var sampling sync.Once
	var may byteTest
	return func(c *Candidate) Verdict {
		sampling.Do(func() { may = newSearch([]format.Row{*c.Row}).testOf(s.Tree()) })
		if !c.decoded && !s.isWatching() && may.rulesOut(c.Row) {
			return No
		}
		return s.Test(c)
	}
}

// notesKeys reports whether Test keeps track of the keys of rows, even of those that it rejects.
func (s *Selector) notesKeys() bool {
	return s.named != nil || slices.ContainsFunc(s.Terms, func(t Term) bool {
		return t.observed != nil && !t.Field.Of.IsInItem()
	})
}

// isWatching reports whether any watch has more to learn.
func (s *Selector) isWatching() bool {
	return slices.ContainsFunc(s.watches, func(w *Watch) bool { return !w.isDone() })
}

// hasUnicodeEscape reports whether any character may be spelled by its number, at any depth of JSON in strings.
func hasUnicodeEscape(text []byte) bool {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 || at+1 == len(text) {
			return false
		}
		text = text[at+1:]
		if text[0] == 'u' {
			return true
		}
	}
}

// A byteTest is false only if a condition is No for a row whose item is whole and has no \u escape.
// A nil byteTest rules nothing out.
type byteTest func(*format.Row) bool

func (may byteTest) rulesOut(row *format.Row) bool {
	return may != nil && row.Item != nil && row.Excluded == nil && !may(row) && !hasUnicodeEscape(row.Item)
}

func allOf(tests ...byteTest) byteTest {
	tests = slices.DeleteFunc(tests, func(test byteTest) bool { return test == nil })
	if len(tests) == 0 {
		return nil
	}
	return func(row *format.Row) bool {
		for _, test := range tests {
			if !test(row) {
				return false
			}
		}
		return true
	}
}

func oneOf(tests ...byteTest) byteTest {
	if len(tests) > maxNeedles || slices.ContainsFunc(tests, func(test byteTest) bool { return test == nil }) {
		return nil
	}
	return func(row *format.Row) bool {
		for _, test := range tests {
			if test(row) {
				return true
			}
		}
		return false
	}
}

// search makes the byteTests for one batch.
type search struct {
	frequency [256]int // of each byte, in a sample of the items
	folded    []byte
}

func newSearch(rows []format.Row) *search {
	const sampleRows, sampleBytes = 16, 512
	s := new(search)
	for i := 0; i < len(rows); i += 1 + len(rows)/sampleRows {
		for _, c := range rows[i].Item[:min(len(rows[i].Item), sampleBytes)] {
			s.frequency[c]++
		}
	}
	return s
}

func (s *search) testsOf(conditions []Condition) []byteTest {
	tests := make([]byteTest, len(conditions))
	for i, condition := range conditions {
		tests[i] = s.testOf(condition)
	}
	return tests
}

func (s *search) testOf(condition Condition) byteTest {
	switch n := condition.(type) {
	case And:
		return allOf(s.testsOf(n)...)
	case Or:
		return oneOf(s.testsOf(n)...)
	case Term:
		return s.term(n)
	case Comparison:
		if n.Constant.Type == item.S && (n.Operator == Equal || n.Operator.IsFunction()) {
			return s.text(n.Constant.Text)
		}
		if n.Operator.IsFunction() {
			return s.text(n.Operand.Path.lastName())
		}
		return s.operand(n.Operand, n)
	case Between:
		return s.operand(n.Operand,
			Comparison{Operator: GreaterOrEqual, Constant: n.Low}, Comparison{Operator: LessOrEqual, Constant: n.High})
	case Exists:
		return s.text(n.Path.lastName())
	case HasType:
		return s.text(n.Path.lastName())
	}
	return nil
}

// lastName returns a name that an item must have for the path to lead anywhere.
func (p Path) lastName() string {
	for _, step := range slices.Backward(p) {
		if step.Kind == ByName {
			return step.Name
		}
	}
	return ""
}

// text asks that a string or a name in the item contain some text.
func (s *search) text(text string) byteTest {
	n := s.needle(text)
	if n == nil {
		return nil
	}
	return func(row *format.Row) bool { return n.in(row.Item) }
}

// operand asks for the operand's name. Where a number follows that, the comparisons must hold for it.
func (s *search) operand(operand Operand, comparisons ...Comparison) byteTest {
	name := operand.Path.lastName()
	n := s.needle(name)
	endsInName := operand.Path[len(operand.Path)-1].Kind == ByName
	if n == nil || string(n.text) != name || !endsInName || operand.Size || comparisons[0].Constant.Type != item.N {
		return s.text(name)
	}
	bounds := make([]item.Number, len(comparisons))
	for i, comparison := range comparisons {
		bounds[i], _ = item.ParseNumber([]byte(comparison.Constant.Text)) // if that fails, nothing compares
	}
	mayHold := func(afterName []byte) bool {
		value, _ := bytes.CutPrefix(bytes.TrimLeft(afterName, `\`), []byte(`":`))
		length := 0
		for length < len(value) && isInNumber(value[length]) {
			length++
		}
		number, isNumber := item.ParseNumber(value[:length])
		for i := 0; isNumber && i < len(bounds); i++ {
			if !comparisons[i].Operator.accepts(number.Compare(bounds[i])) {
				return false
			}
		}
		return true
	}
	return func(row *format.Row) bool {
		for end := n.next(row.Item, 0); end >= 0; end = n.next(row.Item, end-len(n.text)+1) {
			if mayHold(row.Item[end:]) {
				return true
			}
		}
		return false
	}
}

func isInNumber(c byte) bool {
	return isDigit(c) || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// term asks for one of a term's tokens.
func (s *search) term(t Term) byteTest {
	if !t.Field.Of.IsInItem() || t.prefix != nil || len(t.Tokens) > maxNeedles {
		return nil
	}
	var needles []*needle
	hasNumber := false
	for token := range t.Tokens {
		hasNumber = hasNumber || token[0] == 'N'
		needles = append(needles, s.needle(token[tokenHeaderBytes:]))
	}
	if slices.Contains(needles, nil) {
		return nil
	}
	has := func(text []byte) bool {
		// Without an exponent, a number's plain decimal is a part of its spelling.
		if hasNumber && mayHaveExponent(text) {
			return true
		}
		if t.Field.IgnoreCase {
			s.folded = appendFolded(s.folded[:0], text, true)
			text = s.folded
		}
		return slices.ContainsFunc(needles, func(n *needle) bool { return n.in(text) })
	}
	if t.Field.Of == OfAttribute {
		return func(row *format.Row) bool { return has(row.Item) }
	}
	return func(row *format.Row) bool { return has(row.Item) || has(row.PK) || has(row.SK) || MayHoldBinary(row) }
}

// mayHaveExponent reports whether JSON may hold a number with an exponent. Most hexadecimal ids do not pass for one.
func mayHaveExponent(text []byte) bool {
	const beforeValue = ":,[ \t\r\ntrn" // the letters end the escapes of white space, in JSON within a string
	for i := 1; i < len(text); i++ {
		if text[i]|0x20 != 'e' || !isDigit(text[i-1]) {
			continue
		}
		before := bytes.TrimRight(text[:i], "0123456789.-")
		if len(before) > 0 && strings.IndexByte(beforeValue, before[len(before)-1]) >= 0 {
			return true
		}
	}
	return false
}

// needle is text to search for. The search goes by its rarest byte, which is several times faster than bytes.Index.
type needle struct {
	text   []byte
	rarest int
}

// needle returns the longest piece of some text that JSON spells as it is, or nil if there is none.
func (s *search) needle(text string) *needle {
	n := new(needle)
	mayBeEscaped := func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r == '/' || r == utf8.RuneError }
	for piece := range strings.FieldsFuncSeq(text, mayBeEscaped) {
		if len(piece) > len(n.text) {
			n.text = []byte(piece)
		}
	}
	if n.text == nil {
		return nil
	}
	for i, c := range n.text {
		if s.frequency[c] < s.frequency[n.text[n.rarest]] {
			n.rarest = i
		}
	}
	return n
}

func (n *needle) in(text []byte) bool { return n.next(text, 0) >= 0 }

// next returns the end of the first match that starts at or after from, or -1.
func (n *needle) next(text []byte, from int) int {
	for ; from+len(n.text) <= len(text); from++ {
		skip := bytes.IndexByte(text[from+n.rarest:], n.text[n.rarest])
		if skip < 0 {
			break
		}
		from += skip
		if bytes.HasPrefix(text[from:], n.text) {
			return from + len(n.text)
		}
	}
	return -1
}
