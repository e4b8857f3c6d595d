package keyfile

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

func TestReadKeysFromCSV(t *testing.T) {
	want := []query.Key{{PK: "a,b", SK: new("=c")}, {PK: "'d", SK: new("-5")}}
	for _, file := range []string{
		"\"pk\",\"sk\"\n\"a,b\",\"=c\"\n\"'d\",\"-5\"\n",
		"\ufeffSK;Note;PK;;\r\n'=c;\"x\r\ny\";a,b;;\r\n;;;;\r\n-5;caf\xe9;'d\r\n",
		"sep=;\n\npk; sk\na,b;=c\n'd;-5",
		"sk\tpk\n=c\ta,b\n-5\t'd\n",
		"pk\tsk\n\"a,b\"\t'=c\n'd\t-5\n",
		"pk,sk,sequence_number\n\"a,b\",=c,1E+22\n\ufeffpk,sk,sequence_number\n'd,-5,1E+22\n",
	} {
		if got, err := readKeys(strings.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", file, got, err)
		}
	}
}

func TestAHeaderMayNameTheTablesKeys(t *testing.T) {
	table := format.Keys{Partition: format.Key{Name: "UserID"}, Sort: format.Key{Name: "event_id"}}
	for _, file := range []string{
		"note,USERID,Event_ID\nx,a,b\n",
		"To \"erase\r\rUserID ;event_id \ra ;b \r",
		"pk,sk,UserID,event_id\na,b,a,\n",
	} {
		got, err := Read(strings.NewReader(file), table, true)
		if want := []query.Key{{PK: "a", SK: new("b")}}; err != nil || !reflect.DeepEqual(got.Keys(), want) ||
			got.Lines[0].RowID != (query.RowID{}) {
			t.Errorf("%q: got %v, %v", file, got, err)
		}
	}
}

func TestCSVPicksARow(t *testing.T) {
	got, err := readLines(strings.NewReader("event_id,pk,deleted_at,sequence_number\ne,a,2026-12-01 09:14:09.000,\n"))
	id := query.RowID{DeletedAt: new(time.Date(2026, 12, 1, 9, 14, 9, 0, time.UTC)), EventID: new("e")}
	want := []query.Line{{Key: query.Key{PK: "a"}, RowID: id, Number: 2}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestCSVRefusesWhatWouldSelectOtherRows(t *testing.T) {
	for file, want := range map[string]string{
		"pk,sk\nsecret,1.23457E+17":          "line 2: sk looks like a number that a spreadsheet has rounded",
		"pk\n1,23457E+17":                    "line 2: pk looks like",
		"pk;sk\n1,23457E+17;secret":          "line 2: pk looks like",
		"pk,sequence_number\nsecret,1E+22":   "line 2: sequence_number looks like",
		"pk,deleted_at\nsecret,12/1/26 9:14": `line 2: "deleted_at" is not a time`,
		"pk,sk\na,b\nsecret,":                "line 3: sk is empty in some lines",
		"pk,sk\n,secret":                     "line 2: pk is empty",
		"pk,sk\nsecret,a,b":                  "line 2: it has more cells",
		"pk,sk\na, secret":                   "line 2: sk has white space",
		"pk,sk\nsecret\xe9,a":                "line 2: pk is not text",
		"pk,sk\n\"secret,a\nb,c":             "line 2: extraneous or missing",
		"pk,PK,sk\nsecret,a,b":               "line 1: two columns are named pk",
		"Keys\npk,sk\nsecret,a,b":            "line 3: it has more cells",
		"pk,sk\n":                            "it holds no keys",
	} {
		_, err := readLines(strings.NewReader(file))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}
