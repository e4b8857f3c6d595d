//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
)

// today is the start of the UTC day on which the run began.
var today = time.Now().UTC().Truncate(24 * time.Hour)

var yesterday = today.AddDate(0, 0, -1)

// expiry is the stream record of a session that DynamoDB deleted 90 minutes after its TTL. Attributes are
// members of a DynamoDB JSON object.
func expiry(id string, deleted time.Time, attributes ...string) row {
	key := fmt.Sprintf(`"SessionID":{"S":%q}`, id)
	ttl := fmt.Sprintf(`"ExpiresAt":{"N":"%d"}`, deleted.Add(-90*time.Minute).Unix())
	return row{
		"eventID": fmt.Sprintf("%.8s-%d", id, deleted.Unix()), "eventName": "REMOVE",
		"userIdentity": row{"type": "Service", "principalId": "dynamodb.amazonaws.com"},
		"dynamodb": row{
			"ApproximateCreationDateTime": deleted.Unix(), "SequenceNumber": strconv.FormatInt(deleted.Unix(), 10),
			"Keys":     json.RawMessage("{" + key + "}"),
			"OldImage": json.RawMessage("{" + strings.Join(append([]string{key, ttl}, attributes...), ",") + "}"),
		},
	}
}

// batch returns the file of one Lambda event.
func batch(t *testing.T, records ...row) string {
	t.Helper()
	return jsonFile(t, row{"Records": records})
}

func TestTrinoReadsEveryColumnType(t *testing.T) {
	s := newStack(t, map[string]string{
		"TableName": "Orders", "PartitionKey": "pk", "SortKey": "sk", "ExcludeAttributes": "Token",
		"Columns": "Name:string,Count:bigint,Ratio:double,Price:decimal(9,2),order.total:decimal(18,2):order," +
			"Huge:decimal(38,10),Active:boolean,SeenAt:timestamp,Tags:array<string>",
	})
	s.archive(t, "testdata/typed.json")
	const days = " dt BETWEEN '2025-12-31' AND '2026-01-01'"
	s.expect(t, "SELECT count(*) FROM deletions WHERE"+days, "0") // They are before the projected range,
	s.deploy(t, cfn.RequestUpdate, nil)                           // until a deploy sees them.

	s.expect(t,
		`SELECT pk, name, count, ratio, price, "order", huge, active,
		to_iso8601(seen_at), tags, cardinality(cast_errors)
		FROM deletions WHERE`+days+" ORDER BY pk",
		"fits|Zoë 🚲|-9223372036854775808|0.1|-0.05|9999999999999999.99|"+
			"-1234567890123456789012345678.0123456789|false|2025-12-30T10:00:00.123|[a b]|NULL",
		"misfits|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|[]|4",
		"no-image|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL")
	s.expect(t,
		`SELECT dt, sk, reason, deleted_at, expires_at, json_extract_scalar(item, '$.Huge'), item_types, source_table,
		source_region, event_id, sequence_number, excluded_attributes FROM deletions WHERE pk = 'fits' AND`+days,
		`2025-12-31|1|ttl|2025-12-31 23:59:59.000|2025-12-31 00:00:00.000|`+
			`-1234567890123456789012345678.0123456789|{"Tags":"SS"}|`+
			"Orders|eu-west-1|fits|100000000000000000001|[Token]")
}

// A filter on the table is checked against each file's bounds, so wrong bounds would lose rows with no error.
func TestTrinoFiltersMissNoRow(t *testing.T) {
	s := newStack(t, map[string]string{
		"Columns": "N:decimal(9,2):narrow,N:decimal(18,2):medium,W:decimal(38,0):wide,Text:string",
	})
	wide := strings.Repeat("9", 38)
	key := strings.Repeat("k", 2047)
	text := strings.Repeat("lorem é ", 500)
	record := func(id, n, w, end string) row {
		return expiry(id, today, `"N":{"N":"`+n+`"}`, `"W":{"N":"`+w+`"}`, `"Text":{"S":"`+text+end+`"}`)
	}
	s.archive(t,
		batch(t, record(key+"a", "-300.25", "-"+wide, "first"), record(key+"b", "-0.01", "-1", "middle"),
			record(key+"c", "2.56", wide, "zenith")),
		batch(t, record(key+"d", "-7", "-18446744073709551616", "alone")))
	items := s.query(t, "SELECT item FROM deletions ORDER BY pk").lines()
	if len(items) != 4 {
		t.Fatalf("got %d items, want 4", len(items))
	}

	for condition, want := range map[string]string{
		"narrow = -300.25": "a", "narrow < 0": "abd", "narrow > 0": "c", "medium = -0.01": "b",
		"medium BETWEEN -8 AND -1":      "d",
		"wide = DECIMAL '" + wide + "'": "c", "wide = DECIMAL '-" + wide + "'": "a", "wide = -1": "b",
		"wide < DECIMAL '-18446744073709551615'": "ad", "json_extract_scalar(item, '$.W') = '" + wide + "'": "c",
		"pk = '" + key + "a'": "a", "pk = '" + key + "c'": "c", "pk = '" + key + "d'": "d",
		"item = " + sqlString(items[0]): "a", "item = " + sqlString(items[2]): "c",
		"item = " + sqlString(items[3]): "d",
		"item LIKE '%zenith%'":          "c", "item LIKE " + sqlString(items[3][:200]+"%alone%"): "d",
		"text = '" + text + "first'": "a", "text = '" + text + "zenith'": "c", "text LIKE '" + text[:90] + "%'": "abcd",
	} {
		const ends = "SELECT array_join(array_agg(substr(pk, -1) ORDER BY pk), '') FROM "
		s.expect(t, ends+"deletions_raw WHERE "+condition+" UNION ALL "+ends+"deletions WHERE "+condition, want, want)
	}
}

func TestTrinoShowsUndatedRowsAndDaysPastTomorrow(t *testing.T) {
	s := newStack(t, nil)
	s.archive(t, batch(t, expiry("today", today)))
	soon := today.AddDate(0, 0, 3)
	for _, imported := range []row{
		{"SessionID": "undated"},
		{"SessionID": "soon", "ExpiresAt": soon.Unix()},
		{"SessionID": "never", "ExpiresAt": time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).Unix()},
	} {
		ttlarchive(t, "import", "--archive", s.url, "--plain", "--all", jsonFile(t, imported))
	}
	const all = "SELECT pk FROM deletions ORDER BY dt"
	s.expect(t, all, "undated", "today", "soon", "never")
	ttlarchive(t, "verify", "--archive", s.url)

	// The archiver tells nobody of its days.
	s.archive(t, batch(t, expiry("later", today.AddDate(1, 0, 0))))
	verify := command(t.Context(), []string{moto(t).endpoint()}, ttlarchiveBinary(t), "verify", "--archive", s.url)
	report, err := verify.Output()
	if err == nil || !strings.Contains(string(report), "the stack's maintainer adds the day") {
		t.Errorf("verify ends in %v, with\n%s", err, report)
	}
	s.maintainer(t)(t)
	s.deploy(t, cfn.RequestUpdate, map[string]string{"Columns": "Order:bigint"})
	s.expect(t, all, "undated", "today", "soon", "later", "never")
	ttlarchive(t, "verify", "--archive", s.url)
	if got := s.filesOpened(t, "SELECT * FROM deletions WHERE dt = '"+soon.Format(time.DateOnly)+"'"); len(got) != 1 {
		t.Errorf("for one day, Trino opened %q", got)
	}
}

func TestTrinoFollowsTheStack(t *testing.T) {
	s := newStack(t, nil)
	order := func(id string, at time.Time) row {
		return expiry(id, at, `"Order":{"N":"7"}`, `"Token":{"S":"secret"}`)
	}
	s.archive(t, batch(t, order("old", yesterday), order("twice", yesterday)))
	s.deploy(t, cfn.RequestUpdate, map[string]string{"Columns": "Order:bigint", "ExcludeAttributes": "Token"})
	s.archive(t, batch(t, order("twice", yesterday), order("new", today)), batch(t, order("twice", today)))

	const all = `SELECT pk, "order", item LIKE '%secret%' FROM deletions ORDER BY dt, pk`
	rows := []string{"old|NULL|true", "twice|7|false", "new|7|false", "twice|7|false"}
	s.expect(t, "SELECT count(*) FROM deletions_raw", "5")
	s.expect(t, all, rows...)

	t.Run("a day filter opens only that day's files", func(t *testing.T) {
		day := today.Format(time.DateOnly)
		want := slices.DeleteFunc(moto(t).keys(t, s.bucket), func(key string) bool {
			return !strings.Contains(key, "dt="+day)
		})
		got := s.filesOpened(t, "SELECT * FROM deletions WHERE dt = '"+day+"'")
		if len(want) != 2 || !slices.Equal(got, want) {
			t.Errorf("Trino opened %q, want the two files %q", got, want)
		}
	})
	t.Run("a key filter skips files", func(t *testing.T) {
		one := s.query(t, "SELECT * FROM deletions WHERE pk = 'new'")
		every := s.query(t, "SELECT * FROM deletions")
		if len(one.values) != 1 || one.rowsRead != 1 || every.rowsRead != 5 || one.bytesRead == 0 {
			t.Errorf("with the filter Trino read %d rows in %d bytes, and %d rows without; want 1 and 5",
				one.rowsRead, one.bytesRead, every.rowsRead)
		}
	})
	t.Run("a refused change rolls back", func(t *testing.T) {
		for name, value := range map[string]string{"Columns": "Order:string", "PartitionKey": "ID"} {
			got := s.request(t, cfn.RequestUpdate, map[string]string{name: value})
			if got.Status != cfn.StatusFailed || !strings.Contains(got.Reason, name) {
				t.Errorf("%s=%s: %s: %s; want a failure that names the setting", name, value, got.Status, got.Reason)
			}
			s.expect(t, all, rows...)
			s.deploy(t, cfn.RequestUpdate, nil)
		}
	})
	t.Run("widening shows older rows", func(t *testing.T) {
		earlier := today.AddDate(0, 0, -5)
		s.archive(t, batch(t, order("earlier", earlier)))
		s.expect(t, all, rows...)
		day, err := format.ParseDay(earlier.Format(time.DateOnly))
		check(t, err)
		_, err = catalog.Widen(t.Context(), moto(t).glue(), catalog.Names{Database: s.database}, s.url, day)
		check(t, err)
		s.expect(t, all, append([]string{"earlier|7|false"}, rows...)...)
	})
	t.Run("delete keeps the files", func(t *testing.T) {
		before := moto(t).keys(t, s.bucket)
		s.deploy(t, cfn.RequestDelete, nil)
		s.expect(t, "SHOW TABLES")
		if after := moto(t).keys(t, s.bucket); !slices.Equal(after, before) {
			t.Errorf("the bucket holds %q, want %q", after, before)
		}
	})
}
