package ui_test

import (
	"fmt"
	"strings"
	"testing"

	"ttlarchive/internal/ui"
)

func TestEveryByteIsJudgedAtEveryPosition(t *testing.T) {
	for b := range 256 {
		want := string(rune(b))
		switch {
		case b >= 0x80:
			want = `\ufffd`
		case b < ' ' || b == 0x7f:
			want = fmt.Sprintf(`\u%04x`, b)
		}
		for position := range 20 {
			before := strings.Repeat("~", position)
			after := strings.Repeat(" ", 20-position)
			text := append(append([]byte(before), byte(b)), after...)
			if got := string(ui.AppendPrintable(nil, text, ui.NoneAllowed)); got != before+want+after {
				t.Errorf("%q became %q", text, got)
			}
		}
	}
}
