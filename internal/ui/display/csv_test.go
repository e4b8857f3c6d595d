package display

import (
	"math/rand/v2"
	"strings"
	"testing"

	"ttlarchive/internal/ui"
)

func TestQuotingDoublesEachQuoteAndNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []string{`"`, `"a`, "\"!#\x00\x7f\x80\xa2\xff"} {
		for n := range 1000 {
			cell := make([]byte, n%40)
			for i := range cell {
				cell[i] = alphabet[random.IntN(len(alphabet))]
			}
			want := `x,"` + strings.ReplaceAll(string(cell), `"`, `""`) + `"`
			if got := appendQuoted([]byte("x,"), cell); string(got) != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
}

func TestAWordNeedsNoEscapeMarkOrQuotes(t *testing.T) {
	e := newCSVEncoder(Columns("pk", "sk"))
	for _, pattern := range []string{"?", "??", "?1", "1E?5", "1?5E?17", "?a?", "abcd?"} {
		for c := range 256 {
			text := strings.ReplaceAll(pattern, "?", string([]byte{byte(c)}))
			cell := []byte(text)
			isKept := string(ui.AppendCell(nil, cell)) == text && string(ui.AppendKeyCell(nil, cell)) == text
			if isWord(cell) && (!isKept || e.needsQuotes(cell)) {
				t.Errorf("%q passes for a word", text)
			}
		}
	}
}
