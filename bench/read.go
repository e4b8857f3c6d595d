//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// A question is asked of ttlarchive and of DuckDB, which must print the same.
type question struct {
	work         string
	runs         int
	ours, theirs []string
}

func readSuite(ctx context.Context, s *session) error {
	defer discard(s.archivePath())
	stored, err := s.writeMonth(ctx)
	if err != nil {
		return err
	}
	questions, err := s.questions(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%d sessions, in %s\n\n", stored.Rows, megabytes(stored.Bytes))
	printHead("Work", "Time", "Peak memory", "DuckDB's time", "DuckDB's peak memory")
	var lookUp outcome
	for i, q := range questions {
		ours, ourErr := median(ctx, q.runs, q.ours...)
		theirs, theirErr := median(ctx, q.runs, q.theirs...)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return err
		}
		if ours.Stdout != theirs.Stdout || ours.Stdout == "0\n" {
			return fmt.Errorf("%s counts %q, and DuckDB %q", q.work, ours.Stdout, theirs.Stdout)
		}
		printRow(q.work, seconds(ours.Wall), megabytes(ours.PeakBytes),
			seconds(theirs.Wall), megabytes(theirs.PeakBytes))
		if i == 0 {
			lookUp = ours
		}
	}
	fmt.Printf("\nfind --pk reads %.2f%% of the bytes.\n", 100*float64(lookUp.ReadBytes)/float64(stored.Bytes))
	return nil
}

// writeMonth leaves a compacted archive of 30 days.
func (s *session) writeMonth(ctx context.Context) (output, error) {
	const lotRows = 100_000
	lots := s.scaled(100)
	for lot := range lots {
		if _, err := s.deliver(ctx, lotRows, lot+1, "--from", "2026-11-01", "--days", "30"); err != nil {
			return output{}, err
		}
	}
	stored, err := s.compact(ctx)
	return stored, errors.Join(err, stored.check(int64(lots*lotRows)))
}

// questions starts with the look-up of a key.
func (s *session) questions(ctx context.Context) ([]question, error) {
	data := dataInSQL(s.archivePath())
	line, err := execute(ctx, nil, duckDB("SELECT quantile_disc(pk, 0.5) FROM "+data)...)
	if err != nil {
		return nil, err
	}
	key := strings.TrimSpace(string(line))
	const filter = "UserID = 'U001' AND CreatedAt > 0"
	matches := "FROM " + data + " WHERE (item->>'UserID') = 'U001' AND (item->'CreatedAt')::BIGINT > 0"
	asJSON := "COPY (SELECT * REPLACE (item::JSON AS item, item_types::JSON AS item_types) FROM " + data +
		") TO '/dev/stdout' (FORMAT json)"
	byDay := "SELECT count(*), quantile_disc(epoch(deleted_at) - epoch(expires_at), [0.5, 0.99]) FROM " + data +
		" GROUP BY epoch(deleted_at)::BIGINT // 86400"
	return []question{
		{
			work:   "`find --pk`",
			runs:   9,
			ours:   lineCount(s.verb("find", "--pk", key, "--json")),
			theirs: lineCount(duckDB("FROM " + data + " WHERE pk = " + sqlString(key))),
		},
		{
			work:   "`find --json`, every row",
			runs:   1,
			ours:   lineCount(s.verb("find", "--json")),
			theirs: lineCount(duckDB(asJSON)),
		},
		{
			work:   "`find --filter --json`",
			runs:   1,
			ours:   lineCount(s.verb("find", "--filter", filter, "--json")),
			theirs: lineCount(duckDB(matches)),
		},
		{
			work:   "`find --filter --count`",
			runs:   1,
			ours:   s.verb("find", "--filter", filter, "--count"),
			theirs: duckDB("SELECT count(*) " + matches),
		},
		{
			work:   "`stats`",
			runs:   3,
			ours:   lineCount(s.verb("stats", "--json")),
			theirs: lineCount(duckDB(byDay)),
		},
	}, nil
}

// lineCount returns a command that prints how many lines another one prints.
func lineCount(command []string) []string {
	return append([]string{"bash", "-o", "pipefail", "-c", `"$@" | wc -l`, "bash"}, command...)
}
