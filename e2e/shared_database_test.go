//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
)

// sharedDatabaseGuide is the page whose statements need two stacks.
const sharedDatabaseGuide = "many-tables.md"

func TestTwoStacksShareADatabase(t *testing.T) {
	sessions := newStack(t, map[string]string{"TablePrefix": "sessions_"})
	carts := sessions.neighbor(t)
	const sessionsTables = "sessions_deletions|sessions_deletions_outlying|sessions_deletions_raw"
	expectTables := func(t *testing.T, want string) {
		t.Helper()
		sessions.expect(t, "SHOW TABLES", strings.Split(want, "|")...)
	}

	refused := carts.request(t, cfn.RequestCreate, map[string]string{"TablePrefix": "sessions_"})
	if refused.Status != cfn.StatusFailed || !strings.Contains(refused.Reason, sessions.id()) {
		t.Errorf("%s: %s; want a failure that names the other stack", refused.Status, refused.Reason)
	}
	carts.request(t, cfn.RequestDelete, map[string]string{"TablePrefix": "sessions_"})
	expectTables(t, sessionsTables)

	carts.deploy(t, cfn.RequestCreate, map[string]string{"TablePrefix": "baskets_", "TableName": "Carts"})
	carts.deploy(t, cfn.RequestUpdate, map[string]string{"TablePrefix": "carts_"})
	expectTables(t, "carts_deletions|carts_deletions_outlying|carts_deletions_raw|"+sessionsTables)

	shipped := `"shipping":{"M":{"country":{"S":"DE"}}}`
	expired := []row{expiry("sess-1001", today, shipped), expiry("sess-1002", today, shipped)}
	sessions.archive(t, batch(t, expired...), batch(t, expired[0]))
	carts.archive(t, batch(t,
		expiry("cart-1", today.Add(time.Minute), `"Session":{"S":"sess-1001"}`),
		expiry("cart-2", today.Add(time.Minute), `"Session":{"S":"sess-9999"}`)))

	t.Run("the guide's join", func(t *testing.T) {
		statements := slices.DeleteFunc(documentedSQL(t), func(s statement) bool { return !s.needsTwoStacks() })
		if len(statements) != 1 {
			t.Fatalf("%s has %d statements, and this test knows one", sharedDatabaseGuide, len(statements))
		}
		sessions.expect(t, statements[0].sql, "sess-1001|cart-1|"+today.Format(time.DateOnly)+" 00:01:00.000")
	})
	t.Run("the saved queries", func(t *testing.T) {
		for _, saved := range templateSQL(t, sessions) {
			if len(sessions.query(t, saved.sql).values) == 0 {
				t.Errorf("%s gives no rows", saved.name)
			}
		}
	})
	t.Run("the command line", func(t *testing.T) {
		ttlarchive(t, "ingest", "--archive", carts.url, batch(t, expiry("cart-0", today.AddDate(0, 0, -9))))
		ttlarchive(t, "verify", "--archive", carts.url)
		carts.expect(t, string(ttlarchive(t, "find", "--archive", carts.url, "--count", "--sql")), "3")
	})
	t.Run("removing one leaves the other", func(t *testing.T) {
		carts.deploy(t, cfn.RequestDelete, nil)
		expectTables(t, sessionsTables)
		sessions.expect(t, "SELECT pk FROM sessions_deletions ORDER BY pk", "sess-1001", "sess-1002")
	})
}
