package backfill

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyALineThatWasCutShortIsDropped(t *testing.T) {
	const start = `{"table":"Orders",`
	const line = start + `"new":1}`
	for content, want := range map[string]string{
		line + "\n" + start + `"ne`: line + "\n",
		line + "\n" + `{"ta`:        line + "\n",
		`{"table":"Ord`:             "",
		line + "\n":                 line + "\n",
		line + "\n" + line:          line + "\n" + line,
		"notes\n" + start:           "notes\n" + start,
	} {
		path := filepath.Join(t.TempDir(), "list")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := dropCutLine(path, start); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%q became %q and %v, want %q", content, got, err, want)
		}
	}
}
