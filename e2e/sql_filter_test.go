//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// sqlSeed determines the items and the filters.
var sqlSeed = cmp.Or(os.Getenv("SQL_SEED"), "1")

const (
	inventedFilters    = 40
	inventedExclusions = "b.a,b.1,0.*.a,*"
	inventedColumns    = "a:string,a:boolean:a_bool,a:array<string>:a_list,a.a:string,a.0:double," +
		"b.*:array<string>:bs,a.*.a:array<string>:aas,a.*.*:array<string>:deep," +
		"n:string:v1,n:bigint,n:double:n_double," +
		"n:decimal(9,2):n_small,n:decimal(38,38):n_fraction,n:decimal(38,0):n_whole,n:timestamp:n_time,t:timestamp," +
		"a:bigint:a_bigint,a:double:a_double,a:timestamp:a_time,a.a:decimal(9,2):aa_small,a.b:bigint," +
		"a.1:string,a.1.a:string,a.1.0:string,a.1.*:array<string>:a1s"
)

// engine runs statements on the view of an archive.
type engine struct {
	dialect string
	// rows creates the view in setup, if any, and returns the rows of a query whose one column is named answer.
	rows func(t *testing.T, setup, query string) []string
}

func (s *stack) engine() engine {
	return engine{"athena", func(t *testing.T, setup, query string) []string {
		t.Helper()
		if setup != "" {
			setup = strings.TrimSuffix(strings.TrimSpace(setup), ";")
			s.query(t, setup)
			// Trino cannot read back a view that it has stored in moto's Glue, which leaves out NumberOfBuckets.
			name, body, _ := strings.Cut(strings.TrimPrefix(setup, "CREATE OR REPLACE VIEW "), " AS\n")
			query = "WITH " + name + " AS (" + body + ")\n" + query
		}
		return s.query(t, query).lines()
	}}
}

func duckDBEngine(t *testing.T, archive string) engine {
	t.Helper()
	views := string(ttlarchive(t, "schema", "--archive", archive, "--dialect", "duckdb"))
	return engine{"duckdb", func(t *testing.T, setup, query string) []string {
		t.Helper()
		var lines []string
		for _, r := range duckDB(t, views+setup, query) {
			lines = append(lines, fmt.Sprint(r["answer"]))
		}
		return lines
	}}
}

func TestSQLAgreesWithTheEvaluator(t *testing.T) {
	seed, err := strconv.ParseUint(sqlSeed, 10, 64)
	check(t, err)
	g := inventor{rand.New(rand.NewPCG(seed, 0))}
	events := batch(t, g.records(400)...)
	archive := t.TempDir()
	ingest(t, archive, "--partition-key", "pk", "--sort-key", "sk", "--exclude-attributes", inventedExclusions,
		"--columns", inventedColumns, events)
	second := yesterday.Add(time.Second).Format(time.RFC3339)
	selections := [][]string{
		{"--filter", `a = 'a' AND n >= 100 AND NOT begins_with(pk, 'ab')`},
		{"--filter", `a[*].a IN ['a', 'b'] OR contains(b, 'set') OR ` +
			`"odd name".c IS MISSING OR size(a) BETWEEN 2 AND 5`},
		{"--filter", "NOT a[*].a[*].b[0] = 1 AND exists(a[*][*])"},
		{"--filter", "size(pk) = 3"},
		{"--filter", "a <> 'a' AND pk <> 'aa' AND b IS NOT MAP AND exists(n) = true"},
		{"--pk-prefix", "aa", "--pk-prefix", "a%", "--pk-prefix", "a\ufffd", "--sk-prefix", "1"},
		{"--from", second, "--to", second, "--reason", "ttl", "--reason", "application"},
		{"--reason", "application"},
		{"--where", "b.1=null"},
		{"--where", "a.a=true"},
		{"--where", "a[*].a=a"},
		{"--where", "b.*=null"},
		{"--where", "a[*][*]=1"},
		{"--filter", "exists(a.0) AND NOT b.1 = 1 OR a.*.a = 'a'"},
		{"--latest", "--filter", "n > 1"},
	}
	for range inventedFilters {
		selections = append(selections, []string{"--filter", g.filter(g.IntN(3))})
	}
	var want [][]string
	for _, flags := range selections {
		want = append(want, foundIDs(t, archive, flags...))
	}
	run := func(t *testing.T, e engine) {
		t.Run("view", func(t *testing.T) { checkTypedView(t, e, archive) })
		t.Run("each", func(t *testing.T) { checkViewOfElements(t, e, archive) })
		t.Run("selections", func(t *testing.T) { checkSelections(t, e, archive, selections, want) })
		t.Run("orders", func(t *testing.T) { checkOrders(t, e, archive) })
	}
	t.Run("DuckDB", func(t *testing.T) { run(t, duckDBEngine(t, archive)) })
	t.Run("Trino", func(t *testing.T) {
		s := newStack(t, map[string]string{
			"PartitionKey": "pk", "SortKey": "sk", "ExcludeAttributes": inventedExclusions, "Columns": inventedColumns,
		})
		s.archive(t, events)
		run(t, s.engine())
	})
}

func foundIDs(t *testing.T, archive string, flags ...string) []string {
	t.Helper()
	args := append([]string{"find", "--archive", archive, "--fields", "event_id"}, flags...)
	return strings.Fields(string(ttlarchive(t, args...)))
}

func (e engine) findSQL(t *testing.T, archive string, flags ...string) string {
	t.Helper()
	return string(ttlarchive(t, append([]string{"find", "--archive", archive, "--sql", "--dialect", e.dialect},
		flags...)...))
}

func checkSelections(t *testing.T, e engine, archive string, selections, want [][]string) {
	t.Helper()
	const perQuery = 10
	var queries []string
	for i, flags := range selections {
		queries = append(queries,
			fmt.Sprintf("SELECT '%d ' || event_id AS answer FROM (%s)", i, e.findSQL(t, archive, flags...)))
	}
	got := map[string][]string{}
	for some := range slices.Chunk(queries, perQuery) {
		for _, line := range e.rows(t, "", strings.Join(some, "\nUNION ALL\n")) {
			selection, id, _ := strings.Cut(line, " ")
			got[selection] = append(got[selection], id)
		}
	}
	for i, flags := range selections {
		queried := slices.Sorted(slices.Values(got[fmt.Sprint(i)]))
		found := slices.Sorted(slices.Values(want[i]))
		if !slices.Equal(queried, found) {
			t.Errorf("seed %s, %q:\nSQL gives  %v\nfind gives %v", sqlSeed, flags, queried, found)
		}
	}
	if len(got) < len(selections)/2 {
		t.Errorf("only %d of %d selections have rows, which proves little", len(got), len(selections))
	}
}

func checkOrders(t *testing.T, e engine, archive string) {
	t.Helper()
	for _, flags := range [][]string{
		{"--order=key"},
		{"--order=time", "--limit=200"},
		{"--order=key", "--latest", "--filter", "n <> 1"},
	} {
		// Only the columns change, since a query around the statement need not keep its order.
		_, rest, _ := strings.Cut(e.findSQL(t, archive, flags...), "\n")
		queried := e.rows(t, "", "SELECT event_id AS answer\n"+rest)
		if found := foundIDs(t, archive, flags...); !slices.Equal(queried, found) {
			t.Errorf("seed %s, %q:\nSQL gives  %v\nfind gives %v", sqlSeed, flags, queried, found)
		}
	}
}

// checkTypedView compares a view's columns with the stored ones of the same definition.
func checkTypedView(t *testing.T, e engine, archive string) {
	t.Helper()
	const filter = "NOT a = true"
	view := string(ttlarchive(t, "schema", "--archive", archive, "--dialect", e.dialect,
		"--view", "order", "--filter", filter, "--columns", inventedColumns))
	answer := []string{"kind.event_id"}
	for name := range strings.FieldsSeq(
		"a a_bool a_list a_a a_0 bs aas deep v1 n n_double n_small n_fraction n_whole n_time t " +
			"a_bigint a_double a_time aa_small a_b") {
		answer = append(answer, fmt.Sprintf("CASE WHEN kind.%[1]s IS DISTINCT FROM stored.%[1]s"+
			" OR typeof(kind.%[1]s) <> typeof(stored.%[1]s) THEN ' differs in %[1]s' ELSE '' END", name))
	}
	queried := e.rows(t, view, "SELECT "+strings.Join(answer, " || ")+
		` AS answer FROM "order" kind JOIN deletions stored ON kind.event_id = stored.event_id`)
	found := foundIDs(t, archive, "--filter", filter)
	slices.Sort(queried)
	slices.Sort(found)
	if !slices.Equal(queried, found) {
		t.Errorf("seed %s:\nthe view gives %q\nfind gives     %v", sqlSeed, queried, found)
	}
}

// checkViewOfElements compares the rows of a view with the elements that find sees, and
// the columns of each list's second element with the stored ones of that position.
func checkViewOfElements(t *testing.T, e engine, archive string) {
	t.Helper()
	view := string(ttlarchive(t, "schema", "--archive", archive, "--dialect", e.dialect, "--view", "line",
		"--each", "a", "--columns",
		"n:bigint,a.*:string:a_1,a.*.a:string:a_1_a,a.*.0:string:a_1_0,a.*.*:array<string>:a1s"))
	var differences []string
	for _, name := range []string{"n", "a_1", "a_1_a", "a_1_0", "a1s"} {
		differences = append(differences, fmt.Sprintf("line.%[1]s IS DISTINCT FROM stored.%[1]s", name))
	}
	queried := e.rows(t, view, "SELECT line.event_id || ' ' || CAST(archive_index AS varchar) || "+
		"CASE WHEN archive_index = 1 AND coalesce(stored.item_types, '') NOT LIKE '%\"a\":\"_S\"%'"+
		" AND ("+strings.Join(differences, " OR ")+") THEN ' differs' ELSE '' END AS answer "+
		"FROM line JOIN deletions stored ON line.event_id = stored.event_id")
	var found []string
	const longestList = 3
	for index := range longestList {
		filter := fmt.Sprintf("exists(a[%d])", index)
		if index < 2 { // every set has two members
			filter += " OR attribute_type(a, 'SS') OR attribute_type(a, 'NS') OR attribute_type(a, 'BS')"
		}
		for _, id := range foundIDs(t, archive, "--filter", filter) {
			found = append(found, fmt.Sprint(id, " ", index))
		}
	}
	slices.Sort(queried)
	slices.Sort(found)
	if len(found) == 0 || !slices.Equal(queried, found) {
		t.Errorf("seed %s:\nthe view gives %q\nfind gives     %q", sqlSeed, queried, found)
	}
}
