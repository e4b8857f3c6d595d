package replaytest

import (
	"bytes"
	"strings"
	"testing"

	"ttlarchive/internal/store"
)

// Marker is planted in keys and values. It passes for a string, a Number and base64.
const Marker = "731946285073"

// Marked returns records that hold Marker: sound ones, and ones with each kind of fault.
func Marked() (records []Record) {
	const key = `{"id":{"S":"@"}}`
	add := func(keys, image string) {
		plant := strings.NewReplacer("@", Marker).Replace
		records = append(records, Record{Position: len(records), Keys: plant(keys), Image: plant(image)})
	}
	for _, keys := range []string{
		key, `{"id":{"N":"@"}}`, `{"id":{"B":"@"}}`, `{"other":{"S":"@"}}`, `{"id":{"SS":["@"]}}`,
		`{"a":{"S":"@"},"b":{"S":"@"}}`, `{"id":"@"}`, `"@"`,
	} {
		add(keys, keys)
	}
	for _, value := range []string{
		`{"S":"@"}`, `{"N":"@x"}`, `{"N":"@e999"}`, `{"B":"@!"}`, `{"BOOL":"@"}`, `{"NULL":"@"}`, `{"S":@}`,
		`{"@":"@"}`, `"@"`, `["@"]`,
		`{"NS":["@x"]}`, `{"SS":"@"}`, `{"L":"@"}`, `{"M":["@"]}`, `{"M":{"@":{"S":"@"},"@":{"S":"@"}}}`,
		`{"S":"@\ud800"}`, `{"S":"@","N":"@"}`,
		strings.Repeat(`{"L":[`, 70) + `{"S":"@"}` + strings.Repeat("]}", 70),
	} {
		add(key, `{"id":{"S":"@"},"value":`+value+`,"ExpiresAt":`+value+"}")
	}
	return records
}

// MarkedInputs returns the marked records as events and failure objects, whole and broken.
func MarkedInputs() (inputs [][]byte) {
	for _, record := range Marked() {
		event := Event(record)
		inputs = append(inputs, event, event[:bytes.LastIndex(event, []byte(Marker))+len(Marker)])
		for _, payload := range Payloads {
			inputs = append(inputs, Failure(payload, record))
		}
	}
	return append(inputs, []byte("x"+Marker), []byte(`{"id":"`+Marker+`"}`),
		[]byte(`{"Records":[{"dynamodb":`+Marker+"x"))
}

// CheckPrivate fails the test if Marker is in text, or in the name of an object.
func CheckPrivate(t testing.TB, text string, stores ...store.Store) {
	t.Helper()
	for _, s := range stores {
		for object, err := range s.List(t.Context(), "") {
			if err != nil {
				t.Fatal(err)
			}
			text += "\n" + object.Key
		}
	}
	for line := range strings.Lines(text) {
		if strings.Contains(line, Marker) {
			t.Errorf("an item's content shows in: %s", line)
		}
	}
}
