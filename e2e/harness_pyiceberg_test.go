//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// readersPython is the Python that has pyiceberg, Polars and pandas.
func readersPython(t *testing.T) string {
	t.Helper()
	prefix := os.Getenv("PYICEBERG_PREFIX")
	if prefix == "" {
		t.Fatal("PYICEBERG_PREFIX is not set; make e2e installs pyiceberg and sets it")
	}
	return filepath.Join(prefix, "bin", "python")
}

// pyiceberg runs testdata/use_pyiceberg.py, which must succeed, with moto as its AWS.
func pyiceberg(t *testing.T, args ...string) []byte {
	t.Helper()
	args = append([]string{"testdata/use_pyiceberg.py"}, args...)
	return output(t, command(t.Context(), []string{moto(t).endpoint()}, readersPython(t), args...))
}
