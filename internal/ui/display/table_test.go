package display

import (
	"errors"
	"strings"
	"testing"

	"github.com/rivo/uniseg"

	"ttlarchive/internal/format"
)

func rowOf(pk, image string) *format.Row {
	return &format.Row{Layout: new(format.Layout), PK: []byte(pk), Reason: []byte("ttl"), Item: []byte(image)}
}

func tableOf(t *testing.T, fields *Fields, terminal Terminal, rows ...*format.Row) string {
	t.Helper()
	var out strings.Builder
	w := Table(&out, fields, terminal)
	var err error
	for _, row := range rows {
		err = errors.Join(err, w.Write(row))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTableAlignsByDisplayCells(t *testing.T) {
	rows := []*format.Row{rowOf("日本語", `{"a":"日本語日本語"}`), rowOf("e\u0301", `{}`), rowOf("\x1b", `{}`)}
	want := "deleted_at            reason  pk      item\n" +
		"1970-01-01T00:00:00Z  ttl     日本語  {\"a\":\"日本…\n" +
		"1970-01-01T00:00:00Z  ttl     e\u0301       {}\n" +
		"1970-01-01T00:00:00Z  ttl     \\u001b  {}\n"
	if got := tableOf(t, nil, Terminal{Width: 50}, rows...); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	for width := 10; width < 70; width++ {
		for line := range strings.Lines(tableOf(t, nil, Terminal{Width: width}, rows...)) {
			if uniseg.StringWidth(line) > width {
				t.Errorf("%q is wider than %d", line, width)
			}
		}
	}
}

func TestTableColour(t *testing.T) {
	got := tableOf(t, Columns("pk", "reason"), Terminal{Width: 80, Colour: true}, rowOf("a", "{}"))
	if want := "\x1b[1mpk\x1b[0m  \x1b[1mreason\x1b[0m\n\x1b[36ma\x1b[0m   ttl\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTableStreamsAfterItsFirstPage(t *testing.T) {
	var out strings.Builder
	w := Table(&out, Columns("pk", "reason"), Terminal{Width: 80})
	write := func(pk string) string {
		out.Reset()
		if err := w.Write(rowOf(pk, "{}")); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	for range pageRows - 1 {
		if got := write("a"); got != "" {
			t.Fatalf("%q came before the page was full", got)
		}
	}
	for _, step := range [][2]string{
		{"a", "pk  reason\n" + strings.Repeat("a   ttl\n", pageRows)},
		{"b", "b   ttl\n"},
		{"longer", "pk      reason\nlonger  ttl\n"},
	} {
		if got := write(step[0]); got != step[1] {
			t.Errorf("got %q, want %q", got, step[1])
		}
	}
}
