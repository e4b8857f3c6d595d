//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
)

// publishedRows is what each statement that the project publishes must give on the sessions of TestPublishedSQL.
// A document's statement goes by its file, its heading and its number there. DAY1 is yesterday and DAY2 today.
var publishedRows = map[string][]string{
	"ItemHistoryQuery": {
		"DAY1 02:00:00.000|DAY1 00:30:00.000|ttl|NULL|ITEM1",
		"DAY2 02:00:00.000|DAY2 00:30:00.000|ttl|NULL|ITEM3",
	},
	"ExpiriesByDayQuery":   {"DAY1|2", "DAY2|1"},
	"ExpiryLagQuery":       {"DAY1|5400|5400", "DAY2|5400|5400"},
	"NestedAttributeQuery": {"DE|2", "FR|2"},
	"FirstQuery": {
		"DAY2 03:00:00.000|sess-1003|NULL|ITEM4", "DAY2 02:00:00.000|sess-1001|NULL|ITEM3",
		"DAY1 03:00:00.000|sess-1002|NULL|ITEM2", "DAY1 02:00:00.000|sess-1001|NULL|ITEM1",
	},
	"README.md/Query/1":              {"DAY1|ttl|2", "DAY2|application|1", "DAY2|ttl|1"},
	"getting-started.md/Query/1":     {"DAY1 02:00:00.000|ann", "DAY2 02:00:00.000|ann"},
	"querying.md/Recent deletions/1": {"DAY1|ttl|2", "DAY2|application|1", "DAY2|ttl|1"},
	"querying.md/One item/1":         {"DAY1 02:00:00.000|ann", "DAY2 02:00:00.000|ann"},
	"querying.md/Any attribute/1":    {"DE|0.30", "FR|5.00"},
	"querying.md/Any attribute/2":    {"DE|2", "FR|2", "web|4"},
	"querying.md/Typed columns/1":    {"ann|0.30", "bob|5.00"},
	"querying.md/Typed columns/2":    {"sess-1002|free"},
	"querying.md/DuckDB/1":           {"sess-1001|DE|0.1", "sess-1001|DE|0.2"},
}

func TestPublishedSQL(t *testing.T) {
	placeholders := []string{"DAY1", yesterday.Format(time.DateOnly), "DAY2", today.Format(time.DateOnly)}
	var records []row
	for i, session := range []struct {
		id                              string
		deleted                         time.Time
		user, country, totalType, total string
	}{
		{"sess-1001", yesterday.Add(2 * time.Hour), "ann", "DE", "N", "0.1"},
		{"sess-1002", yesterday.Add(3 * time.Hour), "bob", "FR", "S", "free"},
		{"sess-1001", today.Add(2 * time.Hour), "ann", "DE", "N", "0.2"},
		{"sess-1003", today.Add(3 * time.Hour), "bob", "FR", "N", "5"},
	} {
		records = append(records, expiry(session.id, session.deleted, fmt.Sprintf(
			`"Tags":{"SS":[%[1]q,"web"]},"UserID":{"S":%q},`+
				`"order":{"M":{"total":{%q:%q}}},"shipping":{"M":{"country":{"S":%[1]q}}}`,
			session.country, session.user, session.totalType, session.total)))
		if session.totalType == "S" {
			session.total = `"` + session.total + `"`
		}
		placeholders = append(placeholders, fmt.Sprint("ITEM", i+1), fmt.Sprintf(
			`{"SessionID":%q,"ExpiresAt":%d,"Tags":[%q,"web"],"UserID":%q,`+
				`"order":{"total":%s},"shipping":{"country":%[3]q}}`,
			session.id, session.deleted.Add(-90*time.Minute).Unix(), session.country, session.user, session.total))
	}
	// Without an identity, the reason would be ttl_inferred.
	records[3]["userIdentity"] = row{"type": "User", "principalId": "application"}
	events := []string{batch(t, records...), batch(t, records[0])}

	const columns = "UserID:string,order.total:decimal(18,2)"
	s := newStack(t, nil)
	s.deploy(t, cfn.RequestUpdate, map[string]string{"Columns": columns, "Deletes": "all"})
	s.archive(t, events...)
	directory := t.TempDir()
	for _, file := range events {
		ingest(t, directory, "--columns", columns, "--deletes", "all", file)
	}
	views := string(ttlarchive(t, "schema", "--dialect", "duckdb", "--archive", directory))

	statements := append(templateSQL(t, s), slices.DeleteFunc(documentedSQL(t), statement.needsTwoStacks)...)
	for name := range publishedRows {
		if !slices.ContainsFunc(statements, func(s statement) bool { return s.name == name }) {
			t.Errorf("publishedRows has %q, but there is no such statement", name)
		}
	}
	for _, statement := range statements {
		t.Run(statement.name, func(t *testing.T) {
			var got, want []string
			for _, line := range publishedRows[statement.name] {
				want = append(want, strings.NewReplacer(placeholders...).Replace(line))
			}
			if statement.duckDB {
				for _, r := range duckDB(t, views,
					"SELECT concat_ws('|', *COLUMNS(*)) AS line FROM ("+statement.sql+"\n)") {
					got = append(got, fmt.Sprint(r["line"]))
				}
			} else {
				got = s.query(t, statement.sql).lines()
			}
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s\ngives %q\nbut publishedRows[%q] is %q, and must have rows",
					statement.sql, got, statement.name, want)
			}
		})
	}
}

type statement struct {
	name, sql string
	duckDB    bool
}

// needsTwoStacks reports whether the statement is for TestTwoStacksShareADatabase to run.
func (s statement) needsTwoStacks() bool { return strings.HasPrefix(s.name, sharedDatabaseGuide+"/") }

// templateSQL returns the saved queries and the FirstQuery output, as the template gives them to a stack.
func templateSQL(t *testing.T, s *stack) []statement {
	t.Helper()
	template := translateTemplate(t)
	deployed := template.with(t, map[string]string{
		"ExistingDatabase": s.database, "TablePrefix": s.parameters["TablePrefix"],
	})
	statements := []statement{{name: "FirstQuery", sql: deployed.text(template.Outputs["FirstQuery"].Value)}}
	for id, resource := range template.Resources {
		if resource.Type == "AWS::Athena::NamedQuery" {
			statements = append(statements, statement{name: id, sql: deployed.text(resource.Properties["QueryString"])})
		}
	}
	return statements
}

// documentedSQL returns the statements in the sql blocks of the README and the manual. Those under a heading that
// names DuckDB are DuckDB's.
func documentedSQL(t *testing.T) []statement {
	t.Helper()
	var statements []statement
	for _, file := range manualPages(t) {
		text, err := os.ReadFile(file)
		check(t, err)
		var heading, fence, block string
		number := 0
		for line := range strings.Lines(string(text)) {
			trimmed := strings.TrimSpace(line)
			switch {
			case fence == "" && strings.HasPrefix(trimmed, "```"):
				fence = strings.ToLower(trimmed)
				block = ""
			case fence == "" && strings.HasPrefix(line, "#"):
				heading = strings.TrimLeft(trimmed, "# ")
				number = 0
			case trimmed != "```":
				block += line
			default:
				for sql := range strings.SplitSeq(block, ";\n") {
					if fence == "```sql" && strings.TrimSpace(sql) != "" {
						number++
						name := fmt.Sprintf("%s/%s/%d", filepath.Base(file), heading, number)
						statements = append(statements, statement{name, sql, strings.Contains(heading, "DuckDB")})
					}
				}
				fence = ""
			}
		}
	}
	return statements
}
