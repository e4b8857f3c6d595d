package ui

import "testing"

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
