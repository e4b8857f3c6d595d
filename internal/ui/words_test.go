package ui

import (
	"os/exec"
	"testing"
)

func TestACellCannotBreakItsTable(t *testing.T) {
	var table Table
	table.Add("A", "B")
	table.Add("x\ty\n", "z")
	if got, want := table.String(), "A               B\n"+`x\u0009y\u000a  z`; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnAnnotationIsOutsideTheColumns(t *testing.T) {
	table := Table{AlignRight: true}
	table.Add("DAY", "N")
	table.Add("1", "100")
	table.Annotate("███")
	table.Add("total")
	if got, want := table.String(), "    DAY    N\n      1  100  ███\n  total"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAShellReadsAQuotedWordBack(t *testing.T) {
	for text, want := range map[string]string{
		"us-east-1":  `us-east-1`,
		"":           `''`,
		"a b*":       `'a b*'`,
		"Type = 'a'": `"Type = 'a'"`,
		"it's $due":  `'it'\''s $due'`,
		`it's "a"`:   `'it'\''s "a"'`,
		`it's \`:     `'it'\''s \'`,
		"it's!":      `'it'\''s!'`,
		"it's `":     "'it'\\''s `'",
	} {
		got := ShellQuote(text)
		if got != want {
			t.Errorf("%q is quoted as %s, want %s", text, got, want)
		}
		read, err := exec.Command("sh", "-c", "printf '[%s]' "+got).Output()
		if err != nil || string(read) != "["+text+"]" {
			t.Errorf("sh read %s as %s (%v)", got, read, err)
		}
	}
}
