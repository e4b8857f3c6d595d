package stream

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/item/scan"
)

const (
	identity = `"userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"}`
	removal  = `{"eventID":"e","eventName":"REMOVE",` + identity +
		`,"eventSourceARN":"arn:aws:dynamodb:eu-west-1:1:table/T/stream/x",` +
		`"dynamodb":{"ApproximateCreationDateTime":1700000000,"SequenceNumber":"9","Keys":{"k":{"S":"é"}},` +
		`"OldImage":{"b":{"B":"AQ=="}}}}`
	shown     = `3 1 e 9 T eu-west-1 1700000000000 {"k":"é"} {"b":"AQ=="} `
	event     = `{"Records":[` + removal + `]}`
	batchInfo = `"DDBStreamBatchInfo":{"shardId":"s","batchSize":%d}`
)

func show(r *Record) string {
	plain := func(it *item.Item) []byte {
		if it.Root() == nil {
			return nil
		}
		return it.Root().AppendPlain(nil)
	}
	return fmt.Sprintf("%d %d %s %s %s %s %d %s %s %s",
		r.Event, r.Actor, r.EventID, r.SequenceNumber, r.Table, r.Region, r.Time, plain(&r.Keys), plain(&r.OldImage),
		r.Fault)
}

func read(file io.Reader) (records []string, contents Contents, err error) {
	contents, err = Read(file, func(r *Record) error {
		records = append(records, show(r))
		return nil
	})
	return records, contents, err
}

func TestCarriers(t *testing.T) {
	kinesis := base64.StdEncoding.EncodeToString(
		[]byte(`{"eventID":"e","eventName":"REMOVE","awsRegion":"eu-west-1","tableName":"T",` + identity +
			`,"dynamodb":{"ApproximateCreationDateTime":1700000000000,"SequenceNumber":9,"Keys":{"k":{"S":"é"}},` +
			`"OldImage":{"b":{"B":"QVE9PQ=="}}}}`))
	capitals := strings.NewReplacer("eventName", "EventName", "dynamodb\":", "Dynamodb\":", "type", "Type",
		"principalId", "PrincipalId", "OldImage", "oldImage")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(event + "\r\n")
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if _, err := zipper.Write([]byte(utf16)); err != nil || zipper.Close() != nil {
		t.Fatal(err)
	}
	for name, input := range map[string]string{
		"event": event, "bare": removal, "pipes": "[" + removal + "]", "events": "[" + event + `,{"Records":[]}]`,
		"get-records": `{"NextShardIterator":"x","Records":[` + capitals.Replace(removal) + `]}`,
		"kinesis event": `{"Records":[{"kinesis":{"data":"` + kinesis +
			`"},"eventID":"outer","eventName":"aws:kinesis:record"}]}`,
		"kinesis get-records": `{"Records":[{"SequenceNumber":"1","Data":"` + kinesis + `"}],"MillisBehindLatest":0}`,
		"failure, quoted":     fmt.Sprintf(`{"version":"1.0",`+batchInfo+`,"payload":%q}`, 1, event),
		"failure, inline":     fmt.Sprintf(`{"payload":%s,`+batchInfo+`}`, event, 1),
		"BOM":                 "\xef\xbb\xbf" + event, "UTF-16": utf16, "gzip": zipped.String(),
	} {
		got, contents, err := read(iotest.OneByteReader(strings.NewReader(input)))
		if err != nil || contents.Gaps != nil || !slices.Equal(got, []string{shown}) {
			t.Errorf("%s: got %q, %v, %v", name, got, contents, err)
		}
	}
}

func TestTimeFormats(t *testing.T) {
	for _, text := range []string{
		`1700000000.5`, `1.7000000005E9`, `1700000000500`, `1700000000500999`, `"1700000000.5"`,
		`"2023-11-14T22:13:20.5Z"`, `"2023-11-14 23:13:20.500000+01:00"`,
	} {
		var r Record
		r.Restore([]byte(strings.Replace(removal, "1700000000", text, 1)))
		if r.Time != 1700000000500 || r.Fault != "" {
			t.Errorf("%s: got %d, %q", text, r.Time, r.Fault)
		}
	}
}

func TestFaultsSpareTheNeighbors(t *testing.T) {
	change := func(old, with string) string { return strings.Replace(removal, old, with, 1) }
	for bad, want := range map[string]string{
		`42`: causeForeign, `{"Records":[]}`: causeForeign, `{"kinesis":{"data":"e30="}}`: causeForeign,
		change("REMOVE", "remove"):             causeEvent,
		change("1700000000", `"soon"`):         causeTime,
		change(`"Service"`, "[]"):              causeIdentity,
		change(`"e"`, "{}"):                    causeText,
		change("Keys", "OldImage"):             causeTwice,
		change("é", "\xff"):                    "UTF-8",
		`{"eventName":"REMOVE"}`:               causeEmpty,
		`{"eventName":"REMOVE","dynamodb":[]}`: causeChange,
		change(`"eventID"`, `"recordFormat"`):  "base64 twice",
	} {
		got, _, err := read(strings.NewReader("\xef\xbb\xbf" + `{"Records":[` + bad + "," + removal + "]}"))
		if err != nil || len(got) != 2 || !strings.Contains(got[0], want) || got[1] != shown {
			t.Errorf("%s: got %q, %v", bad, got, err)
		}
	}
}

func TestSoundWritesHaveNoFault(t *testing.T) {
	for _, name := range []string{"INSERT", "MODIFY"} {
		var r Record
		r.Restore([]byte(strings.Replace(removal, "REMOVE", name, 1)))
		if r.Fault != "" {
			t.Errorf("%s: %s", name, r.Fault)
		}
	}
}

func TestNoRecords(t *testing.T) {
	for _, input := range []string{
		"", " \n", "{}", "[1,2]", `{"Records":[]}`, `{"Records":[{"eventName":"ObjectCreated:Put"}]}`,
		strings.Repeat("1 ", maxForeign+1) + event,
	} {
		if got, _, err := read(strings.NewReader(input)); got != nil || !errors.Is(err, ErrNoRecords) {
			t.Errorf("%.40s: got %q, %v", input, got, err)
		}
	}
}

func TestGaps(t *testing.T) {
	for payload, found := range map[string]int{
		"": 0, `,"payload":` + strconv.Quote(event): 1, `,"payload":` + strconv.Quote("["+removal+`,{"event`): 1,
	} {
		got, contents, err := read(strings.NewReader("{" + fmt.Sprintf(batchInfo, 2) + payload + "}"))
		gaps := contents.Gaps
		if err != nil || len(got) != found || len(gaps) != 1 || gaps[0].Found != found ||
			gaps[0].Batch != (Batch{ShardID: "s", Size: 2}) {
			t.Errorf("%s: got %q, %v, %v", payload, got, contents.Gaps, err)
		}
	}
}

func TestCutOffAtEveryByte(t *testing.T) {
	input := "{\"Records\":[\n" + removal + ",\n" + removal + "]}"
	for cut := 1; cut < len(input); cut++ {
		head := input[:cut]
		got, _, err := read(strings.NewReader(head))
		place := Place{Line: 1 + strings.Count(head, "\n"), Column: cut - strings.LastIndexByte(head, '\n')}
		if len(got) != strings.Count(head, removal) || err == nil ||
			err.Error() != place.String()+": the input is cut off here" {
			t.Fatalf("cut at %d: got %d records, %v", cut, len(got), err)
		}
	}
}

func TestReadErrorIsNotTheEnd(t *testing.T) {
	broken := errors.New("broken disk")
	got, _, err := read(io.MultiReader(strings.NewReader(event), iotest.ErrReader(broken)))
	if len(got) != 1 || !errors.Is(err, broken) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRecordLimit(t *testing.T) {
	sized := func(size int) io.Reader {
		return strings.NewReader(event + `{"pad":"` + strings.Repeat("x", size-len(removal)-9) + `",` + removal[1:])
	}
	if got, _, err := read(sized(MaxRecordBytes)); len(got) != 2 || err != nil {
		t.Errorf("at the limit: %d records, %v", len(got), err)
	}
	if got, _, err := read(sized(MaxRecordBytes + 1)); len(got) != 1 || !errors.Is(err, errTooLong) {
		t.Errorf("over the limit: %d records, %v", len(got), err)
	}
}

// outcome is all that decoding tells, when the first window ends at boundary.
func outcome(t *testing.T, input []byte, boundary int, buffer []byte) string {
	t.Helper()
	var out strings.Builder
	w := newWindow(append(buffer[:0], input[:boundary]...), bytes.NewReader(input[boundary:]))
	d := &decoder{
		visit: func(r *Record) error {
			redacted, _ := r.Redact([]item.Path{item.NewPath("b"), item.NewPath("a", "0")})
			var s scan.Scanner
			s.Reset(redacted, 0)
			if s.Skip() == nil || !s.AtEnd() {
				t.Fatalf("%q redacts to %q, which is not JSON", r.Raw, redacted)
			}
			fmt.Fprintln(&out, show(r), string(r.Raw), r.Place())
			return nil
		},
	}
	contents, err := d.all(w)
	return fmt.Sprintf("%s %+v %v", &out, contents, err)
}

var awkward = []string{
	"{\"Records\": [ 1234,\n" + removal + `, true, -1.5e10 ], "MillisBehindLatest": 1234, "window": {}}` +
		"\n5678 [ ] " + removal,
	fmt.Sprintf(`{`+batchInfo+`,"payload":%q}`, 3, event) + "\n" + `{"Records":[{"a" 1}]}`,
}

func TestWindowBoundariesDoNotShow(t *testing.T) {
	buffer := make([]byte, 4096)
	for _, input := range awkward {
		want := outcome(t, []byte(input), 0, buffer)
		for boundary := range len(input) + 1 {
			if got := outcome(t, []byte(input), boundary, buffer); got != want {
				t.Fatalf("boundary after %q:\ngot  %s\nwant %s", input[:boundary], got, want)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range append(awkward, event) {
		f.Add([]byte(seed), uint(40))
	}
	f.Fuzz(func(t *testing.T, input []byte, boundary uint) {
		buffer := make([]byte, 4*len(input)+4)
		got := outcome(t, input, int(boundary%uint(len(input)+1)), buffer)
		want := outcome(t, input, 0, buffer)
		if got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	})
}

func TestRedact(t *testing.T) {
	for _, c := range []struct{ path, image, want string }{
		{"a", `{"a":{"S":"x"},"b":{"N":"1"}}`, `{"b":{"N":"1"}}`},
		{"a", `{"b":1,"\u0061":2,"a":3}`, `{"b":1}`},
		{"a.M", `{"a":{"M":{"M":{"S":"x"}}}}`, `{"a":{"M":{}}}`},
		{"a.0", `{"a":{"L":[{"S":"x"},{"S":"y"}]}}`, `{"a":{"L":[{"NULL":true},{"S":"y"}]}}`},
		{"a.*", `{"a":{"L":[{"S":"x"},{"S":"y"}]}}`, `{"a":{"L":[{"NULL":true},{"NULL":true}]}}`},
		{"a.*.p", `{"a":{"L":[{"M":{"p":{"N":"1"}}},{"M":{"p":{"N":"2"}}}]}}`, `{"a":{"L":[{"M":{}},{"M":{}}]}}`},
		{"a.*.p", `{"a":[{"p":1,"q":2},{"p":3}]}`, `{"a":[{"q":2},{}]}`},
		{"a.*", `{"a":{"M":{"*":{"S":"x"},"b":{"S":"y"}}}}`, `{"a":{"M":{"b":{"S":"y"}}}}`},
		{"a.b", `{"a":{"b":"not DynamoDB JSON","c":1}}`, `{"a":{"c":1}}`},
		{"a.N", `{"a":{"N":"1"}}`, `{"a":{"N":"1"}}`}, // a type is no attribute
		{"a.N", `{"a":{"N":"x","c":1}}`, `{"a":{"c":1}}`},
	} {
		record := func(image string) string {
			return `{"eventName":"REMOVE","z":1,"dynamodb":{"NewImage":` + image + `,"oldImage":` + image + `}}`
		}
		var r Record
		r.Restore([]byte(record(c.image)))
		got, found := r.Redact([]item.Path{itemtest.Path(t, c.path)})
		if string(got) != record(c.want) || (found != nil) != (c.image != c.want) {
			t.Errorf("%s from %s: got %s, %q", c.path, c.image, got, found)
		}
	}
}
