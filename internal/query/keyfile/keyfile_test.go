package keyfile

import (
	"io"
	"reflect"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

func TestReadKeys(t *testing.T) {
	want := []query.Key{{PK: "a b"}, {PK: "c", SK: new("d")}}
	for _, file := range []string{
		"a b\nc\td", "a b  \rc \td \r", "\ufeffa b\r\n\r\n \r\nc\td\r\n", "\ufeffa b\n\ufeffc\td\n",
		`{"dt":"2024-10-04","pk":"a b","sk":null,"item":{"pk":"x"}}` + "\n" + `{"pk":"c","sk":"d"}`,
	} {
		if got, err := readKeys(strings.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", file, got, err)
		}
	}
}

func TestReadKeysRefusesWhatWouldSelectNothing(t *testing.T) {
	for _, line := range []string{
		" secret", "secret\t", `"secret"`, "secret\ta\tb", "secret\ra", "s\x00ecret", "secret\xe9",
		`{"pk":"secret"`, `{"id":"secret"}`, `{"pk":"secret","sk":1}`, `{"pk":null}`,
	} {
		_, err := readKeys(strings.NewReader("a\n" + line))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || strings.Contains(err.Error(), "ecret") {
			t.Errorf("%q: got %v, want the line's number and not its text", line, err)
		}
	}
}

func readKeys(file io.Reader) ([]query.Key, error) {
	keys, err := Read(file, format.Keys{}, false)
	return keys.Keys(), err
}

func readLines(file io.Reader) ([]query.Line, error) {
	keys, err := Read(file, format.Keys{}, true)
	return keys.Lines, err
}
