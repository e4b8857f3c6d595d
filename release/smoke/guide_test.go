package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// TestSmokeGuide wants the guide to have a row for each check, with the figures that the program gives.
func TestSmokeGuide(t *testing.T) {
	guide, err := os.ReadFile("../../docs/guides/smoke-aws.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range checks {
		row := fmt.Sprintf("| `%s` | %d | $%.2f |", c.name, c.minutes, float64(c.cost(defaultWait))/100)
		if !strings.Contains(string(guide), row) {
			t.Errorf("the guide lacks %s", row)
		}
	}
}
