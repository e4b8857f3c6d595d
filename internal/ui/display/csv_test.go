package display

import (
	"math/rand/v2"
	"strings"
	"testing"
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
